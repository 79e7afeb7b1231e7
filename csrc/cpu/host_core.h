// The cpu back end's core: it checks nothing, and moves as few bytes as it can.
#pragma once

#include <array>
#include <cstdlib>
#include <memory>

#include "cpu/core.h"
#include "cpu/deferred.h"
#include "cpu/rows.h"

namespace ak::cpu {

class HostCore final : public Core {
public:
    static constexpr uint32_t kBufferBytes = 1 << 20;

    // Whether the launch writes so much that its stores may as well go round the cache.
    bool streams = false;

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

private:
    static constexpr int32_t kMaxBuffers = 64;

    // A host can read global memory where it lies, so the first load into a queue buffer is only noted.
    // It is carried out if the buffer is written, read beyond it, or its source is stored to.
    // Likewise a result that went straight to global memory is fetched back only if it is needed again.
    struct Buffer {
        uint8_t* memory;
        bool allocated;
        bool blank;
        bool lent;
        Rows source;
        int64_t local_pitch;
    };

    struct Queue {
        int32_t first_buffer;
        uint32_t buffers;
        std::array<LocalRef, 8> pending;
        uint32_t pushed;
        uint32_t popped;
    };

    int32_t AddBuffer(uint32_t bytes);
    const uint8_t* Readable(LocalRef tensor, int64_t bytes);
    uint8_t* Writable(LocalRef tensor);
    static void Lend(Buffer& buffer, const Rows& source, int64_t local_pitch);
    void Settle(Buffer& buffer);

    std::unique_ptr<uint8_t, decltype(&std::free)> memory_{
        static_cast<uint8_t*>(std::aligned_alloc(4096, kBufferBytes)), std::free};
    uint32_t used_ = 0;
    Deferred deferred_;
    std::array<Buffer, kMaxBuffers> buffers_;
    int32_t buffer_count_ = 0;
    std::array<Queue, kMaxBuffers> queues_;
    int32_t queue_count_ = 0;
};

}  // namespace ak::cpu
