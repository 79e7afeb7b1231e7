// AdamW with each moment in 8 bits. It decodes, updates and encodes in one pass. The key is the parameter's
// dtype. Both moments are rounded stochastically, since a step of v is a hundredth of a code, and the update
// uses them before they are rounded.
#pragma once

#include "adamw/adamw.h"
#include "adamw_8bit/rows.h"

namespace ak {

using AdamW8bitRoles = Roles<5, 4, true, 1, AdamWScalars>;

struct CodedMoments : MomentCodes {
    using Roles = AdamW8bitRoles;
    using Stored = uint8_t;
    static constexpr bool kStochastic = true;

    __aicore__ inline explicit CodedMoments(const AdamWTile& tile) : MomentCodes(tile) {}
};

template <typename Param, typename Grad>
struct DenseAdamW8bit : AdamWBody<Param, Grad, CodedMoments> {
    struct Context : AdamWContext {
        RowsOfBlocks blocks;
    };
    static constexpr bool kHasBlocks = true;

    __aicore__ static inline Extent ExtentOf(uint32_t operand) {
        return operand == kScales ? Extent::kBlock : Extent::kElement;
    }

    __aicore__ static inline void Prepare(Context&, AscendC::TPipe&, GM_ADDR*) {}

    __aicore__ static inline uint32_t StartTile(Context& context, GM_ADDR*, int64_t position,
                                                uint32_t count) {
        return context.blocks.StartTile(position, count);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t /*walked*/) {
        AdamWBody<Param, Grad, CodedMoments>::Compute(outputs, inputs, context, context.blocks.count());
    }
};

}  // namespace ak

// A variant names the parameter's dtype and the gradient's.
// clang-format off
#define AK_ADAMW_8BIT(X, variant, key, ...) \
    AK_DENSE_AND_LIST_ENTRIES(X, adamw_8bit, variant, 9, AdamW8bitRoles, (key), DenseKernel, DenseAdamW8bit<__VA_ARGS__>)

#define AK_ADAMW_8BIT_ENTRIES(X)                                       \
    AK_ADAMW_8BIT(X, f16_f16, 101, half, half)                         \
    AK_ADAMW_8BIT(X, bf16_bf16, 102, bfloat16_t, bfloat16_t)           \
    AK_ADAMW_8BIT(X, bf16sr_bf16, 102, ak::StochasticBf16, bfloat16_t) \
    AK_ADAMW_8BIT(X, f32_bf16, 103, float, bfloat16_t)                 \
    AK_ADAMW_8BIT(X, f32_f32, 103, float, float)
// clang-format on
