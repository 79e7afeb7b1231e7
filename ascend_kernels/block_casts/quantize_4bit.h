// Each nibble is the code of the value nearest to x over its block's absmax. The key is x's dtype.
//
// Read as an unsigned integer, a float falls into one of a few intervals, each with one code. Its top 11 bits
// choose a bin, and no bin holds the ends of two intervals. So one Gather and one Add find the code exactly:
// the bin's entry makes the sum carry into bit 21 just when the float is past the end that lies in the bin.
//
//     bit   31    28      24    21 20            0
//           | step |  ...  | count | rest of sum |        code = step * count, modulo 16
//
// A carry adds 1 to the count, and so `step` to the code. That suits codes in any order.
#pragma once

#include "block_casts/normalise.h"
#include "block_casts/tables.h"
#include "common/dense_kernel.h"

namespace ak {

// In ascending order. _tiling/nibble_codes.py works them out.
struct CodeIntervals {
    static constexpr uint32_t kCount = 18;
    uint32_t last[kCount];           // The bits of its last float.
    uint8_t step_and_count[kCount];  // A nibble each.
};

// `context.temp` holds the bins' entries, and then what Normalise needs.
template <typename In>
struct Quantize4Bit : BlockBody<Roles<3, 2, false, 0, CodeIntervals>> {
    enum Operand : uint32_t { kPacked, kAbsmax, kX };

    __aicore__ static inline Extent ExtentOf(uint32_t operand) {
        return operand == kX ? Extent::kElement : operand == kPacked ? Extent::kNibble : Extent::kBlock;
    }
    __aicore__ static inline uint32_t Width(uint32_t operand) {
        return operand == kX ? sizeof(In) : operand == kPacked ? 1 : 4;
    }

    // An instruction must start on a block, but may end anywhere. So from the last interval down, each
    // adds what makes the bins up to its own right.
    __aicore__ static inline void Prepare(Context& context, AscendC::TPipe&, GM_ADDR*) {
        const Bytes& bins = context.temp;
        vec::Iota(bins, 0, kBins);
        vec::Muls<int32_t>(bins, bins, -(1 << kBinShift), kBins);  // Cancels the float's own top bits.
        uint32_t added = 0;
        for (uint32_t i = CodeIntervals::kCount; i-- > 0;) {
            const uint32_t last = context.scalars.last[i], fields = context.scalars.step_and_count[i];
            const uint32_t entry = fields >> 4 << 28 | (fields & 15) << kBinShift;
            const uint32_t bin = last >> kBinShift, to_carry = ~last & ((1u << kBinShift) - 1);
            vec::Adds<int32_t>(bins, bins, static_cast<int32_t>(entry + to_carry - added), bin + 1);
            if (bin != 0) vec::Adds<int32_t>(bins, bins, -static_cast<int32_t>(to_carry), bin);
            added = entry;
        }
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes temp = context.temp[4 * kBins];
        Normalise<In>(outputs[kAbsmax], inputs[0], temp, context.blocks, count);
        // Zeros fill the last word of the storage dtype.
        if (count < context.blocks.size())
            vec::Duplicate<int32_t>(outputs[kPacked], 0, CeilDiv(count, 32u) * 4);
        Encode(outputs[kPacked], context.temp, Words(temp, context.blocks.Padded(count)), count);
    }

private:
    static constexpr uint32_t kBinShift = 21, kBins = 1u << (32 - kBinShift);

    // The values are in the first plane.
    __aicore__ static inline void Encode(const Bytes& packed, const Bytes& bins, const Words& planes,
                                         uint32_t count) {
        const Bytes x = planes.Plane(0), a = planes.Plane(1), b = planes.Plane(2);
        if (count % 2 != 0) {
            // The last byte is filled with zero's code.
            vec::Adds<int32_t>(a, x, 0, count);
            vec::Duplicate<int32_t>(x, 0, count + 1);
            vec::Adds<int32_t>(x, a, 0, count++);
        }
        vec::ShiftRight<uint32_t>(a, x, kBinShift, count);
        vec::ShiftLeft<uint32_t>(a, a, 2, count);
        LookUp<kBins>(b, bins, a, 0, count);
        vec::Add<int32_t>(b, b, x, count);

        HighHalves(a, b, count);
        vec::ShiftRight<uint16_t>(b, a, 12, count);
        vec::ShiftRight<uint16_t>(a, a, kBinShift - 16, count);
        vec::Mul<int16_t>(a, a, b, count);
        vec::ShiftLeft<uint16_t>(a, a, 12, count);

        // A word now has two codes, at bits 12 and 28. This brings both into its top byte, the first on top.
        const Words pairs(a, count / 2);
        pairs.Right(a, a, 4);
        pairs.Muls(a, a, (1 << 20) + 1);
        pairs.Right(a, a, 24);
        WordsToBytes(packed, a, b, count / 2);
    }
};

}  // namespace ak

// clang-format off
#define AK_QUANTIZE_4BIT(X, variant, key, In) \
    AK_DENSE_ENTRY_WITH(X, quantize_4bit, variant, 3, CodeIntervals, (key), DenseKernel, Quantize4Bit<In>)

#define AK_QUANTIZE_4BIT_ENTRIES(X)            \
    AK_QUANTIZE_4BIT(X, f16, 101, half)        \
    AK_QUANTIZE_4BIT(X, bf16, 102, bfloat16_t) \
    AK_QUANTIZE_4BIT(X, f32, 103, float)
// clang-format on
