// The names of the steps that a strided kernel can run on a tile. run_step.h runs them, and the planner's
// table in _tiling/steps.py says what each needs.
#pragma once

#include <stdint.h>

// clang-format off
// One Cast instruction each: X(name, from, to, rounding).
#define AK_CAST_STEPS(X)                          \
    X(I8ToHalf, int8_t, half, CAST_NONE)          \
    X(U8ToHalf, uint8_t, half, CAST_NONE)         \
    X(I16ToHalf, int16_t, half, CAST_RINT)        \
    X(I16ToFloat, int16_t, float, CAST_NONE)      \
    X(I32ToFloat, int32_t, float, CAST_RINT)      \
    X(I32ToI64, int32_t, int64_t, CAST_NONE)      \
    X(I64ToFloat, int64_t, float, CAST_RINT)      \
    X(I64ToI32, int64_t, int32_t, CAST_NONE)      \
    X(HalfToI8, half, int8_t, CAST_TRUNC)         \
    X(HalfToU8, half, uint8_t, CAST_TRUNC)        \
    X(HalfToI16, half, int16_t, CAST_TRUNC)       \
    X(HalfToI32, half, int32_t, CAST_TRUNC)       \
    X(HalfToFloat, half, float, CAST_NONE)        \
    X(Bf16ToI32, bfloat16_t, int32_t, CAST_TRUNC) \
    X(Bf16ToFloat, bfloat16_t, float, CAST_NONE)  \
    X(FloatToHalf, float, half, CAST_RINT)        \
    X(FloatToBf16, float, bfloat16_t, CAST_RINT)  \
    X(FloatToI32, float, int32_t, CAST_TRUNC)     \
    X(FloatToI64, float, int64_t, CAST_TRUNC)

#define AK_950_CAST_STEPS(X)                      \
    X(I8ToI16, int8_t, int16_t, CAST_NONE)        \
    X(I8ToI32, int8_t, int32_t, CAST_NONE)        \
    X(U8ToU16, uint8_t, uint16_t, CAST_NONE)      \
    X(U8ToU32, uint8_t, uint32_t, CAST_NONE)      \
    X(I16ToI32, int16_t, int32_t, CAST_NONE)      \
    X(U16ToU32, uint16_t, uint32_t, CAST_NONE)    \
    X(U16ToU8, uint16_t, uint8_t, CAST_NONE)      \
    X(U32ToU8, uint32_t, uint8_t, CAST_NONE)      \
    X(HalfToBf16, half, bfloat16_t, CAST_RINT)    \
    X(Bf16ToHalf, bfloat16_t, half, CAST_RINT)

#define AK_OTHER_STEPS(X)                                                                       \
    X(ClearHighHalf) X(ToHighHalf) X(DropSign) X(LowHalf) X(LowQuarter) X(ZeroExtend32)         \
    X(AbsHalf) X(AtMostOne) X(ScaleInteger)                                                     \
    X(CastToE4m3) X(CastToE5m2) X(CastFromE4m3) X(CastFromE5m2)                                 \
    X(AppendFill) X(Gather) X(Broadcast) X(Repeat) X(Spread) X(Transpose)                       \
    X(Body) X(RoundStochastically)

// Long or rare. Only entries with kHasWideSteps have their code.
#define AK_WIDE_STEPS(X)                                                                        \
    X(Negate) X(NegateReal) X(NegateImaginary) X(ZeroExtend64) X(OrDoubleHalves)                \
    X(ScaleInt64) X(E4m3ToFloat) X(FloatToE4m3) X(FloatToE5m2)                                  \
    X(DoubleToFloat) X(FloatToDouble) X(DoubleToI64) X(DoubleToU64)                             \
    X(I64ToDouble) X(U64ToDouble) X(U64ToFloat)

#define AK_STEPS(X) AK_CAST_STEPS(X) AK_950_CAST_STEPS(X) AK_OTHER_STEPS(X) AK_WIDE_STEPS(X)
// clang-format on

namespace ak {

enum class StepOp : uint8_t {
#define AK_ENUMERATOR(name, ...) k##name,
    AK_STEPS(AK_ENUMERATOR)
#undef AK_ENUMERATOR
};

}  // namespace ak
