// y = values[nibble] * the block's absmax, in float and rounded once. The key is y's dtype.
//
// Gather is the slow step, so nothing follows it: each block's 16 results are worked out first, and Gather
// picks among those. With nested scales, a block's absmax is itself an 8-bit code:
//
//     absmax = nested_code[code] * nested_absmax[block / 256] + nested_offset
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"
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

        // For each element of a chunk, kFirstResult + 16 * its block. They are made two to a word.
        const Bytes starts = context.temp[kStartsAt];
        const Words pairs(starts, Least(Chunk(context.blocks), context.blocks.capacity()) / 2);
        vec::Iota(starts, 0, Least(Chunk(context.blocks), context.blocks.capacity()) / 2);
        pairs.Right(starts, starts, context.blocks.shift() - 1);
        pairs.Muls(starts, starts, 16 * 0x10001);
        pairs.Adds(starts, starts, kFirstResult * 0x10001);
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
        const Blocks& blocks = context.blocks;
        const Bytes &y = outputs[0], &packed = inputs[0];
        const Bytes results = context.temp[kResultsAt];
        const Bytes offsets = results[RoundUp(blocks.In(count), 8) * kResultBytes];
        ScaleValues(results, inputs[1], offsets, context, blocks.In(count));

        // A byte times this has its high nibble at the top of the word's first half, and its low nibble at
        // the top of the second.
        const Bytes& nibbles = y;
        const uint32_t bytes = (count + 1) / 2, chunk = Chunk(blocks);
        BytesToWords(nibbles, packed, offsets, bytes);
        vec::Muls<int32_t>(nibbles, nibbles, (1 << 28) + (1 << 8), bytes);
        vec::ShiftRight<uint16_t>(nibbles, nibbles, 12, count);
        for (uint32_t done = 0; done < count; done += chunk) {
            const Bytes part = nibbles[2 * done];
            vec::Or(part, part, context.temp[kStartsAt], 2 * Least(chunk, count - done));
        }
        vec::Cast<half, int32_t>(offsets, nibbles, AscendC::RoundMode::CAST_TRUNC, count);
        for (uint32_t done = 0; done < count; done += chunk) {
            vec::Gather<Out>(y[done * sizeof(Out)], context.temp[kResultsAt - 1024 * sizeof(Out)],
                             offsets[4 * done], (done >> blocks.shift()) * kResultBytes,
                             Least(chunk, count - done));
        }
    }

private:
    static constexpr uint32_t kResultBytes = 16 * sizeof(Out);  // Of one block.
    // The half with the bits kFirstResult + i is (1024 + i) * sizeof(Out), for i up to 1023. So one Cast
    // turns indices into byte offsets, and one Gather serves a chunk of up to 64 blocks.
    static constexpr int32_t kFirstResult = sizeof(Out) == 2 ? 0x6800 : 0x6C00;
    static constexpr uint32_t kLongestChunk = 4096;

    // `context.temp` starts with the 16 values. The blocks' results are followed by a word for each element,
    // and 2 KB more.
    static constexpr uint32_t kNestedCodeAt = kRepeatBytes;
    static constexpr uint32_t kStartsAt = kNestedCodeAt + kCodeBytes;
    static constexpr uint32_t kResultsAt = kStartsAt + 2 * kLongestChunk;

    __aicore__ static inline uint32_t Chunk(const Blocks& blocks) {
        return Least(64 * blocks.size(), kLongestChunk);
    }

    // results[block][i] = values[i] * absmax[block]
    __aicore__ static inline void ScaleValues(const Bytes& results, Bytes absmax, const Bytes& work,
                                              const Context& context, uint32_t block_count) {
        const uint32_t eights = CeilDiv(block_count, 8u);
        const Bytes spread = work, wide = work[eights * kRepeatBytes];
        if constexpr (kNested) {
            Decode(wide, absmax, context.temp[kNestedCodeAt], spread, block_count);
            vec::Muls<float>(wide, wide, context.nested_absmax, block_count);
            vec::Adds<float>(wide, wide, context.nested_offset, block_count);
            absmax = wide;
        }
        SpreadScales(spread, absmax, block_count);
        const Bytes products = kSame<Out, float> ? results : wide;
        for (uint32_t half_at = 0; half_at < 2 * kBlockBytes; half_at += kBlockBytes) {
            vec::MulStrided<float>(products[half_at], spread, context.temp[half_at],
                                   {kFloatLanes, eights, {2, 16}, {1, 8}, {0, 0}});
        }
        if constexpr (!kSame<Out, float>) {
            vec::Cast<float, Out>(results, products, AscendC::RoundMode::CAST_RINT, 16 * block_count);
        }
    }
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
