// The numbers by which AdamW's vector instructions multiply and add. The scalar unit works them out for each
// tensor, in float: it has neither double nor pow.
#pragma once

#include "common/body.h"

namespace ak {

// The numbers of a call, as _ops/adamw.py packs them.
struct AdamWScalars {
    float lr;
    float one_minus_beta1;  // A float holds 0.001 far more closely than it holds 0.999.
    float one_minus_beta2;
    float eps;
    float weight_decay;
    float grad_scale;
    uint32_t seed[2];
};

// PyTorch counts steps in a float. Converting one that is out of range would be undefined.
__aicore__ inline int32_t WholeStep(float step) {
    return step >= 1.0f ? static_cast<int32_t>(Least(step, 2e9f)) : 0;
}

// 1 - beta^step, by squaring. It works on the complement throughout, because beta^step is close to 1 in the
// first steps, where subtracting it from 1 would cancel most of its digits.
struct BiasCorrection {
    float power;  // 1 - beta^(2^k), at the step's bit k.
    float value;

    __aicore__ inline void TakeBit() { value += power * (1.0f - value); }
    __aicore__ inline void Square() { power *= 2.0f - power; }
};

// See StochasticRounder::RoundFromBf16Inputs.
__aicore__ inline float WithoutNanPayload(float value) {
    return value == value ? value : FloatFromBits(0x7FC00000);
}

struct AdamWCoefficients {
    float beta1;
    float beta2;
    float grad_in_m;
    float grad_in_root_v;  // Applied before the square, which would overflow sooner.
    float eps;
    float step_size;  // Negative.
    float decay;
    // The 950's Sqrt takes a subnormal for 0. That loses a root of up to 1.1e-19, which a usual eps hides.
    bool has_tiny_eps;

    __aicore__ inline void Init(const AdamWScalars& scalars, int32_t step) {
        const float lr = WithoutNanPayload(scalars.lr), grad_scale = WithoutNanPayload(scalars.grad_scale);
        beta1 = 1.0f - scalars.one_minus_beta1;
        beta2 = 1.0f - scalars.one_minus_beta2;
        grad_in_m = scalars.one_minus_beta1 / grad_scale;
        grad_in_root_v = sqrt(scalars.one_minus_beta2) / grad_scale;
        BiasCorrection correction1 = {scalars.one_minus_beta1, 0.0f};
        BiasCorrection correction2 = {scalars.one_minus_beta2, 0.0f};
        for (; step != 0; step >>= 1) {
            if ((step & 1) != 0) {
                correction1.TakeBit();
                correction2.TakeBit();
            }
            correction1.Square();
            correction2.Square();
        }
        // The fraction's top and bottom are both multiplied by this, so v needs no correction of its own.
        const float root_correction2 = sqrt(correction2.value);
        eps = scalars.eps * root_correction2;
        // An estimate reads the step as 0, and should model the usual path.
        has_tiny_eps = eps < 1e-12f && correction2.value > 0.0f;
        // The 950's Div takes a subnormal for 0, so a gradient of 0 would give 0 / 0.
        if (scalars.eps > 0.0f && eps < 0x1p-126f) eps = 0x1p-126f;
        step_size = -lr * root_correction2 / correction1.value;
        decay = 1.0f - lr * scalars.weight_decay;
    }
};

}  // namespace ak
