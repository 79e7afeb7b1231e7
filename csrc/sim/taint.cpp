#include "sim/taint.h"

#include "cpu/vector_math.h"
#include "sim/instruction_rules.h"

namespace ak::sim {
namespace {

uint64_t Lane(const uint8_t* memory, int64_t index, uint32_t width) {
    uint64_t bits = 0;
    if (memory != nullptr) std::memcpy(&bits, memory + index * width, width);
    return bits;
}

uint64_t LaneTaint(const Instruction& in, Source a, Source b, int64_t index) {
    const uint32_t width = Width(in.src_type);
    const uint64_t in_a = Lane(a.taint, index, width), in_b = Lane(b.taint, index, width);
    const uint64_t either = in_a | in_b;
    switch (in.op) {
        case Op::kNot:
            return either;
        // A written 0 decides an And, and a written 1 an Or, whatever the other bit is.
        case Op::kAnd:
            return (in_a & in_b) | (in_a & Lane(b.data, index, width)) | (in_b & Lane(a.data, index, width));
        case Op::kOr:
            return (in_a & in_b) | (in_a & ~Lane(b.data, index, width)) |
                   (in_b & ~Lane(a.data, index, width));
        // Carries in wrapping arithmetic travel only upwards.
        case Op::kAdd:
        case Op::kSub:
        case Op::kMul:
        case Op::kAdds:
        case Op::kMuls:
            if (!IsFloat(in.src_type)) return either | (0 - either);
            [[fallthrough]];
        default:
            return either != 0 ? ~uint64_t{0} : 0;
    }
}

void PropagateByLane(const Instruction& in, uint8_t* dst, Source a, Source b) {
    const uint32_t from = Width(in.src_type), to = Width(in.dst_type);
    const auto tainted = [&](int64_t first, int64_t count) {
        return AnyTainted(a.taint + first * from, count * from) ||
               (b.taint != nullptr && AnyTainted(b.taint + first * from, count * from));
    };
    if (!tainted(0, in.count)) return static_cast<void>(std::memset(dst, 0, in.count * to));
    // Taint is mostly a little padding at the end of each row, so skip the clean stretches.
    constexpr int64_t kStretch = 32;
    for (int64_t first = 0; first < in.count; first += kStretch) {
        const int64_t count = std::min(kStretch, in.count - first);
        if (!tainted(first, count)) {
            std::memset(dst + first * to, 0, count * to);
            continue;
        }
        for (int64_t i = first; i < first + count; ++i) {
            const uint64_t bits = LaneTaint(in, a, b, i);
            std::memcpy(dst + i * to, &bits, to);
        }
    }
}

void PropagateToMaxima(const Instruction& in, uint8_t* dst, Source a) {
    const int64_t width = Width(in.src_type), results = ResultsPerRepeat(in.op);
    const int64_t masked_bytes = in.scalar * width;
    for (int64_t repeat = 0; repeat < in.count; ++repeat) {
        uint8_t* maxima = dst + repeat * in.dst_strides.repeat * results * width;
        std::memset(maxima, 0, results * width);
        for (int64_t block = 0; block < BlocksFor(masked_bytes); ++block) {
            const int64_t at = (repeat * in.src_strides.repeat + block * in.src_strides.block) * kBlockBytes;
            if (AnyTainted(a.taint + at,
                           std::min<int64_t>(kBlockBytes, masked_bytes - block * kBlockBytes))) {
                std::memset(maxima + block % results * width, 0xFF, width);
            }
        }
    }
}

}  // namespace

void PropagateTaint(const Instruction& in, uint8_t* dst, Source a, Source b) {
    switch (in.op) {
        case Op::kDuplicate:
        case Op::kCreateVecIndex:
            std::memset(dst, 0, in.count * Width(in.dst_type));
            return;
        case Op::kDuplicateMasked: {
            Instruction clear = in;
            clear.scalar = 0;
            return cpu::Execute(clear, dst, nullptr, nullptr);
        }
        // These only move bits, so they move the taint in the same way.
        case Op::kShiftLeft:
        case Op::kShiftRight:
        case Op::kGather:
        case Op::kGatherMask:
        case Op::kBrcb:
        case Op::kCopy:
        case Op::kTranspose:
            return cpu::Execute(in, dst, a.taint, b.data);
        case Op::kCompares:
        case Op::kCompare:
            std::memset(dst, 0, in.count / 8);
            for (const uint8_t* taint : {a.taint, b.taint}) {
                if (taint == nullptr || !AnyTainted(taint, in.count * Width(in.src_type))) continue;
                for (int64_t i = 0; i < in.count; ++i) {
                    if (Lane(taint, i, Width(in.src_type)) != 0) dst[i / 8] |= 1 << i % 8;
                }
            }
            return;
        case Op::kBlockReduceMax:
        case Op::kWholeReduceMax:
            return PropagateToMaxima(in, dst, a);
        default:
            return PropagateByLane(in, dst, a, b);
    }
}

// A lane has the taint of the source that it takes, and is all tainted if the bit that chooses is.
void PropagateSelectTaint(const Instruction& in, uint8_t* dst, Source a, Source b, Source bits) {
    Instruction clean_scalar = in;
    clean_scalar.scalar = 0;
    cpu::Select(clean_scalar, dst, a.taint, b.taint, bits.data);
    if (!AnyTainted(bits.taint, (in.count + 7) / 8)) return;
    const uint32_t width = Width(in.dst_type);
    for (int64_t i = 0; i < in.count; ++i) {
        if (bits.taint[i / 8] >> i % 8 & 1) std::memset(dst + i * width, 0xFF, width);
    }
}

}  // namespace ak::sim
