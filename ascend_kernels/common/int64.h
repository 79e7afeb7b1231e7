// 64-bit integer arithmetic. The 950 has lanes for it; A2 works on word planes, at most nine of them.
#pragma once

#include "common/words.h"

namespace ak {

// On A2, `temp` holds two tiles of int64, and dst is neither source.
__aicore__ inline void SubtractInt64(const Bytes& dst, const Bytes& x, const Bytes& y, const Bytes& temp,
                                     uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        vec::Sub<int64_t>(dst, x, y, count);
    } else {
        const Words w(temp, 2 * count);
        const Bytes borrow = w.Plane(0), work = w.Plane(1);
        w.Sub(dst, x, y);
        // A low word borrows when the top bit of (~x & y) | ((~x | y) & difference) is set.
        w.Not(borrow, x);
        w.Or(work, borrow, y);
        w.And(work, work, dst);
        w.And(borrow, borrow, y);
        w.Or(borrow, borrow, work);
        // Extending that word's sign puts -1 in the high word that must pay.
        vec::Part<uint32_t>(work, borrow, 0, 2, count);
        vec::Cast<int32_t, int64_t>(borrow, work, AscendC::RoundMode::CAST_NONE, count);
        vec::SetLanes(borrow, 0b0101, 0, 8 * count);
        w.Add(dst, dst, borrow);
    }
}

__aicore__ inline void ScaleInt64(const Bytes& dst, const Bytes& src, const uint32_t (&factor)[2],
                                  const Bytes& temp, uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        const uint64_t bits = static_cast<uint64_t>(factor[1]) << 32 | factor[0];
        vec::Muls<int64_t>(dst, src, static_cast<int64_t>(bits), count);
    } else {
        const Words w(temp, count);
        const Bytes low = w.Plane(0), high = w.Plane(1), limb0 = w.Plane(2), limb1 = w.Plane(3),
                    middle = w.Plane(4), part = w.Plane(5);
        const int32_t factor0 = static_cast<int32_t>(factor[0] & 0xFFFF);
        const int32_t factor1 = static_cast<int32_t>(factor[0] >> 16);
        w.Split(low, high, src);
        w.Muls(high, high, static_cast<int32_t>(factor[0]));
        w.Muls(part, low, static_cast<int32_t>(factor[1]));
        w.Add(high, high, part);
        // The carry out of low * factor[0], from 16-bit limbs.
        w.Field(limb0, low, 0, 16);
        w.Right(limb1, low, 16);
        w.Muls(part, limb0, factor0);
        w.Right(part, part, 16);
        w.Muls(middle, limb1, factor0);
        w.Add(middle, middle, part);
        w.Field(part, middle, 0, 16);
        w.AddTimes(part, limb0, factor1);
        w.Right(part, part, 16);
        w.Right(middle, middle, 16);
        w.Add(high, high, part);
        w.Add(high, high, middle);
        w.AddTimes(high, limb1, factor1);
        w.Muls(low, low, static_cast<int32_t>(factor[0]));
        w.Join(dst);
    }
}

// The chips convert only signed values. Large ones are halved, keeping the lost bit for the rounding.
__aicore__ inline void Uint64ToFloat(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    const Bytes low = w.Plane(0), high = w.Plane(1), half_of = w.Plane(2), bit = w.Plane(3),
                large = w.Plane(6), joined = w.Plane(7);
    w.Split(low, high, src);
    w.Negative(large, high);
    w.Right(half_of, low, 1);
    w.Field(bit, low, 0, 1);
    w.Or(half_of, half_of, bit);
    w.Left(bit, high, 31);
    w.Or(half_of, half_of, bit);
    w.Take(low, large, half_of);
    w.Right(half_of, high, 1);
    w.Take(high, large, half_of);
    w.Join(joined);
    vec::Cast<int64_t, float>(dst, joined, AscendC::RoundMode::CAST_RINT, count);
    w.AddTimes(dst, large, -(1 << 23));
}

}  // namespace ak
