// The host's loops, on plain memory, in the widest instruction set that it has.
#pragma once

#include "ascendc/core.h"
#include "cpu/rows.h"

// The parameters of a loop that stands for one vector instruction or several.
#define AK_LOOP_PARAMETERS                                                                  \
    const Instruction &instruction, uint8_t *dst, const uint8_t *src0, const uint8_t *src1, \
        const uint8_t *bits

// X(name, parameters...). Each is defined in per_isa/.
// clang-format off
#define AK_HOST_LOOPS(X)                                                                                     \
    /* One vector instruction. Throws std::invalid_argument for one that is not implemented. */              \
    X(Execute, const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1)       \
    /* Op::kSelect, which Execute does not take. Without src1 it uses the scalar. */                         \
    X(Select, AK_LOOP_PARAMETERS)                                                                            \
    /* The same with a flag of src_type, uint8 or uint16, for each bit. `mode` compares flags with 0. */     \
    X(SelectByFlags, AK_LOOP_PARAMETERS)                                                                     \
    X(SelectByOneFlag, AK_LOOP_PARAMETERS)                                                                   \
    /* dst = src0 - src1[0], in floats. */                                                                   \
    X(SubtractOneValue, AK_LOOP_PARAMETERS)                                                                  \
    /* dst = src0 - src1 * scalar, in floats and rounded twice. src1 has src_type: float or bfloat16. */     \
    X(SubtractScaled, AK_LOOP_PARAMETERS)                                                                    \
    /* to = a - b * factor, in floats and rounded twice, where the rows lie. `b` may be one value. */       \
    X(SubtractRows, const Planes& to, const Planes& a, const Planes& b, bool is_one_value, float factor)     \
    /* dst = src0 * scalar + src1 * earlier_scalar, in floats. src0 has src_type: float or bfloat16. */      \
    X(AddScaled, AK_LOOP_PARAMETERS)                                                                         \
    /* The same, with the second product squared. */                                                         \
    X(AddScaledSquare, AK_LOOP_PARAMETERS)                                                                   \
    /* dst = src0 / (sqrt(src1) + earlier_scalar), in floats. */                                             \
    X(DivideByRoot, AK_LOOP_PARAMETERS)                                                                      \
    /* The upper 16 bits of min(src0, earlier_scalar) + src1, in int32. */                                   \
    X(HighHalvesOfSum, AK_LOOP_PARAMETERS)                                                                   \
    /* ((y * y >> 15) + scalar) * y, where y = src0 + earlier_scalar + src1, in uint32. */                   \
    X(HashOfSum, AK_LOOP_PARAMETERS)                                                                         \
    /* AdamW's moments in 8 bits. `bits` has each block's scale, in 16 bits. src1 has random bits. */        \
    X(DecodeFirstMoments, AK_LOOP_PARAMETERS)                                                                \
    X(DecodeSecondMoments, AK_LOOP_PARAMETERS)                                                               \
    X(ChooseMomentScales, AK_LOOP_PARAMETERS)                                                                \
    X(EncodeFirstMoments, AK_LOOP_PARAMETERS)                                                                \
    X(EncodeSecondMoments, AK_LOOP_PARAMETERS)                                                               \
    /* The upper 16 bits of each 32. */                                                                      \
    X(KeepHighHalves, AK_LOOP_PARAMETERS)                                                                    \
    /* Casts from and to float, int64 or uint64. The type on the float64 side is kU64. */                    \
    X(FromFloat64, AK_LOOP_PARAMETERS)                                                                       \
    X(ToFloat64, AK_LOOP_PARAMETERS)                                                                         \
    /* dst = the word that lies src0 bytes into the table of 2^mode bytes at the address `scalar`. */        \
    X(LookUpWords, AK_LOOP_PARAMETERS)                                                                       \
    /* dst = how many of the table's 255 sorted floats are below src0, as a byte. NaN is above all. */       \
    X(Bisect, AK_LOOP_PARAMETERS)                                                                            \
    /* For `count` blocks of 2^mode codes in src0: the table's floats, times the block's float in src1. */   \
    X(ExpandByteBlocks, AK_LOOP_PARAMETERS)                                                                  \
    X(ExpandNibbleBlocks, AK_LOOP_PARAMETERS)                                                                \
    /* Op::kGather on lanes of 2 or 4 bytes. `offsets` serve where a shuffle does not apply. */              \
    X(GatherByShuffles, uint8_t* dst, const uint8_t* base, const Shuffle* shuffles, const uint8_t* offsets,  \
      uint32_t width, int64_t lanes)                                                                         \
    /* Repeats a value of 1, 2, 4 or 8 bytes. */                                                             \
    X(Fill, uint8_t* to, const uint8_t* value, uint32_t width, int64_t bytes)                                \
    /* With `streaming`, long rows may go round the cache. FinishStreaming shows them to other threads. */   \
    X(CopyRows, uint8_t* to, int64_t to_pitch, const Rows& from, bool streaming)
// clang-format on

namespace ak::cpu {

using namespace ascendc;

constexpr uint32_t kShuffleBytes = 16;

// So many bytes of a Gather's result, picked from two windows of that size.
struct Shuffle {
    uint8_t indices[kShuffleBytes];  // Into the windows, laid end to end.
    uint32_t first;                  // Bytes from the Gather's base.
    uint32_t second;
    bool applies;  // False if two windows are too few.
};

using Loop = void (*)(AK_LOOP_PARAMETERS);

#define AK_POINTER(name, ...) extern void (*const name)(__VA_ARGS__);
AK_HOST_LOOPS(AK_POINTER)
#undef AK_POINTER

// Between memory and a buffer that has a row every `pitch` bytes.
static inline void LoadPlanes(uint8_t* to, int64_t pitch, const Planes& from) {
    for (int64_t plane = 0; plane < from.count; ++plane, to += from.rows.count * pitch) {
        CopyRows(to, pitch, Plane(from, plane), false);
    }
}

static inline void StorePlanes(const Planes& to, uint8_t* from, int64_t pitch, bool streaming) {
    for (int64_t plane = 0; plane < to.count; ++plane, from += to.rows.count * pitch) {
        CopyRows(Plane(to, plane).first, to.rows.pitch, {from, pitch, to.rows.count, to.rows.bytes},
                 streaming);
    }
}

// Whether a loop over memory asks for the lines ahead of it. That was measured to help on Intel's servers,
// whose own prefetching stops at the end of each page, and to hurt on Zen 4. So it is off for all but Intel.
extern const bool prefetches;

void FinishStreaming();
const char* InstructionSet();

}  // namespace ak::cpu
