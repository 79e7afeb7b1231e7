// Vector instructions on untyped buffers. Nearly every one feeds the next, and A2 lets instructions of
// the vector pipe overlap, so each ends with a barrier. On the 950 that compiles to nothing.
#pragma once

// No tensor here has a shape. Room for one would be copied with every view, by the scalar unit.
#ifndef K_MAX_SHAPE_DIM
#define K_MAX_SHAPE_DIM 0
#endif
#include "kernel_operator.h"

namespace ak {

using Bytes = AscendC::LocalTensor<uint8_t>;

constexpr uint32_t kBlockBytes = 32;
constexpr uint32_t kRepeatBytes = 256;
constexpr uint32_t kMaxRepeats = 255;

// The 950 has 8- and 64-bit integer lanes, bfloat16 arithmetic and direct widening casts.
#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
constexpr bool kHasAllLaneTypes = true;
#else
constexpr bool kHasAllLaneTypes = false;
#endif

template <typename T>
__aicore__ inline T Least(T a, T b) {
    return a < b ? a : b;
}

template <typename T>
__aicore__ inline T CeilDiv(T value, T divisor) {
    return (value + divisor - 1) / divisor;
}

__aicore__ inline uint32_t RoundUp(uint32_t value, uint32_t multiple) {
    return CeilDiv(value, multiple) * multiple;
}

namespace vec {

template <typename T>
__aicore__ inline AscendC::LocalTensor<T> As(const Bytes& bytes) {
    return bytes.template ReinterpretCast<T>();
}

#define AK_BINARY(name)                                                                             \
    template <typename T>                                                                           \
    __aicore__ inline void name(const Bytes& dst, const Bytes& a, const Bytes& b, uint32_t count) { \
        AscendC::name(As<T>(dst), As<T>(a), As<T>(b), static_cast<int32_t>(count));                 \
        AscendC::PipeBarrier<PIPE_V>();                                                             \
    }
AK_BINARY(Add)
AK_BINARY(Sub)
AK_BINARY(Mul)
AK_BINARY(Div)
AK_BINARY(Min)
#undef AK_BINARY

// Where an operand's blocks lie, in blocks from start to start. In a source, a `block` of 0 gives one block
// to a whole repeat, and a `repeat` of 0 gives every repeat the same blocks.
struct Strides {
    uint8_t block = 1;
    uint8_t repeat = 8;
};

// The first `lanes` elements of each of `count` repeats.
struct Repeats {
    uint32_t lanes;
    uint32_t count;
    Strides dst, a, b;
};

#define AK_STRIDED(name)                                                                              \
    template <typename T>                                                                             \
    __aicore__ inline void name##Strided(const Bytes& dst, const Bytes& a, const Bytes& b,            \
                                         const Repeats& r) {                                          \
        for (uint32_t done = 0; done < r.count; done += kMaxRepeats) {                                \
            const uint32_t step = done * kBlockBytes;                                                 \
            AscendC::name(As<T>(dst[step * r.dst.repeat]), As<T>(a[step * r.a.repeat]),               \
                          As<T>(b[step * r.b.repeat]), uint64_t{r.lanes},                             \
                          static_cast<uint8_t>(Least(r.count - done, kMaxRepeats)),                   \
                          {r.dst.block, r.a.block, r.b.block, r.dst.repeat, r.a.repeat, r.b.repeat}); \
        }                                                                                             \
        AscendC::PipeBarrier<PIPE_V>();                                                               \
    }
AK_STRIDED(Mul)
AK_STRIDED(Div)
#undef AK_STRIDED

// The largest of each 32-byte block of `src`, packed. NaN wins. `count` is rounded up to whole repeats.
template <typename T>
__aicore__ inline void BlockReduceMax(const Bytes& dst, const Bytes& src, uint32_t count) {
    constexpr uint32_t kLanes = kRepeatBytes / sizeof(T);
    const uint32_t total = CeilDiv(count, kLanes);
    for (uint32_t done = 0; done < total; done += kMaxRepeats) {
        AscendC::BlockReduceMax(As<T>(dst[done * 8 * sizeof(T)]), As<T>(src[done * kRepeatBytes]),
                                static_cast<int32_t>(Least(total - done, kMaxRepeats)), int32_t{kLanes}, 1, 1,
                                8);
    }
    AscendC::PipeBarrier<PIPE_V>();
}

// The largest of each of `groups` groups of `lanes` elements, packed. A group is one to eight whole blocks.
template <typename T>
__aicore__ inline void WholeReduceMax(const Bytes& dst, const Bytes& src, uint32_t lanes, uint32_t groups) {
    const uint32_t bytes = lanes * sizeof(T);
    for (uint32_t done = 0; done < groups; done += kMaxRepeats) {
        AscendC::WholeReduceMax(
            As<T>(dst[done * sizeof(T)]), As<T>(src[done * bytes]), static_cast<int32_t>(lanes),
            static_cast<int32_t>(Least(groups - done, kMaxRepeats)), 1, 1,
            static_cast<int32_t>(bytes / kBlockBytes), AscendC::ReduceOrder::ORDER_ONLY_VALUE);
    }
    AscendC::PipeBarrier<PIPE_V>();
}

// Bit i of `bits` is a[i] compared with b[i]. The count must fill whole repeats.
template <typename T>
__aicore__ inline void Compare(const Bytes& bits, const Bytes& a, const Bytes& b, AscendC::CMPMODE mode,
                               uint32_t count) {
    AscendC::Compare(bits, As<T>(a), As<T>(b), mode, count);
    AscendC::PipeBarrier<PIPE_V>();
}

#define AK_WITH_SCALAR(name)                                                                  \
    template <typename T>                                                                     \
    __aicore__ inline void name(const Bytes& dst, const Bytes& a, T scalar, uint32_t count) { \
        AscendC::name(As<T>(dst), As<T>(a), scalar, static_cast<int32_t>(count));             \
        AscendC::PipeBarrier<PIPE_V>();                                                       \
    }
AK_WITH_SCALAR(Adds)
AK_WITH_SCALAR(Muls)
AK_WITH_SCALAR(Mins)
AK_WITH_SCALAR(Maxs)
AK_WITH_SCALAR(ShiftLeft)
AK_WITH_SCALAR(ShiftRight)
#undef AK_WITH_SCALAR

// A2's logic instructions cover only 16-bit lanes, so these count bytes.
#define AK_LOGIC(name)                                                                              \
    __aicore__ inline void name(const Bytes& dst, const Bytes& a, const Bytes& b, uint32_t bytes) { \
        AscendC::name(As<uint16_t>(dst), As<uint16_t>(a), As<uint16_t>(b),                          \
                      static_cast<int32_t>((bytes + 1) / 2));                                       \
        AscendC::PipeBarrier<PIPE_V>();                                                             \
    }
AK_LOGIC(And)
AK_LOGIC(Or)
#undef AK_LOGIC

__aicore__ inline void Not(const Bytes& dst, const Bytes& a, uint32_t bytes) {
    AscendC::Not(As<uint16_t>(dst), As<uint16_t>(a), static_cast<int32_t>((bytes + 1) / 2));
    AscendC::PipeBarrier<PIPE_V>();
}

template <typename T>
__aicore__ inline void Abs(const Bytes& dst, const Bytes& a, uint32_t count) {
    AscendC::Abs(As<T>(dst), As<T>(a), static_cast<int32_t>(count));
    AscendC::PipeBarrier<PIPE_V>();
}

__aicore__ inline void Sqrt(const Bytes& dst, const Bytes& a, uint32_t count) {
    AscendC::Sqrt(As<float>(dst), As<float>(a), static_cast<int32_t>(count));
    AscendC::PipeBarrier<PIPE_V>();
}

template <typename T>
__aicore__ inline void Duplicate(const Bytes& dst, T value, uint32_t count) {
    AscendC::Duplicate(As<T>(dst), value, static_cast<int32_t>(count));
    AscendC::PipeBarrier<PIPE_V>();
}

// dst += a * factor. The 950 fuses it and A2 does not, so its last bit depends on the chip.
__aicore__ inline void Axpy(const Bytes& dst, const Bytes& a, float factor, uint32_t count) {
    AscendC::Axpy(As<float>(dst), As<float>(a), factor, static_cast<int32_t>(count));
    AscendC::PipeBarrier<PIPE_V>();
}

template <typename From, typename To>
__aicore__ inline void Cast(const Bytes& dst, const Bytes& a, AscendC::RoundMode mode, uint32_t count) {
    AscendC::Cast(As<To>(dst), As<From>(a), mode, count);
    AscendC::PipeBarrier<PIPE_V>();
}

template <typename T>
__aicore__ inline void Gather(const Bytes& dst, const Bytes& src, const Bytes& offsets, uint32_t base,
                              uint32_t count) {
    AscendC::Gather(As<T>(dst), As<T>(src), As<uint32_t>(offsets), base, count);
    AscendC::PipeBarrier<PIPE_V>();
}

// Keeps part `index` of each group of `parts` lanes (2 or 4). GatherMask takes whole repeats, which is why
// every buffer is rounded up to one.
template <typename T>
__aicore__ inline void Part(const Bytes& dst, const Bytes& src, uint32_t index, uint32_t parts,
                            uint32_t groups) {
    const uint8_t pattern = static_cast<uint8_t>(parts - 1 + index);
    const uint32_t total = CeilDiv<uint32_t>(groups * parts * sizeof(T), kRepeatBytes);
    uint64_t kept = 0;
    for (uint32_t done = 0; done < total; done += kMaxRepeats) {
        const uint16_t repeats = static_cast<uint16_t>(Least(total - done, kMaxRepeats));
        AscendC::GatherMask(As<T>(dst[done * kRepeatBytes / parts]), As<T>(src[done * kRepeatBytes]), pattern,
                            false, 0, {1, repeats, 8, 0}, kept);
    }
    // On A2 that left the mask all zero, and not every instruction sets its own.
    if constexpr (!kHasAllLaneTypes) AscendC::ResetMask();
    AscendC::PipeBarrier<PIPE_V>();
}

// first, first + 1, ... in 32-bit lanes. A2's CreateVecIndex writes from the scalar pipe, which would have
// to wait for the vector pipe. There, one block is set lane by lane and the rest comes by doubling.
__aicore__ inline void Iota(const Bytes& dst, uint32_t first, uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        AscendC::CreateVecIndex(As<int32_t>(dst), static_cast<int32_t>(first), count);
    } else {
        constexpr uint32_t kSeed = kBlockBytes / 4;
        for (uint32_t lane = 0; lane < kSeed; ++lane) {
            uint64_t mask[2] = {1ull << lane, 0};
            AscendC::Duplicate(As<uint32_t>(dst), first + lane, mask, 1, 1, 8);
            AscendC::PipeBarrier<PIPE_V>();
        }
        for (uint32_t done = kSeed; done < count; done *= 2) {
            Adds<int32_t>(dst[done * 4], dst, static_cast<int32_t>(done), Least(done, count - done));
        }
    }
}

