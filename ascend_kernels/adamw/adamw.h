// One step of AdamW, in one pass. The key is the parameter's dtype. adamw_8bit/ has the same body.
//
//     m = beta1 * m + (1 - beta1) * g
//     v = beta2 * v + (1 - beta2) * g * g
//     p = (1 - lr * weight_decay) * p - lr * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps)
//
// In bfloat16 the vector pipe takes as long as memory. So whatever is the same for all of a tensor's
// elements is folded into a few coefficients, and the three roundings share one hash.
#pragma once

#include "adamw/moments.h"
#include "adamw/random_bits.h"
#include "common/dense_kernel.h"

namespace ak {

struct AdamWContext {
    AdamWScalars scalars;
    uint32_t mode;
    Bytes temp;
    AdamWRandomBits rounder;
    ScalarReader reader;
    bool overflowed;
    AdamWCoefficients coefficients;  // Of the current member.
};

// `Moments` loads and stores a tile's moments, as FloatMoments does.
template <typename Param, typename Grad, typename Moments>
struct AdamWBody : Body<typename Moments::Roles> {
    using Context = AdamWContext;
    using Moment = typename Moments::Stored;
    static constexpr uint32_t kGrad = Moments::Roles::kOutputs;
    enum DeviceScalar : uint32_t { kLr, kGradScale, kFoundInf, kDeviceScalars };
    static constexpr uint32_t kMaximize = 1;  // The mode.
    static constexpr bool kStochastic = kSame<Param, StochasticBf16> || Moments::kStochastic;
    static constexpr bool kHasMemberScalar = true;
    static constexpr bool kMayStream = kStochastic;

    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == kParam ? sizeof(Param) : operand == kGrad ? sizeof(Grad) : sizeof(Moment);
    }

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe,
                                                    GM_ADDR* addresses) {
        AdamWScalars& scalars = context.scalars;
        ScalarReader& reader = context.reader;
        reader.Init(pipe);
        float numbers[kDeviceScalars] = {scalars.lr, scalars.grad_scale, 0.0f};
        for (uint32_t i = 0; i < kDeviceScalars; ++i) {
            if (addresses[i] != nullptr) numbers[i] = reader.ReadFloat(addresses[i]);
        }
        scalars.lr = numbers[kLr];
        scalars.grad_scale = context.mode == kMaximize ? -numbers[kGradScale] : numbers[kGradScale];
        context.overflowed = numbers[kFoundInf] != 0.0f;
    }

    __aicore__ static inline bool Skips(const Context& context) { return context.overflowed; }

    __aicore__ static inline void StartMember(Context& context, GM_ADDR step_address) {
        const int32_t step = WholeStep(context.reader.ReadFloat(step_address));
        context.coefficients.Init(context.scalars, step);
        if constexpr (kStochastic) context.rounder.StartMember(context.scalars.seed, step);
    }

    // `context.temp` holds a plane of words, and one more for each of these: a result that is not float,
    // moments that are not, and random bits. Fewer planes make longer tiles, and so fewer instructions.
    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        constexpr bool kFloatMoments = kSame<Moment, float>;
        const AdamWCoefficients& c = context.coefficients;
        // A2 reads two sources in one cycle only from opposite banks. So planes are whole pairs of repeats,
        // and all but `work`, which is one of the sources nearly every time, start a repeat further on.
        const Words planes(context.temp[kRepeatBytes], RoundUp(count, 2 * kRepeatBytes / 4));
        const Bytes work = context.temp;
        const Bytes root = kFloatMoments ? work : planes.Plane(1);
        const Bytes m = kFloatMoments ? outputs[kExpAvg] : planes.Plane(2);
        const Bytes p = kSame<Param, float> ? outputs[kParam] : kFloatMoments ? planes.Plane(1) : m;
        const Bytes draw = kStochastic ? planes.Plane(kFloatMoments ? 2 : 3) : work;
        const Bytes v = kFloatMoments ? outputs[kExpAvgSq] : root;
        const AdamWTile tile = {outputs, inputs, work, draw, count, c.has_tiny_eps};
        const Moments moments(tile);

        const Bytes g = ToFloat<Grad>(m, inputs[kGrad], count);
        vec::Muls<float>(v, g, c.grad_in_root_v, count);
        vec::Mul<float>(v, v, v, count);
        vec::Axpy(v, moments.LoadSecond(), c.beta2, count);
        vec::Muls<float>(m, g, c.grad_in_m, count);
        vec::Axpy(m, moments.LoadFirst(), c.beta1, count);

        if constexpr (kStochastic) context.rounder.Draw(draw, v, work, count);
        moments.StoreSecond(v);
        if constexpr (Moments::kStochastic) AdamWRandomBits::NextDraw(draw, count);
        moments.StoreFirst(m);

        if (c.has_tiny_eps) {
            SqrtWithSubnormals(root, v, kFloatMoments ? p : work, count);
        } else {
            vec::Sqrt(root, v, count);
        }
        vec::Adds<float>(root, root, c.eps, count);
        vec::Div<float>(p, m, root, count);
        vec::Muls<float>(p, p, c.step_size, count);
        vec::Axpy(p, ToFloat<Param>(work, inputs[kParam], count), c.decay, count);
        StoreParam(p, tile);
    }

