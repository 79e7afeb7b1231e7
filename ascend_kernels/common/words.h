// Arithmetic on planes of 32-bit words, the widest integer lanes that A2 has. A 64-bit value is a low
// plane and a high plane. A mask is a plane of 0 or -1.
#pragma once

#include "common/vec.h"

namespace ak {

class Words {
public:
    __aicore__ inline Words(const Bytes& temp, uint32_t count)
        : temp_(temp), count_(count), plane_bytes_(RoundUp(4 * count, kRepeatBytes)) {}

    __aicore__ inline Bytes Plane(uint32_t index) const { return temp_[index * plane_bytes_]; }

    using In = const Bytes&;
    __aicore__ inline void Add(In d, In a, In b) const { vec::Add<int32_t>(d, a, b, count_); }
    __aicore__ inline void Sub(In d, In a, In b) const { vec::Sub<int32_t>(d, a, b, count_); }
    __aicore__ inline void Mul(In d, In a, In b) const { vec::Mul<int32_t>(d, a, b, count_); }
    __aicore__ inline void And(In d, In a, In b) const { vec::And(d, a, b, 4 * count_); }
    __aicore__ inline void Or(In d, In a, In b) const { vec::Or(d, a, b, 4 * count_); }
    __aicore__ inline void Not(In d, In a) const { vec::Not(d, a, 4 * count_); }
    __aicore__ inline void Adds(In d, In a, int32_t s) const { vec::Adds<int32_t>(d, a, s, count_); }
    __aicore__ inline void Muls(In d, In a, int32_t s) const { vec::Muls<int32_t>(d, a, s, count_); }
    __aicore__ inline void Mins(In d, In a, int32_t s) const { vec::Mins<int32_t>(d, a, s, count_); }
    __aicore__ inline void Maxs(In d, In a, int32_t s) const { vec::Maxs<int32_t>(d, a, s, count_); }
    // Unsigned, because a signed left shift keeps the sign bit.
    __aicore__ inline void Left(In d, In a, uint32_t by) const { vec::ShiftLeft<uint32_t>(d, a, by, count_); }
    __aicore__ inline void Right(In d, In a, uint32_t by) const {
        vec::ShiftRight<uint32_t>(d, a, by, count_);
    }
    __aicore__ inline void Negative(In mask, In a) const { vec::ShiftRight<int32_t>(mask, a, 31, count_); }
    __aicore__ inline void ToFloat(In d, In a) const {
        vec::Cast<int32_t, float>(d, a, AscendC::RoundMode::CAST_RINT, count_);
    }

    __aicore__ inline void Field(In d, In a, uint32_t lowest, uint32_t bits) const {
        Left(d, a, 32 - lowest - bits);
        Right(d, d, 32 - bits);
    }

    __aicore__ inline void Below(In mask, In a, int32_t limit) const {
        Adds(mask, a, -limit);
        Negative(mask, mask);
    }

    __aicore__ inline void HasBit(In mask, In a, uint32_t bit) const {
        Left(mask, a, 31 - bit);
        Negative(mask, mask);
    }

    // d = 1 where a is not 0. They must differ.
    __aicore__ inline void NonZero(In d, In a) const {
        Muls(d, a, -1);
        Or(d, d, a);
        Right(d, d, 31);
    }

    // d = a where the mask is set. Overwrites a.
    __aicore__ inline void Take(In d, In mask, In a) const {
        Sub(a, a, d);
        And(a, a, mask);
        Add(d, d, a);
    }

    // d += a * factor. Overwrites a.
    __aicore__ inline void AddTimes(In d, In a, int32_t factor) const {
        Muls(a, a, factor);
        Add(d, d, a);
    }

    __aicore__ inline void Split(In low, In high, In pairs) const {
        vec::Part<uint32_t>(low, pairs, 0, 2, count_);
        vec::Part<uint32_t>(high, pairs, 1, 2, count_);
    }

    // Makes 64-bit values of planes 0 and 1. Overwrites planes 2 to 5.
    __aicore__ inline void Join(In pairs) const { Interleave(pairs, temp_, Plane(2), 2, 4, plane_bytes_); }

    // Gives each of `count` groups `lanes` lanes (2 or 4): even lanes from `step` bytes a group into
    // `src`, odd ones from `odd` bytes further on. A2 has no instruction for it but Gather.
    // `work` holds 2 * `lanes` planes.
    __aicore__ inline void Interleave(In dst, In src, In work, uint32_t lanes, uint32_t step,
                                      uint32_t odd) const {
        const uint32_t total = lanes * count_;
        const uint32_t period = Least(total, 512u);
        const Words table(work, period);
        const Bytes offset = table.Plane(0), parity = table.Plane(1);
        vec::Iota(offset, 0, period);
        table.Field(parity, offset, 0, 1);
        table.Right(offset, offset, lanes / 2);
        table.Muls(offset, offset, static_cast<int32_t>(step));
        table.AddTimes(offset, parity, static_cast<int32_t>(odd));
        for (uint32_t done = 0; done < total; done += period) {
            vec::Gather<uint32_t>(dst[4 * done], src, offset, done / lanes * step,
                                  Least(period, total - done));
        }
    }

private:
    Bytes temp_;
    uint32_t count_;
    uint32_t plane_bytes_;
};

}  // namespace ak
