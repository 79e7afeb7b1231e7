// var -= alpha * value. The key is var's dtype.
#pragma once

#include "common/dense_kernel.h"
#include "common/floats.h"
#include "common/strided_kernel.h"

namespace ak {

// Not Axpy: the 950 fuses it and A2 does not, so their results would differ.
struct ScaledDifference {
    __aicore__ static inline void Apply(const Bytes& dst, const Bytes& var, const Bytes& value, float alpha,
                                        const Bytes& work, uint32_t count) {
        if (alpha != 1.0f) vec::Muls<float>(work, value, alpha, count);
        vec::Sub<float>(dst, var, alpha != 1.0f ? work : value, count);
    }
};

// A2 has no lanes of one byte, so it subtracts the two bytes of each 16-bit lane apart.
// `temp` holds two tiles.
__aicore__ inline void SubtractBytes(const Bytes& dst, const Bytes& x, const Bytes& y, const Bytes& temp,
                                     uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        vec::Sub<int8_t>(dst, x, y, count);
    } else {
        const uint32_t pairs = CeilDiv(count, 2u);
        const Bytes high = temp, work = temp[RoundUp(count, kRepeatBytes)];
        vec::ShiftRight<uint16_t>(high, x, 8, pairs);
        vec::ShiftRight<uint16_t>(work, y, 8, pairs);
        vec::Sub<int16_t>(high, high, work, pairs);
        vec::ShiftLeft<uint16_t>(high, high, 8, pairs);
        vec::Sub<int16_t>(dst, x, y, pairs);
        ClearHighHalf(dst, dst, 2, pairs);
        vec::Or(dst, dst, high, count);
    }
}

// Integers wrap, so only their width matters.
__aicore__ inline void SubtractIntegers(const Bytes& dst, const Bytes& x, const Bytes& y, const Bytes& temp,
                                        uint32_t width, uint32_t count) {
    if (width == 1) return SubtractBytes(dst, x, y, temp, count);
    if (width == 2) return vec::Sub<int16_t>(dst, x, y, count);
    if (width == 4) return vec::Sub<int32_t>(dst, x, y, count);
    SubtractInt64(dst, x, y, temp, count);
}

template <typename Var, typename Value>
struct DenseFloatSub : FloatUpdate<ScaledDifference, Var, Value> {
    // A number has var's dtype, but stays a float until it is rounded stochastically.
    static constexpr bool kTakesNumber = kSame<Var, StochasticBf16> ? kSame<Value, float> : kSame<Var, Value>;

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        // Where the chip has 16-bit lanes for them, their one rounding gives the same bits.
        if constexpr (kSame<Var, Value> &&
                      (kSame<Var, half> || (kSame<Var, bfloat16_t> && kHasAllLaneTypes))) {
            if (Alpha(context) == 1.0f) return vec::Sub<Var>(outputs[0], inputs[0], inputs[1], count);
        }
        FloatUpdate<ScaledDifference, Var, Value>::Compute(outputs, inputs, context, count);
    }
};

template <uint32_t kWidth>
struct DenseIntegerSub : Body<Updates<2>> {
    static constexpr bool kTakesNumber = true;

    __aicore__ static inline uint32_t Width(uint32_t) { return kWidth; }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        SubtractIntegers(outputs[0], inputs[0], inputs[1], context.temp, kWidth, count);
    }
};

// Steps have brought both inputs to one dtype, whose key is the mode, and have scaled an integer value.
struct StridedSub : UpdateBody<2> {
    enum Key : uint32_t { kHalf = 101, kBf16 = 102, kFloat = 103 };

    __aicore__ static inline void Compute(const Bytes& dst, const Bytes* inputs, const Context& context,
                                          uint32_t width, uint32_t count) {
        const Bytes &var = inputs[0], &value = inputs[1];
        if (context.mode == kFloat) {
            return ScaledDifference::Apply(dst, var, value, Alpha(context), context.temp, count);
        }
        if (context.mode == kHalf) return vec::Sub<half>(dst, var, value, count);
        if constexpr (kHasAllLaneTypes) {
            if (context.mode == kBf16) return vec::Sub<bfloat16_t>(dst, var, value, count);
        }
        SubtractIntegers(dst, var, value, context.temp, width, count);
    }
};

}  // namespace ak

// clang-format off
#define AK_ASSIGN_SUB_ENTRIES(X)                                                        \
    AK_FLOAT_UPDATE_ENTRIES(X, assign_sub, DenseFloatSub)                               \
    AK_DENSE_ENTRY(X, assign_sub, i8, 4, (104, 107), DenseKernel, DenseIntegerSub<1>)   \
    AK_DENSE_ENTRY(X, assign_sub, i16, 4, (108), DenseKernel, DenseIntegerSub<2>)       \
    AK_DENSE_ENTRY(X, assign_sub, i32, 4, (105), DenseKernel, DenseIntegerSub<4>)       \
    AK_DENSE_ENTRY(X, assign_sub, i64, 4, (106), DenseKernel, DenseIntegerSub<8>)       \
    AK_STRIDED_ENTRIES(X, assign_sub, 4, Updates<2>, (101, 102, 103, 104, 105, 106, 107, 108), StridedSub)
// clang-format on
