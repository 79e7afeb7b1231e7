#include "sim/checked_core.h"

#include <cmath>
#include <vector>

#include "cpu/vector_math.h"
#include "sim/taint.h"

namespace ak::sim {
namespace {

void FlushSubnormals(uint8_t* to, const uint8_t* from, int64_t count) {
    constexpr uint32_t kSign = 0x80000000, kExponent = 0x7F800000;
    for (int64_t i = 0; i < count; ++i) {
        uint32_t bits;
        std::memcpy(&bits, from + i * sizeof(bits), sizeof(bits));
        if ((bits & kExponent) == 0) bits &= kSign;
        std::memcpy(to + i * sizeof(bits), &bits, sizeof(bits));
    }
}

// The 950's Div and Sqrt flush subnormal floats to zero. Huawei says so of results; the root of a float is
// never subnormal, so it must hold for sources too.
void ExecuteWithoutSubnormals(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    std::vector<uint8_t> first(in.count * sizeof(float)), second(first.size());
    FlushSubnormals(first.data(), src0, in.count);
    if (src1 != nullptr) FlushSubnormals(second.data(), src1, in.count);
    cpu::Execute(in, dst, first.data(), second.data());
    FlushSubnormals(dst, dst, in.count);
}

void FusedAxpy(const Instruction& in, uint8_t* dst, const uint8_t* src) {
    float scalar, x, y;
    std::memcpy(&scalar, &in.scalar, sizeof(float));
    for (int64_t i = 0; i < in.count; ++i, src += sizeof(float), dst += sizeof(float)) {
        std::memcpy(&x, src, sizeof(float));
        std::memcpy(&y, dst, sizeof(float));
        y = std::fma(x, scalar, y);
        std::memcpy(dst, &y, sizeof(float));
    }
}

// Where the 950's arithmetic differs from the host's.
void ExecuteOn950(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    if (in.op == Op::kAxpy) return FusedAxpy(in, dst, src0);
    if (in.op == Op::kDiv || in.op == Op::kSqrt) return ExecuteWithoutSubnormals(in, dst, src0, src1);
    cpu::Execute(in, dst, src0, src1);
}

void Compute(int arch, const Instruction& in, uint8_t* dst, uint8_t* dst_taint, Source a, Source b) {
    PropagateTaint(in, dst_taint, a, b);
    (arch == kA2 ? cpu::Execute : ExecuteOn950)(in, dst, a.data, b.data);
}

// Lays each source's repeats side by side, computes there, and puts the result in its place.
void ComputeStrided(int arch, const Instruction& in, uint8_t* dst, uint8_t* dst_taint, Source a, Source b) {
    const auto copy = [&](uint8_t* to, Strides to_strides, const uint8_t* from, Strides from_strides) {
        Instruction move = in;
        move.op = Op::kCopy, move.dst_strides = to_strides, move.src_strides = from_strides;
        cpu::Execute(move, to, from, nullptr);
    };
    const auto packed = [&](const uint8_t* from, Strides strides) {
        std::vector<uint8_t> bytes(in.count * kRepeatBytes);
        copy(bytes.data(), {}, from, strides);
        return bytes;
    };
    auto x = packed(a.data, in.src_strides), x_taint = packed(a.taint, in.src_strides);
    const auto y = packed(b.data, in.src1_strides), y_taint = packed(b.taint, in.src1_strides);
    Compute(arch, Unstrided(in, x.size() / Width(in.src_type)), x.data(), x_taint.data(),
            {x.data(), x_taint.data()}, {y.data(), y_taint.data()});
    copy(dst, in.dst_strides, x.data(), {});
    copy(dst_taint, in.dst_strides, x_taint.data(), {});
}

}  // namespace

CheckedCore::CheckedCore(const Chip& chip, uint32_t index, uint32_t count, GlobalMemory& global,
                         UnifiedBuffer& local)
    : arch_(chip.arch),
      global_(global),
      local_(local),
      ordering_(chip.arch),
      timeline_(chip, count),
      flags_(ordering_, timeline_),
      queues_(chip.arch, local, ordering_, flags_, timeline_),
      control_(chip.arch, index) {
    block_index = index;
    block_count = count;
    local_.Reset(chip.buffer_bytes);
}

CoreReport CheckedCore::Finish() {
    if (deferred_) throw *deferred_;
    if (open_pipe_) Fail(rule::kLeak, *open_pipe_, "this TPipe is never destroyed");
    flags_.RequireNoneLeft();
    control_.RequireRestored();
    return timeline_.Report();
}

void CheckedCore::OpenPipe(Site site) {
    if (open_pipe_) Fail(rule::kResourceLimit, site, "the TPipe from ", *open_pipe_, " is still alive");
    open_pipe_ = site;
    control_.OpenPipe();
    ResetMask();
}

void CheckedCore::ClosePipe() noexcept {
    Defer([&] {
        if (const auto held = queues_.Close()) Fail(rule::kLeak, *held, "this tensor is never freed");
    });
    ordering_.Barrier(Pipe::kAll);
    timeline_.Barrier(Pipe::kAll);
    local_.ReleaseAll();
    open_pipe_.reset();
}

LocalRef CheckedCore::InitScratch(Position position, uint32_t bytes, Site site) {
    if (position == Position::kGlobal) Fail(rule::kMisuse, site, "a TBuf cannot be in global memory");
    const LocalRef tensor = {local_.Allocate(bytes, position, ordering_.ScopeForBuffer(), site)};
    local_.Poison(Footprint::Bytes(tensor, bytes));
    return tensor;
}

int32_t CheckedCore::InitQueue(Position source, Position destination, int32_t depth, uint32_t buffers,
                               uint32_t bytes, Site site) {
    return queues_.Init(source, destination, depth, buffers, bytes, site);
}

LocalRef CheckedCore::Alloc(int32_t queue, Site site) {
    const LocalRef tensor = queues_.Alloc(queue, site);
    local_.Poison(Footprint::Bytes(tensor, local_[tensor.buffer].bytes));
    return tensor;
}

Tick CheckedCore::Touch(const Footprint& footprint, Use use, Pipe pipe, Site site) {
    local_.RequireValid(footprint, use == kRead ? "the source" : "the destination", site);
    local_.RequireOrdered(footprint, use, pipe, ordering_, site);
    const Tick tick = ordering_.Issue(pipe, site);
    local_.Record(footprint, use, pipe, tick);
    return tick;
}

std::optional<Footprint> CheckedCore::CheckCopy(const Transfer& transfer, Pipe pipe, Site site) {
    RequireLegal(transfer, pipe, arch_, site);
    const Position position = local_.Owner(transfer.local, site).position;
    if (arch_ == kA2 && transfer.padded && position == Position::kVecCalc) {
        Fail(rule::kMisuse, site, "A2 documents DataCopyPad for VECIN and VECOUT, not for VECCALC");
    }
    if (transfer.bursts == 0 || transfer.burst_bytes == 0) return std::nullopt;
    return Footprint::Rows(transfer.local, BlocksFor(transfer.burst_bytes), transfer.bursts,
                           LocalPitch(transfer) / kBlockBytes);
}

void CheckedCore::Load(const Transfer& transfer, Site site) {
    const auto footprint = CheckCopy(transfer, Pipe::kLoad, site);
    if (!footprint) return;
    const Access access = {block_index, Touch(*footprint, kWrite, Pipe::kLoad, site), site};
    // The filler after each burst, and whatever lies between an operand's elements, stay poisoned.
    local_.Poison(*footprint);
    const int64_t offset =
        global_.Load(transfer, local_.Data(transfer.local), local_.Taint(transfer.local), access, ordering_);
    timeline_.Copy(Pipe::kLoad, transfer, offset);
}

void CheckedCore::Store(const Transfer& transfer, Site site) {
    const auto footprint = CheckCopy(transfer, Pipe::kStore, site);
    if (!footprint) return;
    const Access access = {block_index, Touch(*footprint, kRead, Pipe::kStore, site), site};
    for (int64_t burst = 0; burst < transfer.bursts; ++burst) {
        const uint8_t* taint = local_.Taint(transfer.local) + burst * LocalPitch(transfer);
        if (!AnyTainted(taint, transfer.burst_bytes)) continue;
        const uint8_t* first = std::find_if(taint, taint + transfer.burst_bytes, [](uint8_t t) { return t; });
        Fail(rule::kNeverWritten, site, "byte ", first - taint, " of burst ", burst,
             " depends on buffer bytes that were never written");
    }
    const int64_t offset = global_.Store(transfer, local_.Data(transfer.local), access, ordering_);
    timeline_.Copy(Pipe::kStore, transfer, offset);
}

// The blocks from the lowest element that a Gather reads to the highest.
Footprint CheckedCore::GatherSource(const Instruction& in, Site site) {
    if (AnyTainted(local_.Taint(in.src1), in.count * sizeof(uint32_t))) {
        Fail(rule::kNeverWritten, site, "a Gather offset depends on buffer bytes that were never written");
    }
    const uint8_t* offsets = local_.Data(in.src1);
    uint32_t lowest = UINT32_MAX, highest = 0, all_bits = 0;
    for (int64_t i = 0; i < in.count; ++i) {
        uint32_t offset;
        std::memcpy(&offset, offsets + i * sizeof(offset), sizeof(offset));
        lowest = std::min(lowest, offset);
        highest = std::max(highest, offset);
        all_bits |= offset;
    }
    const int64_t width = Width(in.src_type);
    if (all_bits % width != 0) Fail(rule::kMisaligned, site, "a Gather offset is inside an element");
    const auto base = static_cast<int64_t>(in.scalar);
    if (arch_ != kA2 && width <= 2)
        RequireRange("a Gather offset", base + highest, 0, (width << 16) - 1, site);
    LocalRef first = in.src0;
    const int64_t skipped = (base + lowest) / kBlockBytes * kBlockBytes;
    first.offset += skipped;
    const Footprint source = Footprint::Bytes(first, base + highest + width - skipped);
    local_.RequireValid(source, "what the offsets select", site);
    return source;
}

// On A2, Huawei's CreateVecIndex writes its first block with SetValue, and waits for nothing before that.
void CheckedCore::StartIndexOnScalarPipe(const Instruction& in, Site site) {
    Touch(Footprint::Bytes(in.dst, 1), kWrite, Pipe::kScalar, site);
    const int32_t event = flags_.Take(Pipe::kScalar, Pipe::kVector, false, site);
    flags_.Set(Pipe::kScalar, Pipe::kVector, event, site);
    flags_.Wait(Pipe::kScalar, Pipe::kVector, event, site);
}

// On A2, GatherMask leaves its `mask` argument in the mask register, even in the mode that ignores it.
void CheckedCore::TrackMask(const Instruction& in, Site site) {
    if (mask_cleared_ && UsesInheritedMask(in)) {
        Fail(rule::kEmptyMask, site, "the GatherMask at ", *mask_cleared_,
             " left the mask all zero; call ResetMask");
    }
    ResetMask();
    if (in.op == Op::kGatherMask && in.scalar == 0) mask_cleared_ = site;
}

void CheckedCore::Vector(const Instruction& in, Site site) {
    RequireLegal(in, arch_, site);
    if (in.count == 0) return;
    control_.RequireModeFor(in, site);
    if (arch_ == kA2) TrackMask(in, site);
    auto [dst, src0, src1, bits] = OperandsOf(in);
    const bool reads0 = src0.length != 0, reads1 = src1.length != 0;
    local_.RequireValid(dst, "the destination", site);
    if (reads0) local_.RequireValid(src0, "the first source", site);
    if (reads1) local_.RequireValid(src1, "the second source", site);
    if (in.op == Op::kSelect) local_.RequireValid(bits, "the selection mask", site);
    if (in.op == Op::kCopy && local_[in.dst.buffer].position == local_[in.src0.buffer].position) {
        Fail(rule::kMisuse, site, "Copy is documented only between different positions");
    }
    if (in.op == Op::kGather) src0 = GatherSource(in, site);
    if (in.op == Op::kCreateVecIndex && arch_ == kA2) StartIndexOnScalarPipe(in, site);

    for (const Footprint* source : {&src0, &src1, &bits}) {
        if (source->length == 0) continue;
        const Strides strides = source == &src0 ? in.src_strides : in.src1_strides;
        const bool in_place =
            RunsInPlace(in) && source != &bits && source->first() == dst.first() && strides == in.dst_strides;
        if (!in_place && Intersect(dst, *source)) {
            Fail(rule::kOverlap, site, "the destination overlaps a source, and ",
                 RunsInPlace(in) ? "is not exactly that source" : "this instruction cannot run in place");
        }
        local_.RequireOrdered(*source, kRead, Pipe::kVector, ordering_, site);
    }
    const Tick tick = Touch(dst, kWrite, Pipe::kVector, site);
    if (reads0) local_.Record(src0, kRead, Pipe::kVector, tick);
    if (reads1) local_.Record(src1, kRead, Pipe::kVector, tick);

    const Source a = reads0 ? Source{local_.Data(in.src0), local_.Taint(in.src0)} : Source{};
    const Source b = reads1 ? Source{local_.Data(in.src1), local_.Taint(in.src1)} : Source{};
    if (in.op == Op::kSelect) {
        local_.Record(bits, kRead, Pipe::kVector, tick);
        PropagateSelectTaint(in, local_.Taint(in.dst), a, b, {local_.Data(in.bits), local_.Taint(in.bits)});
        cpu::Select(in, local_.Data(in.dst), a.data, b.data, local_.Data(in.bits));
    } else {
        (in.op == Op::kStrided ? ComputeStrided : Compute)(arch_, in, local_.Data(in.dst),
                                                           local_.Taint(in.dst), a, b);
    }
    timeline_.Vector(in, reads1 ? local_.Address(in.src1) - local_.Address(in.src0) : 0);
}

void CheckedCore::TouchScalar(LocalRef tensor, uint32_t bytes, Use use, Site site) {
    if (tensor.offset % bytes != 0) Fail(rule::kMisaligned, site, "a scalar is not aligned to its size");
    tensor.offset -= tensor.offset % kBlockBytes;
    Touch(Footprint::Bytes(tensor, bytes), use, Pipe::kScalar, site);
}

void CheckedCore::GetValue(LocalRef tensor, void* value, uint32_t bytes, Site site) {
    TouchScalar(tensor, bytes, kRead, site);
    if (AnyTainted(local_.Taint(tensor), bytes)) {
        Fail(rule::kNeverWritten, site, "the value depends on buffer bytes that were never written");
    }
    std::memcpy(value, local_.Data(tensor), bytes);
}

void CheckedCore::SetValue(LocalRef tensor, const void* value, uint32_t bytes, Site site) {
    TouchScalar(tensor, bytes, kWrite, site);
    std::memcpy(local_.Data(tensor), value, bytes);
    std::memset(local_.Taint(tensor), 0, bytes);
}

// Huawei's CPU debug build aborts on such a view, even if nothing uses it.
void CheckedCore::Slice(LocalRef tensor, Site site) {
    const int64_t bytes = local_.Owner(tensor, site).bytes;
    if (tensor.offset >= bytes) {
        Fail(rule::kBufferBounds, site, "the view starts at byte ", tensor.offset, " of a buffer of ", bytes);
    }
}

void CheckedCore::Barrier(Pipe pipe, Site site) {
    if (pipe == Pipe::kScalar) Fail(rule::kMisuse, site, "there is no barrier for PIPE_S");
    // A vector barrier compiles to nothing on the 950, whose vector pipe keeps its own order.
    if (pipe == Pipe::kVector && arch_ != kA2) return;
    ordering_.Barrier(pipe);
    timeline_.Barrier(pipe);
}

}  // namespace ak::sim
