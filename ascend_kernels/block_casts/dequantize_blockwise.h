// y = code[codes] * the block's absmax, in float and rounded once. The key is y's dtype.
#pragma once

#include "block_casts/expand.h"
#include "block_casts/tables.h"
#include "common/dense_kernel.h"
#include "common/floats.h"

namespace ak {

// `context.temp` holds the code table, and then ExpandBytes' work.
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
        ExpandBytes<Out>(outputs[0], inputs[0], context.temp, inputs[1], context.temp[kCodeBytes],
                         context.blocks, count);
    }
};

}  // namespace ak

// clang-format off
#define AK_DEQUANTIZE_BLOCKWISE_ENTRIES(X)                                                                 \
    AK_DENSE_ENTRY(X, dequantize_blockwise, f16, 4, (101), DenseKernel, DequantizeBlockwise<half>)        \
    AK_DENSE_ENTRY(X, dequantize_blockwise, bf16, 4, (102), DenseKernel, DequantizeBlockwise<bfloat16_t>) \
    AK_DENSE_ENTRY(X, dequantize_blockwise, f32, 4, (103), DenseKernel, DequantizeBlockwise<float>)
// clang-format on
