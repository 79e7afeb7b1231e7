// Stochastic rounding from float to bfloat16: add 16 random bits below the last place, and truncate.
#pragma once

#include "common/high_halves.h"
#include "common/words.h"

namespace ak {

__aicore__ inline uint64_t JoinWords(const uint32_t (&words)[2]) {
    return static_cast<uint64_t>(words[1]) << 32 | words[0];
}

// SplitMix64's output function, which makes neighbouring inputs give unrelated outputs.
__aicore__ inline uint64_t Scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

// The bits are a hash of the seed, the member's place in its list and the element's position, so they do not
// depend on the tiling. A2 has no Xor, so the hash mixes by middle squares, as Widynski's "Squares" does:
//
//     y = position * kSpread + key0      h = y * (y >> 15) + key1      bits = (h * (h >> 15) + y) >> 16
class StochasticRounder {
public:
    static constexpr uint32_t kSpread = 0x9E3779B1;

    // `spread` holds kSpread times each element's position within a tile.
    __aicore__ inline void Init(const Bytes& spread) { spread_ = spread; }

    __aicore__ inline void MoveTo(const uint32_t (&seed)[2], uint32_t place, uint32_t position) {
        const uint64_t key = Scramble(JoinWords(seed) + (place + 1ull) * 0x9E3779B97F4A7C15);
        tile_key_ = static_cast<int32_t>(position * kSpread + static_cast<uint32_t>(key));
        second_key_ = static_cast<int32_t>(key >> 32);
    }

    // Puts each element's 16 random bits in the lower half of a word of `h`. `y` and `high` are scratch.
    __aicore__ inline void Draw(const Bytes& h, const Bytes& y, const Bytes& high, uint32_t count) const {
        const Words w(h, count);
        w.Adds(y, spread_, tile_key_);
        w.Right(h, y, 15);
        w.Mul(h, h, y);
        w.Adds(h, h, second_key_);
        w.Right(high, h, 15);
        w.Mul(h, h, high);
        w.Add(h, h, y);
        w.Right(h, h, 16);
    }

    // `temp` holds three planes of words.
    __aicore__ inline void Round(const Bytes& dst, const Bytes& src, const Bytes& temp,
                                 uint32_t count) const {
        const Words w(temp, count);
        const Bytes draw = w.Plane(1);
        Draw(draw, temp, w.Plane(2), count);
        w.Add(draw, draw, src);
        HighHalves(dst, draw, count);
        KeepNans(dst, src, temp, count);
    }

    __aicore__ static inline void RoundWith(const Bytes& dst, const Bytes& src, const Bytes& draw,
                                            const Bytes& work, uint32_t count) {
        vec::Add<int32_t>(work, draw, src, count);
        HighHalves(dst, work, count);
        KeepNans(dst, src, work, count);
    }

    // A shorter way, for a result whose inputs were all bfloat16. A NaN that came from an input has a lower
    // half of 0, so adding the draw carries nothing out of it. Nor does it for a NaN that arithmetic made,
    // unless that is Ascend's 0x7FFFFFFF, which Mins lowers to 0x7FC00000.
    __aicore__ static inline void RoundFromBf16Inputs(const Bytes& dst, const Bytes& src, const Bytes& draw,
                                                      const Bytes& work, uint32_t count) {
        vec::Mins<int32_t>(work, src, 0x7FC00000, count);
        vec::Add<int32_t>(work, work, draw, count);
        HighHalves(dst, work, count);
    }

private:
    // Adding the draw can turn a NaN into anything, so set every bit where `src` has one.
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
