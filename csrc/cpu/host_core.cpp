#include "cpu/host_core.h"

#include <cstring>
#include <limits>
#include <stdexcept>

#include "cpu/vector_math.h"

namespace ak::cpu {
namespace {

constexpr int64_t kAnyLength = std::numeric_limits<int32_t>::max();

template <int64_t kBytes>
void CopyShortRows(uint8_t* to, int64_t to_pitch, const Rows from) {
    for (int64_t row = 0; row < from.count; ++row) {
        std::memcpy(to + row * to_pitch, from.first + row * from.pitch, kBytes);
    }
}

void CopyRows(uint8_t* to, int64_t to_pitch, const Rows from) {
    if (from.count == 1 || (from.Dense() && to_pitch == from.bytes)) {
        std::memcpy(to, from.first, from.count * from.bytes);
        return;
    }
    switch (from.bytes) {
        case 1:
            return CopyShortRows<1>(to, to_pitch, from);
        case 2:
            return CopyShortRows<2>(to, to_pitch, from);
        case 4:
            return CopyShortRows<4>(to, to_pitch, from);
        case 8:
            return CopyShortRows<8>(to, to_pitch, from);
        case 16:
            return CopyShortRows<16>(to, to_pitch, from);
    }
    for (int64_t row = 0; row < from.count; ++row) {
        std::memcpy(to + row * to_pitch, from.first + row * from.pitch, from.bytes);
    }
}

Rows GlobalRows(const Transfer& t) {
    return {t.global.base + t.global.offset, t.burst_bytes + t.global_gap, t.bursts, t.burst_bytes};
}

int64_t LocalPitch(const Transfer& t) {
    return ((t.burst_bytes + kBlockBytes - 1) / kBlockBytes + t.local_gap_blocks) * kBlockBytes;
}

bool Meet(const Rows& a, const Rows& b) {
    return a.first < b.first + b.Span() && b.first < a.first + a.Span();
}

int64_t FirstSourceBytes(const Instruction& in) {
    switch (in.op) {
        case Op::kGather:
        case Op::kCopy:
            return kAnyLength;
        case Op::kGatherMask:
            return ((in.count - 1) * in.src_strides.repeat + 7 * in.src_strides.block + 1) * kBlockBytes;
        case Op::kBrcb:
            return in.count * 8 * Width(in.src_type);
        default:
            return in.count * Width(in.src_type);
    }
}

}  // namespace

void HostCore::OpenPipe(Site) { used_ = buffer_count_ = queue_count_ = 0; }

int32_t HostCore::AddBuffer(uint32_t bytes) {
    const uint32_t cache_lines = (bytes + 63) / 64 * 64;
    if (!memory_ || cache_lines > kBufferBytes - used_ || buffer_count_ == kMaxBuffers) {
        throw std::length_error("the kernel's buffers do not fit the cpu back end's");
    }
    buffers_[buffer_count_] = {memory_.get() + used_, false, false, false, {}, 0};
    used_ += cache_lines;
    return buffer_count_++;
}

LocalRef HostCore::InitScratch(Position, uint32_t bytes, Site) { return {AddBuffer(bytes)}; }

int32_t HostCore::InitQueue(Position, Position, int32_t, uint32_t buffers, uint32_t bytes, Site) {
    Queue& queue = queues_[queue_count_];
    queue.first_buffer = buffer_count_;
    queue.buffers = buffers;
    queue.pushed = queue.popped = 0;
    for (uint32_t i = 0; i < buffers; ++i) AddBuffer(bytes);
    return queue_count_++;
}

// Nothing overlaps here, so the first free buffer is best: it is still in the cache.
LocalRef HostCore::Alloc(int32_t id, Site) {
    const Queue& queue = queues_[id];
    for (int32_t index = queue.first_buffer; index < queue.first_buffer + int32_t(queue.buffers); ++index) {
        Buffer& buffer = buffers_[index];
        if (buffer.allocated) continue;
        buffer.allocated = buffer.blank = true;
        return {index};
    }
    throw std::logic_error("AllocTensor would wait for ever");
}

void HostCore::EnQue(int32_t id, LocalRef tensor, Site) {
    Queue& queue = queues_[id];
    queue.pending[queue.pushed++ % queue.pending.size()] = tensor;
}

LocalRef HostCore::DeQue(int32_t id, Site) {
    Queue& queue = queues_[id];
    return queue.pending[queue.popped++ % queue.pending.size()];
}

void HostCore::Free(int32_t, LocalRef tensor, Site) {
    buffers_[tensor.buffer].allocated = buffers_[tensor.buffer].lent = false;
}

void HostCore::Settle(Buffer& buffer) {
    if (buffer.lent) CopyRows(buffer.memory, buffer.local_pitch, buffer.source);
    buffer.lent = false;
}

const uint8_t* HostCore::Readable(LocalRef tensor, int64_t bytes) {
    if (tensor.buffer < 0) return nullptr;
    Buffer& buffer = buffers_[tensor.buffer];
    if (buffer.lent && (buffer.source.count == 1 || buffer.source.pitch == buffer.local_pitch) &&
        tensor.offset + bytes <= buffer.source.Span()) {
        return buffer.source.first + tensor.offset;
    }
    Settle(buffer);
    return buffer.memory + tensor.offset;
}

uint8_t* HostCore::Writable(LocalRef tensor) {
    Buffer& buffer = buffers_[tensor.buffer];
    Settle(buffer);
    buffer.blank = false;
    return buffer.memory + tensor.offset;
}

void HostCore::Load(const Transfer& transfer, Site) {
    if (transfer.bursts == 0) return;
    Buffer& buffer = buffers_[transfer.local.buffer];
    if (!buffer.blank || transfer.local.offset != 0) {
        return CopyRows(Writable(transfer.local), LocalPitch(transfer), GlobalRows(transfer));
    }
    buffer.blank = false;
    buffer.lent = true;
    buffer.source = GlobalRows(transfer);
    buffer.local_pitch = LocalPitch(transfer);
}

void HostCore::Store(const Transfer& transfer, Site) {
    if (transfer.bursts == 0) return;
    const Rows to = GlobalRows(transfer);
    for (int32_t index = 0; index < buffer_count_; ++index) {
        if (buffers_[index].lent && Meet(buffers_[index].source, to)) Settle(buffers_[index]);
    }
    const Buffer& buffer = buffers_[transfer.local.buffer];
    const int64_t local_pitch = LocalPitch(transfer);
    if (buffer.lent && transfer.local.offset == 0) {
        const Rows& source = buffer.source;
        if (source.count == to.count && source.bytes == to.bytes && buffer.local_pitch == local_pitch) {
            return CopyRows(to.first, to.pitch, source);
        }
        if (to.count == 1 && buffer.local_pitch == source.bytes && to.bytes == source.count * source.bytes) {
            return CopyRows(to.first, source.bytes, source);
        }
    }
    Rows from = {nullptr, local_pitch, to.count, to.bytes};
    from.first = const_cast<uint8_t*>(Readable(transfer.local, from.Span()));
    CopyRows(to.first, to.pitch, from);
}

void HostCore::Vector(const Instruction& in, Site) {
    uint8_t* dst = Writable(in.dst);
    const uint8_t* src0 = Readable(in.src0, FirstSourceBytes(in));
    const uint8_t* src1 = Readable(in.src1, in.count * (in.op == Op::kGather ? 4 : Width(in.src_type)));
    Execute(in, dst, src0, src1);
}

void HostCore::GetValue(LocalRef tensor, void* value, uint32_t bytes, Site) {
    std::memcpy(value, Readable(tensor, bytes), bytes);
}

void HostCore::SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site) {
    std::memcpy(Writable(tensor), value, bytes);
}

}  // namespace ak::cpu
