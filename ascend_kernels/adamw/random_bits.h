// AdamW's random bits: a hash of the seed, the step, the element's position and its new second moment.
//
//     y = position * kSpread + key0 + bits of v        bits = (((y * y >> 15) + key1) * y) >> 16
//
// The second moment keeps the bits fresh where all else repeats: in an optimiser that is made anew, past step
// 2^24, and between members and shards. Replicas have equal data, so they still agree. The parameter stays
// out of it. It would linger on each value whose bits happen to keep it there, and so move too slowly.
#pragma once

#include "common/rounding.h"

namespace ak {

class AdamWRandomBits {
public:
    // `spread` holds kSpread times each element's position within a tile.
    __aicore__ inline void Init(const Bytes& spread) { spread_ = spread; }

    __aicore__ inline void StartMember(const uint32_t (&seed)[2], int32_t step) {
        // Scrambled twice, so that no step's key is that of another step under the next seed.
        key_ = Scramble(JoinWords(seed) + Scramble(static_cast<uint64_t>(step)));
    }

    __aicore__ inline void MoveTo(const uint32_t (& /*seed*/)[2], uint32_t /*place*/, uint32_t position) {
        tile_key_ = static_cast<int32_t>(position * StochasticRounder::kSpread + static_cast<uint32_t>(key_));
    }

    // Puts each element's 16 random bits in the lower half of a word of `draw`. `work` keeps the whole
    // hash, of which they are the upper half.
    __aicore__ inline void Draw(const Bytes& draw, const Bytes& v, const Bytes& work, uint32_t count) const {
        const Words w(draw, count);
        const Bytes& y = draw;
        w.Adds(work, spread_, tile_key_);
        w.Add(y, work, v);
        w.Mul(work, y, y);
        w.Right(work, work, 15);
        w.Adds(work, work, static_cast<int32_t>(key_ >> 32));
        w.Mul(work, work, y);
        w.Right(draw, work, 16);
    }

    // Other bits for the same elements, in one instruction: draw * 29563, modulo 2^16. An odd factor keeps
    // them uniform. This one spreads the pairs of any two among three successive draws evenly over their
    // square, because its continued fraction over 2^16 has no term above 4, and nor has its square's.
    __aicore__ static inline void NextDraw(const Bytes& draw, uint32_t count) {
        vec::Muls<int16_t>(draw, draw, 29563, 2 * count);
    }

private:
    Bytes spread_;
    uint64_t key_;
    int32_t tile_key_;
};

}  // namespace ak
