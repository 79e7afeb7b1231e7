// A core's unified buffer: its bytes, which of them were never written, and who last touched each block.
#pragma once

#include <vector>

#include "sim/footprint.h"
#include "sim/ordering.h"

namespace ak::sim {

enum Use { kRead, kWrite };

// One InitBuffer allocation.
struct Buffer {
    int64_t address;
    int64_t bytes;
    Position position;
    Ordering::Scope scope;
    uint32_t lease = 0;    // Tensors of an earlier lease are stale.
    bool live = true;      // False while a queue's buffer is free, and once its TPipe is gone.
    Clock latest[2] = {};  // By Use: each pipe's last instruction anywhere in this buffer.
};

class UnifiedBuffer {
public:
    // Forgets every buffer. The storage is kept, so that starting a core costs nothing.
    void Reset(uint32_t capacity);
    // Ends every buffer's life and frees its space, as destroying the TPipe does.
    void ReleaseAll();

    int32_t Allocate(int64_t bytes, Position position, Ordering::Scope scope, Site site);
    Buffer& operator[](int32_t id) { return buffers_[id]; }
    // The buffer that `tensor` points into, if the kernel may still use it.
    Buffer& Owner(LocalRef tensor, Site site);

    uint8_t* Data(LocalRef tensor) { return data_.data() + Address(tensor); }
    // One bit for each bit of data, set where that bit comes from memory that was never written.
    uint8_t* Taint(LocalRef tensor) { return taint_.data() + Address(tensor); }
    int64_t Address(LocalRef tensor) const { return buffers_[tensor.buffer].address + tensor.offset; }
    // Makes every block of `footprint` never-written, and fills it with junk.
    void Poison(const Footprint& footprint);

    // Checks an operand's lifetime, alignment and bounds.
    void RequireValid(const Footprint& footprint, const char* operand, Site site);
    void RequireOrdered(const Footprint& footprint, Use use, Pipe pipe, const Ordering& ordering, Site site);
    void Record(const Footprint& footprint, Use use, Pipe pipe, Tick tick);

private:
    Tick* Ticks(const Buffer& buffer, Use use, Pipe pipe) {
        return ticks_[use][pipe].data() + buffer.address / kBlockBytes;
    }

    int64_t capacity_ = 0;
    int64_t used_ = 0;
    size_t released_ = 0;  // Buffers of TPipes that are gone.
    std::vector<Buffer> buffers_;
    std::vector<uint8_t> data_;
    std::vector<uint8_t> taint_;
    PerPipe<std::vector<Tick>> ticks_[2];  // By Use, pipe and block.
};

bool Intersect(const Footprint& a, const Footprint& b);

}  // namespace ak::sim
