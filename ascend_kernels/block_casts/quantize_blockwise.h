// codes = the index of the nearest entry of a sorted table, to x over its block's absmax. A tie takes the
// lower entry, and NaN the last. The key is x's dtype.
#pragma once

#include "block_casts/normalise.h"
#include "block_casts/search.h"
#include "block_casts/tables.h"
#include "common/dense_kernel.h"

namespace ak {

// `context.temp` holds the midpoints between the table's entries, four planes of floats, and
// room for one more table.
template <typename In>
struct QuantizeBlockwise : BlockBody<Roles<3, 2, false, 1>> {
    enum Operand : uint32_t { kCodes, kAbsmax, kX, kCode };

    struct Context : BlockContext<Scalars> {
        Search search;
    };

    __aicore__ static inline Extent ExtentOf(uint32_t operand) {
        return operand == kAbsmax ? Extent::kBlock : Extent::kElement;
    }
    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == kX ? sizeof(In) : operand == kCodes ? 1 : 4;
    }

    __aicore__ static inline void Prepare(Context& context, AscendC::TPipe& pipe, GM_ADDR* pointers) {
        // The table is loaded a second time from its second entry, since an operand must start on a block.
        const Bytes midpoints = context.temp, next = context.temp[kCodeBytes];
        LoadTable(midpoints, pipe, pointers[kCode], kCodeBytes - 4);
        LoadTable(next, pipe, pointers[kCode] + 4, kCodeBytes - 4);
        vec::Add<float>(midpoints, midpoints, next, 255);
        vec::Muls<float>(midpoints, midpoints, 0.5f, 255);
        context.search.Prepare(midpoints, pipe);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes temp = context.temp[kCodeBytes];
        Normalise<In>(outputs[kAbsmax], inputs[0], temp, context.blocks, count);
        context.search.Run(outputs[kCodes], context.temp, Words(temp, context.blocks.Padded(count)), count);
    }
};

}  // namespace ak

// clang-format off
#define AK_QUANTIZE_BLOCKWISE_ENTRIES(X)                                                               \
    AK_DENSE_ENTRY(X, quantize_blockwise, f16, 4, (101), DenseKernel, QuantizeBlockwise<half>)        \
    AK_DENSE_ENTRY(X, quantize_blockwise, bf16, 4, (102), DenseKernel, QuantizeBlockwise<bfloat16_t>) \
    AK_DENSE_ENTRY(X, quantize_blockwise, f32, 4, (103), DenseKernel, QuantizeBlockwise<float>)
// clang-format on
