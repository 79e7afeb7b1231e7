// Conversions between float and float8. The 950 has casts for them, and A2 computes them on words.
#pragma once

#include "common/words.h"

namespace ak {

#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
using E4m3 = fp8_e4m3fn_t;
using E5m2 = fp8_e5m2_t;
#else
struct E4m3;
struct E5m2;
#endif

// The 950's casts, to and from packed bytes. They need an ArithmeticMode.

// PyTorch saturates at 448, where the cast alone would give NaN. Mins and Maxs let NaN through.
// `temp` holds `count` floats, and may be `src`.
__aicore__ inline void CastToE4m3(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        constexpr float kLargest = 448.0f;
        vec::Mins<float>(temp, src, kLargest, count);
        vec::Maxs<float>(temp, temp, -kLargest, count);
        vec::Cast<float, E4m3>(dst, temp, AscendC::RoundMode::CAST_RINT, count);
    }
}

__aicore__ inline void CastToE5m2(const Bytes& dst, const Bytes& src, uint32_t count) {
    if constexpr (kHasAllLaneTypes) vec::Cast<float, E5m2>(dst, src, AscendC::RoundMode::CAST_RINT, count);
}

__aicore__ inline void CastFromE4m3(const Bytes& dst, const Bytes& src, uint32_t count) {
    if constexpr (kHasAllLaneTypes) vec::Cast<E4m3, float>(dst, src, AscendC::RoundMode::CAST_NONE, count);
}

__aicore__ inline void CastFromE5m2(const Bytes& dst, const Bytes& src, uint32_t count) {
    if constexpr (kHasAllLaneTypes) vec::Cast<E5m2, float>(dst, src, AscendC::RoundMode::CAST_NONE, count);
}

// The same on word planes, three at most. A code sits in the low byte of a word.

constexpr int32_t kFloatInfinity = 0x7F800000;

struct Float8Format {
    uint32_t fraction_bits;
    int32_t bias;
    int32_t ceiling;  // fp32 bits of the value that larger magnitudes become.
};

__aicore__ inline void FloatToFloat8(const Bytes& dst, const Bytes& src, Float8Format format,
                                     const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    const Bytes magnitude = w.Plane(0), exponent = w.Plane(1), magic = w.Plane(2);
    const int32_t lowest_normal = 128 - format.bias;
    w.Field(magnitude, src, 0, 31);
    w.Mins(dst, magnitude, format.ceiling);
    w.Right(exponent, dst, 23);
    w.Maxs(exponent, exponent, lowest_normal);
    // Adding a float whose last place is fp8's rounds to nearest even, and leaves the digits at the bottom.
    w.Adds(magic, exponent, static_cast<int32_t>(23 - format.fraction_bits));
    w.Left(magic, magic, 23);
    vec::Add<float>(dst, dst, magic, count);
    w.Sub(dst, dst, magic);
    w.Adds(exponent, exponent, -lowest_normal);
    w.AddTimes(dst, exponent, 1 << format.fraction_bits);
    // NaN becomes 0x7F.
    w.Below(magnitude, magnitude, kFloatInfinity + 1);
    w.Not(magnitude, magnitude);
    w.Right(magnitude, magnitude, 25);
    w.Or(dst, dst, magnitude);
    w.Right(magic, src, 31);
    w.AddTimes(dst, magic, 0x80);
}

__aicore__ inline void E4m3ToFloat(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    const Bytes magnitude = w.Plane(0), subnormal = w.Plane(1), mask = w.Plane(2);
    w.Field(magnitude, src, 0, 7);
    w.Left(dst, magnitude, 20);
    w.Adds(dst, dst, (127 - 7) << 23);
    w.ToFloat(subnormal, magnitude);
    vec::Muls<float>(subnormal, subnormal, 1.0f / 512.0f, count);
    w.Below(mask, magnitude, 8);
    w.Take(dst, mask, subnormal);
    // 0x7F is NaN, and there is no infinity.
    w.Adds(mask, magnitude, 1);
    w.Right(mask, mask, 7);
    w.Muls(mask, mask, kFloatInfinity);
    w.Or(dst, dst, mask);
    w.Right(mask, src, 7);
    w.Left(mask, mask, 31);
    w.Or(dst, dst, mask);
}

}  // namespace ak
