// codes = the index of the nearest entry of a sorted table, to x over its block's absmax. A tie takes the
// lower entry, and NaN the last. The key is x's dtype.
#pragma once

#include "block_casts/normalise.h"
#include "block_casts/tables.h"
#include "common/dense_kernel.h"

namespace ak {

// `context.temp` holds the midpoints between the table's entries, four planes of floats, and
// room for one more table.
template <typename In>
struct QuantizeBlockwise : BlockBody<Roles<3, 2, false, 1>> {
    enum Operand : uint32_t { kCodes, kAbsmax, kX, kCode };

    // A Gather costs as much as a dozen other instructions, so the search starts with plain comparisons.
    static constexpr int32_t kParts = 8, kPartBytes = kCodeBytes / kParts;
    struct Context : BlockContext<Scalars> {
        float part_ends[kParts - 1];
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
        Synchronise<AscendC::HardEvent::V_S>(pipe);
        for (int32_t part = 1; part < kParts; ++part) {
            context.part_ends[part - 1] = vec::As<float>(midpoints).GetValue(part * kPartBytes / 4 - 1);
        }
    }

    __aicore__ static inline void Compute(const Bytes* outputs, const Bytes* inputs, const Context& context,
                                          uint32_t count) {
        const Bytes temp = context.temp[kCodeBytes];
        Normalise<In>(outputs[kAbsmax], inputs[0], temp, context.blocks, count);
        Search(outputs[kCodes], context, Words(temp, context.blocks.Padded(count)), count);
    }

private:
    // Counts the midpoints below each value of the first plane. The count is kept as a byte offset in a
    // float, because A2 selects only floats.
    __aicore__ static inline void Search(const Bytes& codes, const Context& context, const Words& planes,
                                         uint32_t count) {
        const Bytes x = planes.Plane(0), found = planes.Plane(1), offsets = planes.Plane(2),
                    other = planes.Plane(3);
        const Bytes& stays = offsets;  // A bit for each element.
        const uint32_t whole_repeats = RoundUp(count, kFloatLanes);
        vec::Duplicate<float>(found, 0.0f, count);
        for (int32_t part = 1; part < kParts; ++part) {
            AscendC::CompareScalar(stays, vec::As<float>(x), context.part_ends[part - 1],
                                   AscendC::CMPMODE::LE, whole_repeats);
            AscendC::PipeBarrier<PIPE_V>();
            AscendC::Select(vec::As<float>(found), stays, vec::As<float>(found),
                            static_cast<float>(part * kPartBytes), AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE,
                            count);
            AscendC::PipeBarrier<PIPE_V>();
        }
        for (int32_t leap = kPartBytes / 2;; leap /= 2) {
            vec::Cast<float, int32_t>(offsets, found, AscendC::RoundMode::CAST_TRUNC, count);
            if (leap < 4) break;
            LookUp(other, context.temp, offsets, static_cast<uint32_t>(leap - 4), count);
            vec::Compare<float>(stays, x, other, AscendC::CMPMODE::LE, whole_repeats);
            vec::Adds<float>(other, found, static_cast<float>(leap), count);
            AscendC::Select(vec::As<float>(found), stays, vec::As<float>(found), vec::As<float>(other),
                            AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE, count);
            AscendC::PipeBarrier<PIPE_V>();
        }
        vec::ShiftRight<uint32_t>(offsets, offsets, 2, count);
        WordsToBytes(codes, offsets, other, count);
    }
};

}  // namespace ak

// clang-format off
#define AK_QUANTIZE_BLOCKWISE_ENTRIES(X)                                                               \
    AK_DENSE_ENTRY(X, quantize_blockwise, f16, 4, (101), DenseKernel, QuantizeBlockwise<half>)        \
    AK_DENSE_ENTRY(X, quantize_blockwise, bf16, 4, (102), DenseKernel, QuantizeBlockwise<bfloat16_t>) \
    AK_DENSE_ENTRY(X, quantize_blockwise, f32, 4, (103), DenseKernel, QuantizeBlockwise<float>)
// clang-format on
