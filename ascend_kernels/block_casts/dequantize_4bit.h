// y = values[nibble] * the block's absmax, in float and rounded once. The key is y's dtype.
//
// With nested scales, a block's absmax is itself an 8-bit code:
//
//     absmax = nested_code[code] * nested_absmax[block / 256] + nested_offset
#pragma once

#include "block_casts/expand.h"
#include "block_casts/tables.h"
#include "common/dense_kernel.h"
#include "common/floats.h"

namespace ak {

struct NibbleValues {
    float values[16];
};

using Dequantize4BitRoles = Roles<3, 1, false, 2, NibbleValues>;

template <typename Out, bool kNested>
struct Dequantize4Bit : BlockBody<Dequantize4BitRoles> {
    enum Operand : uint32_t { kY, kPacked, kAbsmax, kNestedAbsmax, kNestedCode };
    static constexpr bool kMayStream = true;

    struct Context : BlockContext<NibbleValues> {
        ScalarReader reader;
        float nested_offset;
        float nested_absmax;  // Of the current tile.
    };

    __aicore__ static inline Extent ExtentOf(uint32_t operand) {
        return operand == kY ? Extent::kElement : operand == kPacked ? Extent::kNibble : Extent::kBlock;
    }
    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == kY ? sizeof(Out) : operand == kPacked || kNested ? 1 : 4;
    }

    __aicore__ static inline void ReadDeviceScalars(Context& context, AscendC::TPipe& pipe, GM_ADDR* offset) {
        if constexpr (kNested) {
            context.reader.Init(pipe);
            context.nested_offset = context.reader.ReadFloat(*offset);
        }
    }

    __aicore__ static inline void Prepare(Context& context, AscendC::TPipe& pipe, GM_ADDR* pointers) {
        if constexpr (kNested)
            LoadTable(context.temp[kNestedCodeAt], pipe, pointers[kNestedCode], kCodeBytes);
        for (uint32_t i = 0; i < 16; ++i) vec::As<float>(context.temp).SetValue(i, context.scalars.values[i]);
        Synchronise<AscendC::HardEvent::S_V>(pipe);
        Expander::Prepare(context.temp[kRoomAt], context.blocks);
    }

    __aicore__ static inline uint32_t StartTile(Context& context, GM_ADDR* pointers, int64_t position,
                                                uint32_t count) {
        if constexpr (kNested) {
            const uint32_t shift = context.blocks.shift() + 8;
            const int64_t group = position >> shift;
            context.nested_absmax = context.reader.ReadFloat(pointers[kNestedAbsmax] + 4 * group);
            count = static_cast<uint32_t>(Least<int64_t>(count, ((group + 1) << shift) - position));
        }
        return BlockBody::StartTile(context, pointers, position, count);
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes room = context.temp[kRoomAt];
        const Bytes absmax = kNested ? room[Expander::kLastingBytes] : inputs[1];
        if constexpr (kNested) {
            const uint32_t block_count = context.blocks.In(count);
            const Bytes work = absmax[RoundUp(4 * block_count, kBlockBytes)];
            Decode(absmax, inputs[1], context.temp[kNestedCodeAt], work, block_count);
            vec::Muls<float>(absmax, absmax, context.nested_absmax, block_count);
            vec::Adds<float>(absmax, absmax, context.nested_offset, block_count);
        }
        Expander::Expand(outputs[0], inputs[0], context.temp, absmax, room, context.blocks, count);
    }

private:
    using Expander = NibbleExpander<Out>;

    // `context.temp` holds the 16 values, the nested code table, and the expander's room.
    static constexpr uint32_t kNestedCodeAt = kRepeatBytes;
    static constexpr uint32_t kRoomAt = kNestedCodeAt + kCodeBytes;
};

}  // namespace ak

// clang-format off
#define AK_DEQUANTIZE_4BIT(X, variant, key, Out)                                                      \
    AK_DENSE_ENTRY_WITH(X, dequantize_4bit, variant, 6, NibbleValues, (key), DenseKernel,             \
                        Dequantize4Bit<Out, false>)                                                   \
    AK_DENSE_ENTRY_WITH(X, dequantize_4bit, variant##_nested, 6, NibbleValues, (key), DenseKernel,    \
                        Dequantize4Bit<Out, true>)

#define AK_DEQUANTIZE_4BIT_ENTRIES(X)            \
    AK_DEQUANTIZE_4BIT(X, f16, 101, half)        \
    AK_DEQUANTIZE_4BIT(X, bf16, 102, bfloat16_t) \
    AK_DEQUANTIZE_4BIT(X, f32, 103, float)
// clang-format on
