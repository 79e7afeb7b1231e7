// Dense bodies compute in float. These take a tile there and back.
#pragma once

#include "common/body.h"

namespace ak {

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

// Returns where the floats are: in `room`, unless `tile` holds floats already.
template <typename From>
__aicore__ inline Bytes ToFloat(const Bytes& room, const Bytes& tile, uint32_t count) {
    if constexpr (kSame<From, float>) {
        return tile;
    } else {
        vec::Cast<From, float>(room, tile, AscendC::RoundMode::CAST_NONE, count);
        return room;
    }
}

// Stands for bfloat16 as a result that is rounded stochastically.
struct StochasticBf16 {
    uint16_t bits;
};

// Stochastic rounding needs three planes of words at `temp`.
template <typename To>
__aicore__ inline void FromFloat(const Bytes& dst, const Bytes& src, const Context& context,
                                 const Bytes& temp, uint32_t count) {
    if constexpr (kSame<To, StochasticBf16>) {
        context.rounder.Round(dst, src, temp, count);
    } else {
        vec::Cast<float, To>(dst, src, AscendC::RoundMode::CAST_RINT, count);
    }
}

template <>
__aicore__ inline Bytes ToFloat<StochasticBf16>(const Bytes& room, const Bytes& tile, uint32_t count) {
    return ToFloat<bfloat16_t>(room, tile, count);
}

// The part that the dense and the strided body of a parameter update share.
template <uint32_t kOperands>
struct UpdateBody : Body<Updates<kOperands>> {
    static constexpr bool kMayRound = true;

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe,
                                                    GM_ADDR* addresses) {
        ReadUnlessNull<1>(pipe, addresses[0], context.scalars.alpha);
        ReadUnlessNull<2>(pipe, addresses[1], context.scalars.seed);
    }
};

__aicore__ inline float Alpha(const Context& context) { return FloatFromBits(context.scalars.alpha[0]); }

// The dense body of var = f(var, value, alpha), computed in float and rounded once. `Formula` has
//
//     void Apply(const Bytes& dst, const Bytes& var, const Bytes& value, float alpha, const Bytes& work,
//                uint32_t count)
//
// in which dst may be var, and work may be value.
template <typename Formula, typename Var, typename Value>
struct FloatUpdate : UpdateBody<2> {
    static constexpr bool kStochastic = kSame<Var, StochasticBf16>;

    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == 0 ? sizeof(Var) : sizeof(Value);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        constexpr bool kRounds = !kSame<Var, float>;
        const Bytes result = kRounds ? context.temp : outputs[0];
        const Bytes work = kRounds ? Words(context.temp, count).Plane(1) : context.temp;
        const Bytes var = ToFloat<Var>(result, inputs[0], count),
                    value = ToFloat<Value>(work, inputs[1], count);
        Formula::Apply(result, var, value, Alpha(context), work, count);
        if constexpr (kRounds) FromFloat<Var>(outputs[0], result, context, work, count);
    }
};

}  // namespace ak

// The dense entries of an update for every pair of float types. `Body` takes var's and value's.
// clang-format off
#define AK_UPDATE_ENTRIES_OF_VAR(X, kernel, var, Var, key, Body)                                           \
    AK_DENSE_AND_LIST_ENTRIES(X, kernel, var##_f16, 4, Updates<2>, (key), DenseKernel, Body<Var, half>)        \
    AK_DENSE_AND_LIST_ENTRIES(X, kernel, var##_bf16, 4, Updates<2>, (key), DenseKernel, Body<Var, bfloat16_t>) \
    AK_DENSE_AND_LIST_ENTRIES(X, kernel, var##_f32, 4, Updates<2>, (key), DenseKernel, Body<Var, float>)

#define AK_FLOAT_UPDATE_ENTRIES(X, kernel, Body)                       \
    AK_UPDATE_ENTRIES_OF_VAR(X, kernel, f16, half, 101, Body)         \
    AK_UPDATE_ENTRIES_OF_VAR(X, kernel, bf16, bfloat16_t, 102, Body)  \
    AK_UPDATE_ENTRIES_OF_VAR(X, kernel, f32, float, 103, Body)        \
    AK_UPDATE_ENTRIES_OF_VAR(X, kernel, bf16sr, ak::StochasticBf16, 102, Body)
// clang-format on
