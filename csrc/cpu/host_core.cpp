#include "cpu/host_core.h"

#include <cstring>
#include <limits>
#include <stdexcept>

#include "cpu/vector_math.h"

namespace ak::cpu {
namespace {

constexpr int64_t kAnyLength = std::numeric_limits<int32_t>::max();

Rows GlobalRows(const Transfer& t) {
    return {t.global.base + t.global.offset, t.burst_bytes + t.global_gap, t.bursts, t.burst_bytes};
}

int64_t LocalPitch(const Transfer& t) {
    return ((t.burst_bytes + kBlockBytes - 1) / kBlockBytes + t.local_gap_blocks) * kBlockBytes;
}

bool Meet(const Rows& a, const Rows& b) { return a.first < b.first + Span(b) && b.first < a.first + Span(a); }

int64_t FirstSourceBytes(const Instruction& in) {
    switch (in.op) {
        case Op::kGather:
        case Op::kCopy:
        case Op::kTranspose:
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

void HostCore::OpenPipe(Site) {
    used_ = buffer_count_ = queue_count_ = 0;
    deferred_.Discard();
}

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

void HostCore::Lend(Buffer& buffer, const Rows& source, int64_t local_pitch) {
    buffer.blank = false;
    buffer.lent = true;
    buffer.source = source;
    buffer.local_pitch = local_pitch;
}

void HostCore::Settle(Buffer& buffer) {
    if (!buffer.lent) return;
    deferred_.Flush();
    CopyRows(buffer.memory, buffer.local_pitch, buffer.source, false);
    buffer.lent = false;
}

const uint8_t* HostCore::Readable(LocalRef tensor, int64_t bytes) {
    if (tensor.buffer < 0) return nullptr;
    Buffer& buffer = buffers_[tensor.buffer];
    if (buffer.lent && (buffer.source.count == 1 || buffer.source.pitch == buffer.local_pitch) &&
        tensor.offset + bytes <= Span(buffer.source)) {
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
        deferred_.Flush();
        return CopyRows(Writable(transfer.local), LocalPitch(transfer), GlobalRows(transfer), false);
    }
    Lend(buffer, GlobalRows(transfer), LocalPitch(transfer));
}

void HostCore::Store(const Transfer& transfer, Site) {
    if (transfer.bursts == 0) return;
    const Rows to = GlobalRows(transfer);
    bool streaming = streams;
    for (int32_t index = 0; index < buffer_count_; ++index) {
        Buffer& other = buffers_[index];
        if (other.lent && Meet(other.source, to)) Settle(other);
        // What was just read is in the cache already.
        if (other.source.first == to.first) streaming = false;
    }
    Buffer& buffer = buffers_[transfer.local.buffer];
    const int64_t local_pitch = LocalPitch(transfer);
    if (!buffer.lent && transfer.local.offset == 0 && to.count == 1 &&
        deferred_.Redirect(buffer.memory, to.bytes, to.first)) {
        return Lend(buffer, to, local_pitch);
    }
    deferred_.Flush();
    if (buffer.lent && transfer.local.offset == 0) {
        const Rows& source = buffer.source;
        if (source.count == to.count && source.bytes == to.bytes && buffer.local_pitch == local_pitch) {
            return CopyRows(to.first, to.pitch, source, streaming);
        }
        if (to.count == 1 && buffer.local_pitch == source.bytes && to.bytes == source.count * source.bytes) {
            return CopyRows(to.first, source.bytes, source, streaming);
        }
    }
    Rows from = {nullptr, local_pitch, to.count, to.bytes};
    from.first = const_cast<uint8_t*>(Readable(transfer.local, Span(from)));
    CopyRows(to.first, to.pitch, from, streaming);
}

void HostCore::Vector(const Instruction& in, Site) {
    uint8_t* dst = Writable(in.dst);
    const uint8_t* src0 = Readable(in.src0, FirstSourceBytes(in));
    const uint8_t* src1 = Readable(in.src1, in.count * (in.op == Op::kGather ? 4 : Width(in.src_type)));
    if (in.op == Op::kSelect) {
        const uint8_t* bits = Readable(in.bits, (in.count + 7) / 8);
        deferred_.Flush();
        return Select(in, dst, src0, src1, bits);
    }
    deferred_.Add(in, dst, src0, src1);
}

void HostCore::GetValue(LocalRef tensor, void* value, uint32_t bytes, Site) {
    deferred_.Flush();
    std::memcpy(value, Readable(tensor, bytes), bytes);
}

void HostCore::SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site) {
    deferred_.Flush();
    std::memcpy(Writable(tensor), value, bytes);
}

}  // namespace ak::cpu