// Sets the 32-bit lanes chosen by the four bits of `lanes` in every 16 bytes, for whole repeats.
__aicore__ inline void SetLanes(const Bytes& dst, uint32_t lanes, uint32_t value, uint32_t bytes) {
    uint64_t mask[2] = {0x1111111111111111ull * lanes, 0};
    const uint32_t repeats = CeilDiv(bytes, kRepeatBytes);
    for (uint32_t done = 0; done < repeats; done += kMaxRepeats) {
        AscendC::Duplicate(As<uint32_t>(dst[done * kRepeatBytes]), value, mask,
                           static_cast<uint8_t>(Least(kMaxRepeats, repeats - done)), 1, 8);
    }
    AscendC::PipeBarrier<PIPE_V>();
}

// Repeats a 16-byte pattern, which itself repeats every `period` bytes. A2's Duplicate takes at most four.
__aicore__ inline void Fill(const Bytes& dst, const uint32_t (&pattern)[4], uint32_t period, uint32_t bytes) {
    AscendC::Duplicate(As<uint32_t>(dst), pattern[0], static_cast<int32_t>(CeilDiv(bytes, 4u)));
    AscendC::PipeBarrier<PIPE_V>();
    if (period <= 4) return;
    const bool pairs = pattern[2] == pattern[0] && pattern[3] == pattern[1];
    for (uint32_t lane = 1; lane < (pairs ? 2 : 4); ++lane) {
        if (pattern[lane] != pattern[0]) SetLanes(dst, pairs ? 0b1010 : 1u << lane, pattern[lane], bytes);
    }
}

}  // namespace vec
}  // namespace ak
