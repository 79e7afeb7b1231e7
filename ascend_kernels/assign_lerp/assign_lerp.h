// var += weight * (value - var), in float. The key is var's dtype, and the weight travels as alpha.
#pragma once

#include "common/dense_kernel.h"
#include "common/floats.h"
#include "common/strided_kernel.h"

namespace ak {

// Three instructions, none fused, so that both chips give the same bits.
struct Lerp {
    __aicore__ static inline void Apply(const Bytes& dst, const Bytes& var, const Bytes& value, float weight,
                                        const Bytes& work, uint32_t count) {
        if (weight >= 0.5f || weight <= -0.5f) {
            // As in PyTorch, from the nearer end, so that a weight of 1 gives `value` itself.
            vec::Sub<float>(dst, value, var, count);
            vec::Muls<float>(dst, dst, 1.0f - weight, count);
            return vec::Sub<float>(dst, value, dst, count);
        }
        vec::Sub<float>(work, value, var, count);
        vec::Muls<float>(work, work, weight, count);
        vec::Add<float>(dst, var, work, count);
    }
};

template <typename Var, typename Value>
using DenseLerp = FloatUpdate<Lerp, Var, Value>;

// Steps have brought both inputs to float.
struct StridedLerp : UpdateBody<2> {
    __aicore__ static inline void Compute(const Bytes& dst, const Bytes* inputs, const Context& context,
                                          uint32_t, uint32_t count) {
        Lerp::Apply(dst, inputs[0], inputs[1], Alpha(context), context.temp, count);
    }
};

}  // namespace ak

// clang-format off
#define AK_ASSIGN_LERP_ENTRIES(X)                      \
    AK_FLOAT_UPDATE_ENTRIES(X, assign_lerp, DenseLerp) \
    AK_STRIDED_ENTRIES(X, assign_lerp, 4, Updates<2>, (101, 102, 103), StridedLerp)
// clang-format on
