// Runs the steps that Python chose. The choice costs the scalar unit one branch a step for each tile, and
// lets one entry serve every dtype and layout.
#pragma once

#include "common/bits.h"
#include "common/body.h"
#include "common/broadcast.h"
#include "common/float64.h"
#include "common/float8.h"
#include "common/int64.h"
#include "common/rearrange.h"

namespace ak {

struct StepOperands {
    const Bytes& dst;
    const Bytes& src;
    uint32_t width;  // Bytes of one value of the result.
    uint32_t count;  // Values.
};

__aicore__ inline bool ConvertWide(StepOp op, const StepOperands& operands, const Context& context) {
    const Bytes &dst = operands.dst, &src = operands.src, &temp = context.temp;
    const uint32_t n = operands.count;
    switch (op) {
        case StepOp::kNegate:
        case StepOp::kNegateReal:
        case StepOp::kNegateImaginary:
            FlipSigns(dst, src, op, operands.width, temp, n);
            break;
        case StepOp::kZeroExtend64:
            Words(temp, n).Interleave(dst, src, temp, 4, 8, 4);
            vec::SetLanes(dst, 0b1100, 0, 16 * n);
            break;
        case StepOp::kOrDoubleHalves:
            OrDoubleHalves(dst, src, temp, n);
            break;
        case StepOp::kScaleInt64:
            ScaleInt64(dst, src, context.scalars.alpha, temp, n);
            break;
        case StepOp::kE4m3ToFloat:
            if constexpr (!kHasAllLaneTypes) E4m3ToFloat(dst, src, temp, n);
            break;
        case StepOp::kFloatToE4m3:
        case StepOp::kFloatToE5m2:
            if constexpr (!kHasAllLaneTypes) {
                // e4m3fn saturates at 448. e5m2 overflows to infinity, whose code is that of 65536.
                const bool e4m3 = op == StepOp::kFloatToE4m3;
                FloatToFloat8(dst, src,
                              e4m3 ? Float8Format{3, 7, 0x43E00000} : Float8Format{2, 15, 0x47800000}, temp,
                              n);
            }
            break;
        case StepOp::kDoubleToFloat:
            DoubleToFloat(dst, src, temp, n);
            break;
        case StepOp::kFloatToDouble:
            FloatToDouble(dst, src, temp, n);
            break;
        case StepOp::kDoubleToI64:
        case StepOp::kDoubleToU64:
            DoubleToInt64(dst, src, op == StepOp::kDoubleToI64, temp, n);
            break;
        case StepOp::kI64ToDouble:
        case StepOp::kU64ToDouble:
            Int64ToDouble(dst, src, op == StepOp::kI64ToDouble, temp, n);
            break;
        case StepOp::kU64ToFloat:
            Uint64ToFloat(dst, src, temp, n);
            break;
        default:
            return false;
    }
    return true;
}

// Runs a step that changes each value where it lies. Returns false for any other.
template <bool kHasWideSteps>
__aicore__ inline bool Convert(StepOp op, const StepOperands& operands, const Context& context) {
    const Bytes &dst = operands.dst, &src = operands.src, &temp = context.temp;
    const uint32_t width = operands.width, n = operands.count;
    switch (op) {
#define AK_CAST(name, from, to, mode)                               \
    case StepOp::k##name:                                           \
        vec::Cast<from, to>(dst, src, AscendC::RoundMode::mode, n); \
        break;
        AK_CAST_STEPS(AK_CAST)
#if defined(__NPU_ARCH__) && __NPU_ARCH__ == 3510
        AK_950_CAST_STEPS(AK_CAST)
#endif
#undef AK_CAST
        case StepOp::kCastToE4m3:
            CastToE4m3(dst, src, temp, n);
            break;
        case StepOp::kCastToE5m2:
            CastToE5m2(dst, src, n);
            break;
        case StepOp::kCastFromE4m3:
            CastFromE4m3(dst, src, n);
            break;
        case StepOp::kCastFromE5m2:
            CastFromE5m2(dst, src, n);
            break;

        case StepOp::kClearHighHalf:
            ClearHighHalf(dst, src, width, n);
            break;
        case StepOp::kToHighHalf:
        case StepOp::kDropSign:
            ShiftLeft(dst, src, width, op == StepOp::kDropSign ? 1 : 4 * width, n);
            break;
        case StepOp::kLowHalf:
        case StepOp::kLowQuarter:
            LowPart(dst, src, width, op == StepOp::kLowHalf ? 2 : 4, n);
            break;
        case StepOp::kZeroExtend32:
            vec::Cast<int32_t, int64_t>(dst, src, AscendC::RoundMode::CAST_NONE, n);
            vec::SetLanes(dst, 0b1010, 0, 8 * n);
            break;
        case StepOp::kAbsHalf:
            vec::Abs<half>(dst, src, n);
            break;
        case StepOp::kAtMostOne:
            AtMostOne(dst, src, width, n);
            break;
        case StepOp::kScaleInteger:
            ScaleInteger(dst, src, context.scalars.alpha[0], width, n);
            break;
        default:
            if constexpr (kHasWideSteps) return ConvertWide(op, operands, context);
            return false;
    }
    return true;
}

// Runs a step that takes an input from the layout it was loaded in to the output's.
__aicore__ inline void Rearrange(StepOp op, const StepOperands& operands, const Context& context,
                                 const Access& input, const Access& output, const Bytes& scratch) {
    const Bytes &dst = operands.dst, &src = operands.src;
    const uint32_t width = operands.width, n = operands.count;
    switch (op) {
        case StepOp::kAppendFill:
            return vec::Fill(dst[input.fill_slot * width], context.scalars.constant, 16, width);
        case StepOp::kGather:
            return GatherTile(dst, src, scratch[input.table * kBlockBytes], input, width, n);
        case StepOp::kBroadcast:
            return BroadcastRows(dst, src, context.temp, width, CeilDiv(n, input.period),
                                 input.period * width);
        case StepOp::kRepeat:
            return RepeatRow(dst, src, input.loaded_count * width, input.period * width, n * width);
        case StepOp::kSpread:
            return SpreadToBlocks(dst, src, width, CeilDiv(n, input.period),
                                  input.period * width / kBlockBytes);
        case StepOp::kTranspose:
            return TransposeTile(dst, src, width, CeilDiv(n, output.pitch[1]), input.period, output.pitch[1],
                                 input.pitch[0]);
        default:
            return;
    }
}

}  // namespace ak
