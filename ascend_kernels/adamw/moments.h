// Moments that are ordinary floats, of 16 or 32 bits.
#pragma once

#include "adamw/coefficients.h"
#include "adamw/tile.h"
#include "common/floats.h"

namespace ak {

struct AdamWRoles : Roles<4, 3, true, 1, AdamWScalars> {
    static constexpr bool kRoundsByPlace = false;
};

template <typename Moment>
class FloatMoments {
public:
    using Roles = AdamWRoles;
    using Stored = Moment;
    static constexpr bool kStochastic = kSame<Moment, StochasticBf16>;

    __aicore__ inline explicit FloatMoments(const AdamWTile& tile) : tile_(tile) {}

    // A load returns where the floats are, which may be `work`.
    __aicore__ inline Bytes LoadFirst() const { return Load(kExpAvg); }
    __aicore__ inline Bytes LoadSecond() const { return Load(kExpAvgSq); }

    __aicore__ inline void StoreFirst(const Bytes& m) const { Store(kExpAvg, m); }
    __aicore__ inline void StoreSecond(const Bytes& v) const { Store(kExpAvgSq, v); }

private:
    __aicore__ inline Bytes Load(uint32_t operand) const {
        return ToFloat<Moment>(tile_.work, tile_.inputs[operand], tile_.count);
    }

    // A float32 moment was computed in its output.
    __aicore__ inline void Store(uint32_t operand, const Bytes& src) const {
        const Bytes& dst = tile_.outputs[operand];
        if constexpr (kStochastic) {
            StochasticRounder::RoundFromBf16Inputs(dst, src, tile_.draw, tile_.work, tile_.count);
        } else if constexpr (!kSame<Moment, float>) {
            vec::Cast<float, Moment>(dst, src, AscendC::RoundMode::CAST_RINT, tile_.count);
        }
    }

    const AdamWTile& tile_;
};

}  // namespace ak
