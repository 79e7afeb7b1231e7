// y = x in another dtype. Each pair of the training floats has dense entries of its own. The other entries
// run steps, and the key names the scratch that those steps need.
#pragma once

#include "cast/dense_route.h"
#include "common/dense_kernel.h"
#include "common/dense_move.h"
#include "common/floats.h"
#include "common/strided_kernel.h"

namespace ak {

template <typename From, typename To>
struct DenseCast : Body<Writes<2>> {
    static constexpr bool kStochastic = kSame<To, StochasticBf16>;
    static constexpr bool kToFloat8 = kSame<To, E4m3> || kSame<To, E5m2>;

    __aicore__ static inline uint32_t Width(uint32_t operand) {
        if constexpr (kToFloat8) {
            return operand == 0 ? 1 : sizeof(From);
        } else {
            return operand == 0 ? sizeof(To) : sizeof(From);
        }
    }

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe, GM_ADDR* seed) {
        if constexpr (kStochastic) ReadUnlessNull<2>(pipe, *seed, context.scalars.seed);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* x, const Context& context,
                                          uint32_t count) {
        const Bytes& y = outputs[0];
        if constexpr (kSame<To, float>) {
            ToFloat<From>(y, x[0], count);
        } else if constexpr (kHasAllLaneTypes && sizeof(From) == 2 && !kToFloat8 && !kStochastic) {
            vec::Cast<From, To>(y, x[0], AscendC::RoundMode::CAST_RINT, count);
        } else {
            const Bytes wide = ToFloat<From>(context.temp, x[0], count);
            if constexpr (kSame<To, E4m3>) {
                CastToE4m3(y, wide, context.temp, count);
            } else if constexpr (kSame<To, E5m2>) {
                CastToE5m2(y, wide, count);
            } else {
                constexpr bool kKeepsWide = kStochastic && !kSame<From, float>;
                FromFloat<To>(y, wide, context,
                              kKeepsWide ? Words(context.temp, count).Plane(1) : context.temp, count);
            }
        }
    }
};

struct StridedCast : MoveBody {
    static constexpr bool kMayRound = true;

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe, GM_ADDR* seed) {
        ReadUnlessNull<2>(pipe, *seed, context.scalars.seed);
    }
};

}  // namespace ak

// The float8 entries are for the 950 alone.
// clang-format off
#define AK_CAST_KEYS (1, 2, 3, 5, 6, 8, 9)
#define AK_DENSE_CAST(X, variant, ...) \
    AK_DENSE_ENTRY(X, cast, variant, 3, AK_CAST_KEYS, DenseKernel, DenseCast<__VA_ARGS__>)
#define AK_DENSE_AND_LIST_CAST(X, variant, ...) \
    AK_DENSE_AND_LIST_ENTRIES(X, cast, variant, 3, Writes<2>, AK_CAST_KEYS, DenseKernel, DenseCast<__VA_ARGS__>)

#define AK_CAST_ENTRIES(X)                                                  \
    AK_DENSE_ENTRY(X, cast, copy, 3, (8), DenseMoveKernel, CopyBytes)       \
    AK_DENSE_AND_LIST_CAST(X, f16_bf16, half, bfloat16_t)                   \
    AK_DENSE_AND_LIST_CAST(X, f16_f32, half, float)                         \
    AK_DENSE_AND_LIST_CAST(X, bf16_f16, bfloat16_t, half)                   \
    AK_DENSE_AND_LIST_CAST(X, bf16_f32, bfloat16_t, float)                  \
    AK_DENSE_AND_LIST_CAST(X, f32_f16, float, half)                         \
    AK_DENSE_AND_LIST_CAST(X, f32_bf16, float, bfloat16_t)                  \
    AK_DENSE_AND_LIST_CAST(X, f16_bf16sr, half, ak::StochasticBf16)         \
    AK_DENSE_AND_LIST_CAST(X, f32_bf16sr, float, ak::StochasticBf16)        \
    AK_DENSE_CAST(X, f16_e4m3, half, ak::E4m3)                              \
    AK_DENSE_CAST(X, f16_e5m2, half, ak::E5m2)                              \
    AK_DENSE_CAST(X, bf16_e4m3, bfloat16_t, ak::E4m3)                       \
    AK_DENSE_CAST(X, bf16_e5m2, bfloat16_t, ak::E5m2)                       \
    AK_DENSE_CAST(X, f32_e4m3, float, ak::E4m3)                             \
    AK_DENSE_CAST(X, f32_e5m2, float, ak::E5m2)                             \
    X(cast_dense_route, cast, 3, RouteTiling, AK_CAST_KEYS, DenseRouteKernel, Body<ak::Writes<2>>) \
    AK_STRIDED_ENTRIES(X, cast, 3, Writes<2>, AK_CAST_KEYS, StridedCast)
// clang-format on
