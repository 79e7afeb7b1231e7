// The instructions that compute on strided repeats: the reductions, and the strided forms of Mul and Div.
#include "cpu/per_isa/lanes.h"

namespace ak::cpu::AK_ISA {
namespace {

// So many repeats are worked on at a time, side by side on the stack.
constexpr int64_t kChunkRepeats = 16;
constexpr int64_t kChunkBytes = kChunkRepeats * kRepeatBytes;

bool IsContiguous(const Instruction& in, Strides strides) {
    return in.scalar * Width(in.src_type) == kRepeatBytes && strides.block == 1 && strides.repeat == kBlocks;
}

void CopyLanes(const Instruction& in, int64_t repeats, uint8_t* dst, Strides to, const uint8_t* src,
               Strides from) {
    Instruction copy = {Op::kCopy, in.src_type, in.src_type, 0, repeats};
    copy.scalar = in.scalar;
    copy.dst_strides = to;
    copy.src_strides = from;
    Rearrange(copy, dst, src, nullptr);
}

// Returns `repeats` repeats of a source, from `first`, side by side: in `spare`, unless they lie so already.
const uint8_t* Packed(const Instruction& in, const uint8_t* src, Strides strides, int64_t first,
                      int64_t repeats, uint8_t* spare) {
    src += BlockOffset(strides, first, 0);
    if (IsContiguous(in, strides)) return src;
    CopyLanes(in, repeats, spare, {}, src, strides);
    return spare;
}

template <typename T>
void ReduceLanes(const Instruction& in, uint8_t* dst, const uint8_t* src) {
    constexpr int64_t kLanes = kRepeatBytes / sizeof(T);
    const int64_t results = ResultsPerRepeat(in.op), result_bytes = results * sizeof(T);
    alignas(kLineBytes) uint8_t packed[kChunkBytes], halves[2][kChunkBytes / 2];
    // Lanes outside the mask must lose.
    if (!IsContiguous(in, in.src_strides)) {
        Generate<T>(packed, kChunkRepeats * kLanes, [](auto) { return -__builtin_inff(); });
    }
    for (int64_t done = 0; done < in.count; done += kChunkRepeats) {
        const int64_t repeats = in.count - done < kChunkRepeats ? in.count - done : kChunkRepeats;
        const uint8_t* from = Packed(in, src, in.src_strides, done, repeats, packed);
        for (int64_t lanes = kLanes / 2, turn = 0; lanes >= results; lanes /= 2, turn ^= 1) {
            Generate<T>(halves[turn], repeats * lanes,
                        [=](auto i) { return Larger(Read<T>(from, 2 * i), Read<T>(from, 2 * i + 1)); });
            from = halves[turn];
        }
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
            std::memcpy(dst + (done + repeat) * in.dst_strides.repeat * result_bytes,
                        from + repeat * result_bytes, result_bytes);
        }
    }
}

}  // namespace

void ExecuteStrided(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    alignas(kLineBytes) uint8_t first[kChunkBytes] = {}, second[kChunkBytes] = {};
    for (int64_t done = 0; done < in.count; done += kChunkRepeats) {
        const int64_t repeats = in.count - done < kChunkRepeats ? in.count - done : kChunkRepeats;
        uint8_t* to = dst + BlockOffset(in.dst_strides, done, 0);
        uint8_t* result = IsContiguous(in, in.dst_strides) ? to : first;
        Execute(Unstrided(in, repeats * kRepeatBytes / Width(in.src_type)), result,
                Packed(in, src0, in.src_strides, done, repeats, first),
                Packed(in, src1, in.src1_strides, done, repeats, second));
        if (result != to) CopyLanes(in, repeats, to, in.dst_strides, result, {});
    }
}

void ReduceMax(const Instruction& in, uint8_t* dst, const uint8_t* src) {
    if (in.src_type == Type::kHalf) return ReduceLanes<Half>(in, dst, src);
    ReduceLanes<float>(in, dst, src);
}

}  // namespace ak::cpu::AK_ISA
