// A core that checks each call against a chip's rules, then executes it and gives it to the cost model.
#pragma once

#include <optional>

#include "sim/control_register.h"
#include "sim/global_memory.h"
#include "sim/instruction_rules.h"
#include "sim/queues.h"

namespace ak::sim {

class CheckedCore final : public Core {
public:
    CheckedCore(const Chip& chip, uint32_t index, uint32_t count, GlobalMemory& global, UnifiedBuffer& local);
    // Checks what the kernel left behind.
    CoreReport Finish();
    Timeline& timeline() { return timeline_; }
    // A fault that could not be thrown when it was found. It comes before any that was.
    const std::optional<Violation>& deferred() const { return deferred_; }

    void OpenPipe(Site site) override;
    void ClosePipe() noexcept override;
    LocalRef InitScratch(Position position, uint32_t bytes, Site site) override;
    int32_t InitQueue(Position source, Position destination, int32_t depth, uint32_t buffers, uint32_t bytes,
                      Site site) override;
    LocalRef Alloc(int32_t queue, Site site) override;
    void EnQue(int32_t queue, LocalRef tensor, Site site) override { queues_.EnQue(queue, tensor, site); }
    LocalRef DeQue(int32_t queue, Site site) override { return queues_.DeQue(queue, site); }
    void Free(int32_t queue, LocalRef tensor, Site site) override {
        Defer([&] { queues_.Free(queue, tensor, site); });
    }

    void Load(const Transfer& transfer, Site site) override;
    void Store(const Transfer& transfer, Site site) override;
    void Vector(const Instruction& instruction, Site site) override;
    void GetValue(LocalRef tensor, void* value, uint32_t bytes, Site site) override;
    void SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site site) override;

    void Slice(LocalRef tensor, Site site) override;
    void Barrier(Pipe pipe, Site site) override;
    void SetFlag(Pipe from, Pipe to, int32_t id, Site site) override { flags_.Set(from, to, id, site); }
    void WaitFlag(Pipe from, Pipe to, int32_t id, Site site) override {
        Defer([&] { flags_.Wait(from, to, id, site); });
    }
    int32_t TakeEvent(Pipe from, Pipe to, bool reserve, Site site) override {
        return flags_.Take(from, to, reserve, site);
    }
    void ReleaseEvent(Pipe from, Pipe to, int32_t id, Site site) override {
        Defer([&] { flags_.Release(from, to, id, site); });
    }
    void SetControl(uint64_t value, Site site) override {
        Defer([&] { control_.Write(value, site); });
    }
    uint64_t GetControl() override { return control_.Read(); }
    void ResetMask() override { mask_cleared_.reset(); }
    void Trap(const char* what, Site site) override { Fail(rule::kSilentTrap, site, what); }

private:
    // For the calls that kernels make from destructors, where a throw would end the process.
    template <typename Call>
    void Defer(const Call& call) noexcept {
        try {
            call();
        } catch (const Violation& violation) {
            // A violation that arises while another unwinds the kernel is only a result of the first.
            if (!deferred_ && std::uncaught_exceptions() == 0) deferred_ = violation;
        }
    }

    // Checks and records an instruction that has one operand in the buffer.
    Tick Touch(const Footprint& footprint, Use use, Pipe pipe, Site site);
    // Returns the copy's blocks in the buffer; none if it moves nothing.
    std::optional<Footprint> CheckCopy(const Transfer& transfer, Pipe pipe, Site site);
    void TouchScalar(LocalRef tensor, uint32_t bytes, Use use, Site site);
    Footprint GatherSource(const Instruction& instruction, Site site);
    void TrackMask(const Instruction& instruction, Site site);
    void StartIndexOnScalarPipe(const Instruction& instruction, Site site);

    int arch_;
    GlobalMemory& global_;
    UnifiedBuffer& local_;
    Ordering ordering_;
    Timeline timeline_;
    Flags flags_;
    Queues queues_;
    std::optional<Site> open_pipe_;
    std::optional<Violation> deferred_;
    ControlRegister control_;
    std::optional<Site> mask_cleared_;  // The GatherMask that left A2's mask register all zero.
};

}  // namespace ak::sim
