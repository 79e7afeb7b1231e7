// A core that only keeps time. It moves no data, and stops a long kernel once its pace is known.
#pragma once

#include <vector>

#include "sim/queues.h"

namespace ak::sim {

class DryCore final : public Core {
public:
    // Thrown through the kernel to stop it.
    struct Extrapolated {
        CoreReport report;
    };

    // `share_bytes` is about what this core would write in all.
    DryCore(const Chip& chip, uint32_t index, uint32_t count, int64_t share_bytes, UnifiedBuffer& local);
    Timeline& timeline() { return timeline_; }

    void OpenPipe(Site) override {}
    void ClosePipe() noexcept override;
    LocalRef InitScratch(Position position, uint32_t bytes, Site site) override {
        return {local_.Allocate(bytes, position, Ordering::kWholeCore, site)};
    }
    int32_t InitQueue(Position source, Position destination, int32_t depth, uint32_t buffers, uint32_t bytes,
                      Site site) override {
        return queues_.Init(source, destination, depth, buffers, bytes, site);
    }
    LocalRef Alloc(int32_t queue, Site site) override { return queues_.Alloc(queue, site); }
    void EnQue(int32_t queue, LocalRef tensor, Site site) override { queues_.EnQue(queue, tensor, site); }
    LocalRef DeQue(int32_t queue, Site site) override { return queues_.DeQue(queue, site); }
    void Free(int32_t queue, LocalRef tensor, Site site) override { queues_.Free(queue, tensor, site); }

    void Load(const Transfer& transfer, Site) override;
    void Store(const Transfer& transfer, Site) override;
    void Vector(const Instruction& instruction, Site) override;
    void GetValue(LocalRef, void* value, uint32_t bytes, Site) override;
    void SetValue(LocalRef, const void*, uint32_t, Site) override {}

    void Barrier(Pipe pipe, Site) override { timeline_.Barrier(pipe); }
    void SetFlag(Pipe from, Pipe to, int32_t id, Site site) override { flags_.Set(from, to, id, site); }
    void WaitFlag(Pipe from, Pipe to, int32_t id, Site site) override { flags_.Wait(from, to, id, site); }
    int32_t TakeEvent(Pipe from, Pipe to, bool reserve, Site site) override {
        return flags_.Take(from, to, reserve, site);
    }
    void ReleaseEvent(Pipe from, Pipe to, int32_t id, Site site) override {
        flags_.Release(from, to, id, site);
    }

private:
    void Copy(Pipe pipe, const Transfer& transfer);
    void StopIfPaceIsKnown();
    CoreReport WithFullL2() const;

    int64_t share_bytes_;
    UnifiedBuffer& local_;
    Ordering ordering_;
    Timeline timeline_;
    Flags flags_;
    Queues queues_;
    int64_t loaded_at_ = 0;  // The count of scalar instructions at the last load.
    int64_t stored_at_ = 0;
    std::vector<CoreReport> samples_;  // Once the pipeline was full, and once the pace was known.
    CoreReport whole_run_;             // At that pace.
    double part_before_full_ = 1;      // Of the run, before L2 fills up.
};

}  // namespace ak::sim
