// fp64 conversions on word planes, eight at most. A2 has no fp64 lanes, and the 950's conversion flushes
// tiny results, so both chips use these. Shifts take one amount for all lanes; a shift that differs by
// lane is therefore done one bit of the amount at a time.
#pragma once

#include "common/words.h"

namespace ak {

constexpr int32_t kDoubleInfinityHigh = 0x7FF00000;
constexpr int32_t kBiasDifference = 1023 - 127;

__aicore__ inline void IsNumber(const Words& w, const Bytes& mask, const Bytes& low, const Bytes& high,
                                const Bytes& work) {
    w.NonZero(work, low);
    w.Field(mask, high, 0, 31);
    w.Or(mask, mask, work);
    w.Below(mask, mask, kDoubleInfinityHigh + 1);
}

__aicore__ inline void CopySign(const Words& w, const Bytes& dst, const Bytes& signed_word,
                                const Bytes& work) {
    w.Right(work, signed_word, 31);
    w.Left(work, work, 31);
    w.Or(dst, dst, work);
}

__aicore__ inline void NegateWhere(const Words& w, const Bytes& mask, const Bytes& low, const Bytes& high,
                                   const Bytes& work) {
    w.Muls(work, mask, 2);
    w.Adds(work, work, 1);
    w.Mul(low, low, work);
    w.Mul(high, high, work);
    w.NonZero(work, low);
    w.And(work, work, mask);
    w.Sub(high, high, work);
}

__aicore__ inline void DoubleToFloat(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    const Bytes low = w.Plane(0), high = w.Plane(1), exponent = w.Plane(2), amount = w.Plane(3),
                mask = w.Plane(4), a = w.Plane(5), b = w.Plane(6);
    w.Split(low, high, src);
    w.Field(exponent, high, 20, 11);
    w.Adds(exponent, exponent, -kBiasDifference - 1);

    // The significand's top 30 bits, the last of which remembers any that were dropped.
    w.Left(dst, high, 12);
    w.Right(dst, dst, 3);
    w.Adds(dst, dst, 1 << 29);
    w.Right(a, low, 23);
    w.Or(dst, dst, a);
    w.Field(a, low, 0, 23);
    w.Mins(a, a, 1);
    w.Or(dst, dst, a);

    // A subnormal result loses more.
    w.Muls(amount, exponent, -1);
    w.Maxs(amount, amount, 0);
    w.Mins(amount, amount, 31);
    for (uint32_t bit = 0; bit < 5; ++bit) {
        w.Right(a, dst, 1u << bit);
        w.Field(b, dst, 0, 1u << bit);
        w.Mins(b, b, 1);
        w.Or(a, a, b);
        w.HasBit(mask, amount, bit);
        w.Take(dst, mask, a);
    }

    w.Field(a, dst, 6, 1);
    w.Add(dst, dst, a);
    w.Adds(dst, dst, 0x1F);
    w.Right(dst, dst, 6);

    // Counted down from infinity, so that overflow is one Mins.
    w.Maxs(exponent, exponent, 0);
    w.Mins(exponent, exponent, 254);
    w.Adds(exponent, exponent, -255);
    w.AddTimes(dst, exponent, 1 << 23);
    w.Mins(dst, dst, 0);
    w.Adds(dst, dst, 255 << 23);

    IsNumber(w, mask, low, high, a);
    w.Adds(mask, mask, 1);
    w.AddTimes(dst, mask, 1 << 22);
    CopySign(w, dst, high, a);
}

__aicore__ inline void FloatToDouble(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    const Bytes low = w.Plane(0), high = w.Plane(1), magnitude = w.Plane(2), mask = w.Plane(3),
                a = w.Plane(4);
    w.Field(magnitude, src, 0, 31);
    // Converting a subnormal's bits as an integer normalises it, 2^149 times too large.
    w.Field(low, src, 0, 31);
    w.ToFloat(a, magnitude);
    w.Below(mask, magnitude, 1 << 23);
    w.Take(low, mask, a);
    w.Right(high, low, 3);
    w.Left(low, low, 29);
    w.AddTimes(high, mask, 149 << 20);
    // Infinity and NaN move twice as far as finite values.
    w.Below(mask, magnitude, 255 << 23);
    w.Adds(mask, mask, 2);
    w.AddTimes(high, mask, kBiasDifference << 20);
    w.Mins(a, magnitude, 1);
    w.Mul(high, high, a);
    CopySign(w, high, src, a);
    w.Join(dst);
}

__aicore__ inline void Int64ToDouble(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& temp,
                                     uint32_t count) {
    const Words w(temp, count);
    const Bytes low = w.Plane(0), high = w.Plane(1), sign = w.Plane(2), exponent = w.Plane(3),
                mask = w.Plane(4), a = w.Plane(5), b = w.Plane(6);
    w.Split(low, high, src);
    if (is_signed) {
        w.Negative(sign, high);
        NegateWhere(w, sign, low, high, a);
    }

    // Move the leading one to bit 63.
    w.NonZero(a, high);
    w.Adds(mask, a, -1);
    w.And(b, low, mask);
    w.Or(high, high, b);
    w.Mul(low, low, a);
    w.Muls(exponent, mask, 32);
    for (uint32_t by = 16; by > 0; by /= 2) {
        w.Right(mask, high, 32 - by);
        w.Below(mask, mask, 1);
        w.Left(a, high, by);
        w.Right(b, low, 32 - by);
        w.Or(a, a, b);
        w.Take(high, mask, a);
        w.Left(a, low, by);
        w.Take(low, mask, a);
        w.AddTimes(exponent, mask, static_cast<int32_t>(by));
    }
    w.Negative(mask, high);

    // Round 64 bits to 53, to nearest even.
    w.Field(a, low, 0, 11);
    w.Field(b, low, 11, 1);
    w.Add(a, a, b);
    w.Adds(a, a, 0x3FF);
    w.Right(a, a, 11);
    w.Right(low, low, 11);
    w.Left(b, high, 21);
    w.Or(low, low, b);
    w.Add(low, low, a);
    w.NonZero(b, low);
    w.Adds(b, b, -1);
    w.And(a, a, b);
    w.Right(high, high, 11);
    w.Add(high, high, a);

    // The leading one adds the last 1 to the exponent.
    w.Adds(exponent, exponent, 1023 + 62);
    w.AddTimes(high, exponent, 1 << 20);
    w.And(high, high, mask);
    if (is_signed) CopySign(w, high, sign, a);
    w.Join(dst);
}

// Truncates. NaN gives 0, and the rest is held within [-2^63, 2^63) or, unsigned, [-2^63, 2^64).
__aicore__ inline void DoubleToInt64(const Bytes& dst, const Bytes& src, bool is_signed, const Bytes& temp,
                                     uint32_t count) {
    const Words w(temp, count);
    const Bytes low = w.Plane(0), high = w.Plane(1), sign = w.Plane(2), amount = w.Plane(3),
                counts = w.Plane(4), mask = w.Plane(5), a = w.Plane(6), b = w.Plane(7);
    w.Split(low, high, src);
    w.Negative(sign, high);
    IsNumber(w, counts, low, high, a);
    w.Field(amount, high, 20, 11);
    w.Muls(amount, amount, -1);
    w.Adds(amount, amount, 1023 + 63);
    w.Below(mask, amount, 64);
    w.And(counts, counts, mask);

    // The significand, with its leading one at bit 63, moves right by `amount`.
    w.Field(high, high, 0, 20);
    w.Adds(high, high, 1 << 20);
    w.Left(high, high, 11);
    w.Right(a, low, 21);
    w.Or(high, high, a);
    w.Left(low, low, 11);
    w.HasBit(mask, amount, 5);
    w.And(a, high, mask);
    w.Sub(high, high, a);
    w.Take(low, mask, a);
    for (uint32_t bit = 0; bit < 5; ++bit) {
        w.HasBit(mask, amount, bit);
        w.Right(a, low, 1u << bit);
        w.Left(b, high, 32 - (1u << bit));
        w.Or(a, a, b);
        w.Take(low, mask, a);
        w.Right(a, high, 1u << bit);
        w.Take(high, mask, a);
    }
    NegateWhere(w, sign, low, high, a);

    if (is_signed) {
        w.Below(mask, amount, 1);
        w.Muls(b, sign, -1);
        w.Adds(b, b, 0x7FFFFFFF);
    } else {
        w.Add(mask, amount, sign);
        w.Negative(mask, mask);
        w.Muls(b, sign, 0x7FFFFFFF);
        w.Adds(b, b, -1);
    }
    w.Not(a, sign);
    w.Take(low, mask, a);
    w.Take(high, mask, b);
    w.And(low, low, counts);
    w.And(high, high, counts);
    w.Join(dst);
}

}  // namespace ak
