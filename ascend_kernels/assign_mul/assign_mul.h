// var *= factor, in float. The key is var's dtype, and the factor travels as alpha.
#pragma once

#include "common/dense_kernel.h"
#include "common/floats.h"
#include "common/strided_kernel.h"

namespace ak {

// Clipping bfloat16 gradients gives a bfloat16 factor, which is read as it is to save a cast's launch.
struct MulBody : UpdateBody<1> {
    static constexpr uint32_t kBf16Factor = 1;  // The mode.

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe,
                                                    GM_ADDR* addresses) {
        if (context.mode == kBf16Factor) {
            ScalarReader reader;
            reader.Init(pipe);
            context.scalars.alpha[0] = reader.ReadBf16(addresses[0]);
        } else {
            ReadUnlessNull<1>(pipe, addresses[0], context.scalars.alpha);
        }
        ReadUnlessNull<2>(pipe, addresses[1], context.scalars.seed);
    }
};

template <typename Var>
struct DenseMul : MulBody {
    static constexpr bool kStochastic = kSame<Var, StochasticBf16>;

    __aicore__ static inline uint32_t Width(uint32_t) { return sizeof(Var); }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        constexpr bool kRounds = !kSame<Var, float>;
        const Bytes product = kRounds ? context.temp : outputs[0];
        vec::Muls<float>(product, ToFloat<Var>(product, inputs[0], count), Alpha(context), count);
        if constexpr (kRounds) {
            const Bytes work = kStochastic ? Words(context.temp, count).Plane(1) : context.temp;
            FromFloat<Var>(outputs[0], product, context, work, count);
        }
    }
};

// Steps have brought var to float.
struct StridedMul : MulBody {
    __aicore__ static inline void Compute(const Bytes& dst, const Bytes* inputs, const Context& context,
                                          uint32_t, uint32_t count) {
        vec::Muls<float>(dst, inputs[0], Alpha(context), count);
    }
};

}  // namespace ak

// clang-format off
#define AK_DENSE_MUL(X, variant, key, Var) \
    AK_DENSE_AND_LIST_ENTRIES(X, assign_mul, variant, 3, Updates<1>, (key), DenseKernel, DenseMul<Var>)

#define AK_ASSIGN_MUL_ENTRIES(X)                     \
    AK_DENSE_MUL(X, f16, 101, half)                  \
    AK_DENSE_MUL(X, bf16, 102, bfloat16_t)           \
    AK_DENSE_MUL(X, bf16sr, 102, ak::StochasticBf16) \
    AK_DENSE_MUL(X, f32, 103, float)                 \
    AK_STRIDED_ENTRIES(X, assign_mul, 3, Updates<1>, (101, 102, 103), StridedMul)
// clang-format on
