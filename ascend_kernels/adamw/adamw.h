// One step of AdamW, in one pass that reads four tensors and writes three. The key is the parameter's dtype.
//
//     m = beta1 * m + (1 - beta1) * g
//     v = beta2 * v + (1 - beta2) * g * g
//     p = (1 - lr * weight_decay) * p - lr * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps)
//
// In bfloat16 the vector pipe is the limit, not memory. So whatever is the same for all of a tensor's
// elements is folded into a few coefficients, and the three roundings share one hash.
#pragma once

#include "adamw/coefficients.h"
#include "adamw/random_bits.h"
#include "common/dense_kernel.h"
#include "common/floats.h"

namespace ak {

// The parameter and its two moments, then the gradient, then the count of steps.
using AdamWRoles = Roles<4, 3, true, 1, AdamWScalars>;

struct AdamWContext {
    AdamWScalars scalars;
    uint32_t mode;
    Bytes temp;
    AdamWRandomBits rounder;
    ScalarReader reader;
    bool overflowed;
    AdamWCoefficients coefficients;  // Of the current member.
};

template <typename Param, typename Grad, typename Moment>
struct DenseAdamW : Body<AdamWRoles> {
    using Context = AdamWContext;
    enum Operand : uint32_t { kParam, kExpAvg, kExpAvgSq, kGrad };
    enum DeviceScalar : uint32_t { kLr, kGradScale, kFoundInf, kDeviceScalars };
    static constexpr uint32_t kMaximize = 1;  // The mode.
    static constexpr bool kStochastic = kSame<Param, StochasticBf16>;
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

    // `context.temp` holds a plane of words, and one more for each of these: a parameter that is not float,
    // moments that are not, and random bits. Fewer planes make longer tiles, and so fewer instructions.
    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        constexpr bool kFloatMoments = kSame<Moment, float>;
        const AdamWCoefficients& c = context.coefficients;
        const Words planes(context.temp, count);
        const Bytes root = planes.Plane(0);
        const Bytes p = kSame<Param, float> ? outputs[kParam] : planes.Plane(1);
        const Bytes m = kFloatMoments ? outputs[kExpAvg] : p;
        const Bytes v = kFloatMoments ? outputs[kExpAvgSq] : root;
        const Bytes work = kFloatMoments ? root : planes.Plane(2);
        const Bytes draw = planes.Plane(!kStochastic ? 0 : kFloatMoments ? 2 : 3);

        const Bytes g = ToFloat<Grad>(p, inputs[kGrad], count);
        vec::Muls<float>(v, g, c.grad_in_root_v, count);
        vec::Mul<float>(v, v, v, count);
        vec::Axpy(v, ToFloat<Moment>(work, inputs[kExpAvgSq], count), c.beta2, count);
        if constexpr (kStochastic) context.rounder.Draw(draw, v, work, count);
        NarrowMoment(outputs[kExpAvgSq], v, draw, work, count);

        vec::Muls<float>(m, g, c.grad_in_m, count);
        vec::Axpy(m, ToFloat<Moment>(work, inputs[kExpAvg], count), c.beta1, count);
        NarrowMoment(outputs[kExpAvg], m, draw, work, count);

        if (c.has_tiny_eps) {
            SqrtWithSubnormals(root, v, kFloatMoments ? p : work, count);
        } else {
            vec::Sqrt(root, v, count);
        }
        vec::Adds<float>(root, root, c.eps, count);
        vec::Div<float>(p, m, root, count);
        vec::Muls<float>(p, p, c.step_size, count);
        vec::Axpy(p, ToFloat<Param>(work, inputs[kParam], count), c.decay, count);
        Narrow<Param>(outputs[kParam], p, draw, work, count);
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

    __aicore__ static inline void NarrowMoment(const Bytes& dst, const Bytes& src, const Bytes& draw,
                                               const Bytes& work, uint32_t count) {
        Narrow<Moment>(dst, src, draw, work, count);
        if constexpr (kSame<Moment, StochasticBf16>) AdamWRandomBits::NextDraw(draw, count);
    }

    template <typename To>
    __aicore__ static inline void Narrow(const Bytes& dst, const Bytes& src, const Bytes& draw,
                                         const Bytes& work, uint32_t count) {
        if constexpr (kSame<Moment, StochasticBf16>) {
            StochasticRounder::RoundFromBf16Inputs(dst, src, draw, work, count);
        } else if constexpr (kSame<To, StochasticBf16>) {
            StochasticRounder::RoundWith(dst, src, draw, work, count);
        } else if constexpr (!kSame<To, float>) {
            vec::Cast<float, To>(dst, src, AscendC::RoundMode::CAST_RINT, count);
        }
    }
};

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
