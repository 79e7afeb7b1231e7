#include "cpu/host_core.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "cpu/vector_math.h"

namespace ak::cpu {
namespace {

constexpr int64_t kAnyLength = std::numeric_limits<int32_t>::max();
// A tile that comes in many shorter copies is put together in the buffer.
constexpr int64_t kLongCopyBytes = 16 << 10;
// Up to this size, a load or an instruction takes less time to run than to defer.
constexpr int64_t kTinyBytes = 2048;

Rows GlobalRows(const Transfer& t) {
    return {t.global.base + t.global.offset, t.burst_bytes + t.global_gap, t.bursts, t.burst_bytes};
}

int64_t LocalPitch(const Transfer& t) {
    return ((t.burst_bytes + kBlockBytes - 1) / kBlockBytes + t.local_gap_blocks) * kBlockBytes;
}

// From the first block of an instruction's operand to the end of its last.
int64_t StridedBytes(const Instruction& in, Strides strides, bool is_destination = false) {
    int64_t pieces = kRepeatBytes / kBlockBytes, piece_bytes = kBlockBytes;
    if (in.op == Op::kTranspose) {
        pieces = is_destination ? kBlockBytes / Width(in.dst_type) : 16;
        piece_bytes = 16 * kBlockBytes / pieces;
    }
    return ((in.count - 1) * strides.repeat + (pieces - 1) * strides.block) * kBlockBytes + piece_bytes;
}

// Of GatherMask's built-in patterns.
int64_t KeptOneIn(uint8_t pattern) { return pattern <= 2 ? 2 : pattern <= 6 ? 4 : 1; }

struct Extent {
    int64_t bytes;
    bool has_gaps;
};

// For an instruction that is not element-wise.
Extent WrittenBy(const Instruction& in) {
    const int64_t width = Width(in.dst_type);
    const Strides strides = in.dst_strides;
    if (in.op == Op::kGather || in.op == Op::kCreateVecIndex) return {in.count * width, false};
    if (in.op == Op::kGatherMask) return {in.count * kRepeatBytes / KeptOneIn(in.mode), false};
    if (IsReduction(in.op)) return {ReducedBytes(in), strides.repeat > 1};
    const bool whole_repeats =
        in.op == Op::kBrcb || (in.op == Op::kStrided && in.scalar * width == kRepeatBytes);
    return {StridedBytes(in, strides, true), !(whole_repeats && strides.block == 1 && strides.repeat == 8)};
}

bool IsElementWise(const Instruction& in) {
    return in.op <= Op::kCast || IsComparison(in.op) ||
           (in.op == Op::kCreateVecIndex && in.dst_type == Type::kI32);
}

}  // namespace

void HostCore::OpenPipe(Site) {
    used_ = buffer_count_ = queue_count_ = 0;
    deferred_.ForgetAll();
    loaded_from_ = {};
    for (GatherTable& table : gather_tables_) table.ForgetIfIn(Contiguous(memory_.get(), kBufferBytes));
}

int32_t HostCore::AddBuffer(uint32_t bytes) {
    const uint32_t cache_lines = (bytes + 63) / 64 * 64;
    if (!memory_ || cache_lines > kBufferBytes - used_ || buffer_count_ == kMaxBuffers) {
        throw std::length_error("the kernel's buffers do not fit the cpu back end's");
    }
    buffers_[buffer_count_] = {{memory_.get() + used_, memory_.get() + used_ + cache_lines}, false, false};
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

// The host gains nothing from double buffering. The first free buffer is the one still in the cache.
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
    Buffer& buffer = buffers_[tensor.buffer];
    buffer.allocated = false;
    deferred_.Forget(buffer.range);
}

// The range is cut at the end of the tensor's buffer.
Range HostCore::Source(LocalRef tensor, int64_t bytes) const {
    if (tensor.buffer < 0) return {};
    const Range& whole = buffers_[tensor.buffer].range;
    return {whole.begin + tensor.offset, whole.begin + std::min(tensor.offset + bytes, whole.bytes())};
}

Range HostCore::Destination(LocalRef tensor, int64_t bytes) {
    buffers_[tensor.buffer].blank = false;
    const Range range = Source(tensor, bytes);
    for (GatherTable& table : gather_tables_) table.ForgetIfIn(Contiguous(range.begin, range.bytes()));
    return range;
}

// The dense kernels load each operand's tile in one burst, side by side in one buffer.
void HostCore::Load(const Transfer& t, Site) {
    LoadTile(t.local, LocalPitch(t), {GlobalRows(t)}, t.bursts == 1);
}

void HostCore::Store(const Transfer& t, Site) { StoreRows({GlobalRows(t)}, t.local, LocalPitch(t)); }

void HostCore::LoadRows(LocalRef tensor, int64_t pitch, const Planes& from) {
    LoadTile(tensor, pitch, from, false);
}

void HostCore::LoadTile(LocalRef tensor, int64_t pitch, const Planes& from, bool is_whole) {
    if (from.rows.count == 0 || from.rows.bytes == 0) return;
    loaded_from_[loads_++ % loaded_from_.size()] = from.rows.first;
    const int64_t bytes = BufferBytes(from, pitch);
    // Unless the buffer is blank, another copy's rows may lie between these.
    const bool has_no_gaps = bytes == RowCount(from) * from.rows.bytes;
    const bool can_wait = is_whole || buffers_[tensor.buffer].blank ? bytes > kTinyBytes
                                                                    : has_no_gaps && bytes >= kLongCopyBytes;
    const Range dst = Destination(tensor, bytes);
    if (can_wait) return deferred_.Load(dst.begin, pitch, from);
    deferred_.BeforeWrite(dst, has_no_gaps);
    LoadPlanes(dst.begin, pitch, from);
}

void HostCore::StoreRows(const Planes& to, LocalRef tensor, int64_t pitch) {
    if (to.rows.count == 0 || to.rows.bytes == 0) return;
    // Memory that the kernel has just loaded is in the cache already, so streaming would only evict it.
    const bool streaming =
        streams && std::count(loaded_from_.begin(), loaded_from_.end(), to.rows.first) == 0;
    deferred_.Store(Source(tensor, 0).begin, pitch, to, streaming);
}

void HostCore::Compute(const Operation& operation) {
    const Instruction& in = operation.instruction;
    if (in.count == 0) return;
    const auto bytes = [&](int element_bits) { return (in.count * element_bits + 7) / 8; };
    const std::array<Range, 3> sources = {Source(in.src0, bytes(operation.SourceBits(0))),
                                          Source(in.src1, bytes(operation.SourceBits(1))),
                                          Source(in.bits, bytes(operation.SourceBits(2)))};
    const Range dst = Destination(in.dst, bytes(operation.ResultBits()));
    if (std::max(dst.bytes(), sources[0].bytes()) <= kTinyBytes)
        return deferred_.RunNow(operation, dst, sources);
    const auto with_dst = [&](LocalRef source) {
        return source.buffer < 0 || source.buffer == in.dst.buffer;
    };
    const bool in_one_buffer = with_dst(in.src0) && with_dst(in.src1) && with_dst(in.bits);
    deferred_.Compute(operation, dst, sources, in_one_buffer);
}

uintptr_t HostCore::TableAddress(LocalRef table, int64_t bytes) {
    return reinterpret_cast<uintptr_t>(deferred_.BeforeRead(Source(table, bytes)));
}

void HostCore::BroadcastRows(LocalRef dst, LocalRef src, uint32_t width, int64_t rows, int64_t row_bytes) {
    const uint8_t* values = deferred_.BeforeRead(Source(src, rows * width));
    deferred_.Broadcast(Destination(dst, rows * row_bytes), values, width, row_bytes);
}

// Returns false, with nothing done, for a Gather that the translation cannot serve.
bool HostCore::GatherByTable(const Instruction& in) {
    const uint32_t width = Width(in.dst_type);
    const Range offsets = Source(in.src1, in.count * sizeof(uint32_t));
    if (width != 2 && width != 4) return false;
    auto table = std::find_if(gather_tables_.begin(), gather_tables_.end(), [&](const GatherTable& each) {
        return each.Serves(offsets.begin, width, in.count);
    });
    if (table == gather_tables_.end()) {
        if (deferred_.BeforeRead(offsets) != offsets.begin) return false;
        table = gather_tables_.begin() + translations_++ % gather_tables_.size();
        table->Translate(offsets.begin, width, in.count);
    }
    LocalRef base = in.src0;
    base.offset += in.scalar;
    const uint8_t* src = deferred_.BeforeRead(Source(base, table->SourceBytes(in.count)));
    const Range dst = Destination(in.dst, in.count * width);
    deferred_.BeforeWrite(dst, true);
    table->Run(dst.begin, src, in.count);
    return true;
}

void HostCore::Vector(const Instruction& in, Site) {
    if (in.op == Op::kSelect) return Compute({in, Select});
    if (IsElementWise(in)) return Compute({in});
    if (in.count == 0 || (in.op == Op::kGather && GatherByTable(in))) return;
    const uint32_t width = Width(in.dst_type);
    if (in.op == Op::kDuplicate) {
        const auto* value = reinterpret_cast<const uint8_t*>(&in.scalar);
        return deferred_.Broadcast(Destination(in.dst, in.count * width), value, width, in.count * width);
    }

    // The others do not keep each element in its place, and run at once.
    const int64_t source_bytes = in.op == Op::kGather ? kAnyLength
                                 : in.op == Op::kBrcb ? in.count * 8 * width
                                                      : StridedBytes(in, in.src_strides);
    const uint8_t* src0 = deferred_.BeforeRead(Source(in.src0, source_bytes));
    const int64_t src1_bytes =
        in.op == Op::kGather ? in.count * sizeof(uint32_t) : StridedBytes(in, in.src1_strides);
    const uint8_t* src1 = deferred_.BeforeRead(Source(in.src1, src1_bytes));
    const auto [bytes, has_gaps] = WrittenBy(in);
    const Range dst = Destination(in.dst, bytes);
    deferred_.BeforeWrite(dst, !has_gaps);
    Execute(in, dst.begin, src0, src1);
}

void HostCore::GetValue(LocalRef tensor, void* value, uint32_t bytes, Site) {
    std::memcpy(value, deferred_.BeforeRead(Source(tensor, bytes)), bytes);
}

void HostCore::SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site) {
    const Range dst = Destination(tensor, bytes);
    deferred_.BeforeWrite(dst, true);
    std::memcpy(dst.begin, value, bytes);
}

}  // namespace ak::cpu
