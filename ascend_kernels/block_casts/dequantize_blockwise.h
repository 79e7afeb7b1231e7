// y = code[codes] * the block's absmax, in float and rounded once. The key is y's dtype.
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"
#include "common/dense_kernel.h"
#include "common/floats.h"

namespace ak {

// `context.temp` holds the code table, a plane of words, and another unless the result is float.
template <typename Out>
struct DequantizeBlockwise : BlockBody<Roles<3, 1, false, 1>> {
    enum Operand : uint32_t { kY, kCodes, kAbsmax, kCode };
    static constexpr bool kMayStream = true;

    __aicore__ static inline Extent ExtentOf(uint32_t operand) {
        return operand == kAbsmax ? Extent::kBlock : Extent::kElement;
    }
    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == kY ? sizeof(Out) : operand == kCodes ? 1 : 4;
    }

    __aicore__ static inline void Prepare(Context& context, AscendC::TPipe& pipe, GM_ADDR* pointers) {
        LoadTable(context.temp, pipe, pointers[kCode], kCodeBytes);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes &y = outputs[0], &codes = inputs[0], &absmax = inputs[1];
        const Words planes(context.temp[kCodeBytes], context.blocks.Padded(count));
        const Bytes work = planes.Plane(0), values = kSame<Out, float> ? y : planes.Plane(1);
        Decode(values, codes, context.temp, work, count);
        ScaleBlocks(values, values, absmax, work, context.blocks, count);
        if constexpr (!kSame<Out, float>)
            vec::Cast<float, Out>(y, values, AscendC::RoundMode::CAST_RINT, count);
    }
};

}  // namespace ak

// clang-format off
#define AK_DEQUANTIZE_BLOCKWISE_ENTRIES(X)                                                                 \
    AK_DENSE_ENTRY(X, dequantize_blockwise, f16, 4, (101), DenseKernel, DequantizeBlockwise<half>)        \
    AK_DENSE_ENTRY(X, dequantize_blockwise, bf16, 4, (102), DenseKernel, DequantizeBlockwise<bfloat16_t>) \
    AK_DENSE_ENTRY(X, dequantize_blockwise, f32, 4, (103), DenseKernel, DequantizeBlockwise<float>)
// clang-format on
