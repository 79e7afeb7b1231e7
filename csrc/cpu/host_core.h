// The cpu back end's core: it checks nothing, and turns each call into ranges of bytes for Deferred.
#pragma once

#include <array>
#include <cstdlib>
#include <memory>

#include "ascendc/core.h"
#include "cpu/deferred.h"
#include "cpu/gather_table.h"

namespace ak::cpu {

class HostCore final : public Core {
public:
    static constexpr uint32_t kBufferBytes = 2 << 20;

    // Whether the launch writes so much that its stores may as well go round the cache.
    bool streams = false;

    // In the cpu back end's build of the kernels, the calling thread's core is always one of these.
    static HostCore& Current() { return static_cast<HostCore&>(*current_core); }

    void OpenPipe(Site) override;
    void ClosePipe() noexcept override {}
    LocalRef InitScratch(Position, uint32_t bytes, Site) override;
    int32_t InitQueue(Position, Position, int32_t, uint32_t buffers, uint32_t bytes, Site) override;
    LocalRef Alloc(int32_t queue, Site) override;
    void EnQue(int32_t queue, LocalRef tensor, Site) override;
    LocalRef DeQue(int32_t queue, Site) override;
    void Free(int32_t queue, LocalRef tensor, Site) override;
    void Load(const Transfer& transfer, Site) override;
    void Store(const Transfer& transfer, Site) override;
    void Vector(const Instruction& instruction, Site) override;
    void GetValue(LocalRef tensor, void* value, uint32_t bytes, Site) override;
    void SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site) override;

    // Must follow the kernel's last call.
    void Finish() { deferred_.FinishStores(); }

    // For the headers in overrides/, which ask for what no Ascend C call can.
    // Rows lie `pitch` bytes apart in the buffer, whether or not that is whole blocks.
    void LoadRows(LocalRef dst, int64_t pitch, const Planes& from);
    void StoreRows(const Planes& to, LocalRef src, int64_t pitch);
    // An element-wise instruction, with its own loop if the chip has no such instruction.
    void Compute(const Operation& operation);
    // For a loop's scalar. The kernel must not change the table again.
    uintptr_t TableAddress(LocalRef table, int64_t bytes);
    // Fills `rows` rows of dst, each with one element of src.
    void BroadcastRows(LocalRef dst, LocalRef src, uint32_t width, int64_t rows, int64_t row_bytes);

private:
    static constexpr int32_t kMaxBuffers = 64;

    struct Buffer {
        Range range;
        bool allocated;
        bool blank;  // Nothing has written it since it was allocated.
    };

    struct Queue {
        int32_t first_buffer;
        uint32_t buffers;
        std::array<LocalRef, 8> pending;
        uint32_t pushed;
        uint32_t popped;
    };

    int32_t AddBuffer(uint32_t bytes);
    Range Source(LocalRef tensor, int64_t bytes) const;
    Range Destination(LocalRef tensor, int64_t bytes);
    void LoadTile(LocalRef dst, int64_t pitch, const Planes& from, bool is_whole);
    bool GatherByTable(const Instruction& instruction);

    std::unique_ptr<uint8_t, decltype(&std::free)> memory_{
        static_cast<uint8_t*>(std::aligned_alloc(4096, kBufferBytes)), std::free};
    uint32_t used_ = 0;
    Deferred deferred_;
    std::array<GatherTable, 4> gather_tables_;  // A kernel may have one for each operand.
    uint32_t translations_ = 0;
    std::array<Buffer, kMaxBuffers> buffers_;
    int32_t buffer_count_ = 0;
    std::array<Queue, kMaxBuffers> queues_;
    int32_t queue_count_ = 0;
    std::array<const uint8_t*, 8> loaded_from_ = {};  // Where the latest loads began.
    uint32_t loads_ = 0;
};

}  // namespace ak::cpu
