// Stochastic rounding from float to bfloat16: add 16 random bits below the last place, and truncate.
#pragma once

#include "common/words.h"

namespace ak {

// The bits are a hash of the seed, the member's place in its list and the element's position, so they do not
// depend on the tiling. A2 has no Xor, so the hash mixes by middle squares, as Widynski's "Squares" does:
//
//     y = position * kSpread + key0      h = y * (y >> 15) + key1      bits = (h * (h >> 15) + y) >> 16
class StochasticRounder {
public:
    static constexpr uint32_t kSpread = 0x9E3779B1;

    // `spread` holds kSpread times each element's position within a tile.
    __aicore__ inline void Init(const Bytes& spread) { spread_ = spread; }

    // SplitMix64 makes neighbouring seeds and places give unrelated keys.
    __aicore__ inline void MoveTo(const uint32_t (&seed)[2], uint32_t place, uint32_t position) {
        uint64_t key = (static_cast<uint64_t>(seed[1]) << 32 | seed[0]) + (place + 1ull) * 0x9E3779B97F4A7C15;
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
        key = (key ^ key >> 27) * 0x94D049BB133111EB;
        key ^= key >> 31;
        tile_key_ = static_cast<int32_t>(position * kSpread + static_cast<uint32_t>(key));
        second_key_ = static_cast<int32_t>(key >> 32);
    }

    // `temp` holds three planes of words.
    __aicore__ inline void Round(const Bytes& dst, const Bytes& src, const Bytes& temp,
                                 uint32_t count) const {
        const Words w(temp, count);
        const Bytes y = w.Plane(0), h = w.Plane(1), high = w.Plane(2);
        w.Adds(y, spread_, tile_key_);
        w.Right(h, y, 15);
        w.Mul(h, h, y);
        w.Adds(h, h, second_key_);
        w.Right(high, h, 15);
        w.Mul(h, h, high);
        w.Add(h, h, y);
        w.Right(h, h, 16);

        w.Add(h, h, src);
        vec::Part<uint16_t>(dst, h, 1, 2, count);
        KeepNans(dst, src, y, count);
    }

private:
    // That sum can turn a NaN into anything, so set every bit where `src` has one.
    __aicore__ static inline void KeepNans(const Bytes& dst, const Bytes& src, const Bytes& temp,
                                           uint32_t count) {
        if constexpr (kHasAllLaneTypes) {
            // Only a NaN is not at most infinity. CompareScalar works in whole repeats.
            AscendC::CompareScalar(temp, vec::As<float>(src), __builtin_inff(), AscendC::CMPMODE::LE,
                                   RoundUp(count, kRepeatBytes / 4));
            AscendC::PipeBarrier<PIPE_V>();
            AscendC::Select(vec::As<uint16_t>(dst), temp, vec::As<uint16_t>(dst), uint16_t{0xFFFF},
                            AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
            AscendC::PipeBarrier<PIPE_V>();
        } else {
            // A2's Select takes no integers. Without its sign, only a NaN's bits exceed 0x7F80.
            vec::Cast<float, bfloat16_t>(temp, src, AscendC::RoundMode::CAST_RINT, count);
            vec::ShiftLeft<uint16_t>(temp, temp, 1, count);
            vec::ShiftRight<uint16_t>(temp, temp, 1, count);
            vec::Adds<int16_t>(temp, temp, 0x7FFF - 0x7F80, count);
            vec::ShiftRight<int16_t>(temp, temp, 15, count);
            vec::Or(dst, dst, temp, 2 * count);
        }
    }

    Bytes spread_;
    int32_t tile_key_;
    int32_t second_key_;
};

}  // namespace ak