private:
    // sqrt(v) = sqrt(max(v, 1)) * sqrt(min(v, 1) * 2^24) / 2^12, in which only the roots round.
    __aicore__ static inline void SqrtWithSubnormals(const Bytes& root, const Bytes& v, const Bytes& work,
                                                     uint32_t count) {
        vec::Mins<float>(work, v, 1.0f, count);
        vec::Muls<float>(work, work, 0x1p24f, count);
        vec::Sqrt(work, work, count);
        vec::Maxs<float>(root, v, 1.0f, count);
        vec::Sqrt(root, root, count);
        vec::Mul<float>(root, root, work, count);
        vec::Muls<float>(root, root, 0x1p-12f, count);
    }

    __aicore__ static inline void StoreParam(const Bytes& p, const AdamWTile& tile) {
        const Bytes& dst = tile.outputs[kParam];
        if constexpr (kSame<Param, StochasticBf16> && Moments::kStochastic) {
            AdamWRandomBits::NextDraw(tile.draw, tile.count);
            StochasticRounder::RoundFromBf16Inputs(dst, p, tile.draw, tile.work, tile.count);
        } else if constexpr (kSame<Param, StochasticBf16>) {
            StochasticRounder::RoundWith(dst, p, tile.draw, tile.work, tile.count);
        } else if constexpr (!kSame<Param, float>) {
            vec::Cast<float, Param>(dst, p, AscendC::RoundMode::CAST_RINT, tile.count);
        }
    }
};

template <typename Param, typename Grad, typename Moment>
using DenseAdamW = AdamWBody<Param, Grad, FloatMoments<Moment>>;

}  // namespace ak

// A variant names the parameter's dtype, the gradient's and the moments'.
// clang-format off
#define AK_ADAMW(X, variant, key, ...) \
    AK_DENSE_AND_LIST_ENTRIES(X, adamw, variant, 8, AdamWRoles, (key), DenseKernel, DenseAdamW<__VA_ARGS__>)

#define AK_ADAMW_ENTRIES(X)                                                \
    AK_ADAMW(X, f16_f16_f16, 101, half, half, half)                        \
    AK_ADAMW(X, f16_f16_f32, 101, half, half, float)                       \
    AK_ADAMW(X, bf16_bf16_bf16, 102, bfloat16_t, bfloat16_t, bfloat16_t)   \
    AK_ADAMW(X, bf16_bf16_f32, 102, bfloat16_t, bfloat16_t, float)         \
    AK_ADAMW(X, bf16sr_bf16_f32, 102, ak::StochasticBf16, bfloat16_t, float) \
    AK_ADAMW(X, bf16sr_bf16_bf16sr, 102, ak::StochasticBf16, bfloat16_t, ak::StochasticBf16) \
    AK_ADAMW(X, f32_bf16_f32, 103, float, bfloat16_t, float)               \
    AK_ADAMW(X, f32_f32_f32, 103, float, float, float)
// clang-format on
