// Runs the steps that Python chose for an operand. The choice costs the scalar unit one branch a step
// for each tile, and lets one kernel serve every dtype and layout.
#pragma once

#include "common/arrange.h"
#include "common/bits.h"
#include "common/control.h"
#include "common/float64.h"
#include "common/float8.h"
#include "common/int64.h"

namespace ak {

// What a core sets up once: the pipe, IEEE mode, and the buffers that no copy touches.
class Workspace {
public:
    __aicore__ inline Workspace(AscendC::TPipe& pipe_in, const Tiling& tiling_in)
        : pipe(pipe_in), tiling(tiling_in) {
        if (tiling.scratch_bytes != 0) {
            pipe.InitBuffer(scratch_buffer_, tiling.scratch_bytes);
            scratch = scratch_buffer_.Get<uint8_t>();
        }
        if (tiling.temp_bytes != 0) {
            pipe.InitBuffer(temp_buffer_, tiling.temp_bytes);
            temp = temp_buffer_.Get<uint8_t>();
        }
    }

    AscendC::TPipe& pipe;
    const Tiling& tiling;
    Bytes scratch;  // Results of steps, and offset tables.
    Bytes temp;     // Lives for one step.

private:
    ArithmeticMode mode_;
    AscendC::TBuf<AscendC::TPosition::VECCALC> scratch_buffer_;
    // Copy is documented only between different positions, and a splat copies from here.
    AscendC::TBuf<AscendC::TPosition::VECIN> temp_buffer_;
};

__aicore__ inline void ScaleInteger(const Workspace& space, const Bytes& dst, const Bytes& src,
                                    uint32_t width, uint32_t count) {
    const uint32_t low = space.tiling.scalars.alpha[0];
    if (width == 2) {
        vec::Muls<int16_t>(dst, src, static_cast<int16_t>(low), count);
    } else if (width == 4) {
        vec::Muls<int32_t>(dst, src, static_cast<int32_t>(low), count);
    } else {
        ScaleInt64(dst, src, space.tiling.scalars.alpha, space.temp, count);
    }
}

__aicore__ inline float FloatFromBits(uint32_t bits) {
    union {
        uint32_t bits;
        float value;
    } both = {bits};
    return both.value;
}

// `n` counts values. Steps on mask flags come in two widths: bytes on the 950, and halves on A2.
__aicore__ inline void RunStep(const Workspace& space, const Access& access, const Step& step,
                               const Bytes& dst, const Bytes& src, uint32_t n) {
    const Bytes& temp = space.temp;
    const uint32_t width = step.width;
    const StepOp op = static_cast<StepOp>(step.op);
    switch (op) {
#define AK_CAST(name, from, to, mode) \
    case StepOp::k##name:             \
        return vec::Cast<from, to>(dst, src, AscendC::RoundMode::mode, n);
        AK_CAST_STEPS(AK_CAST)
#undef AK_CAST
#define AK_CAST(name, from, to, mode)                                                               \
    case StepOp::k##name:                                                                           \
        if constexpr (kHasAllLaneTypes) vec::Cast<from, to>(dst, src, AscendC::RoundMode::mode, n); \
        return;
        AK_950_CAST_STEPS(AK_CAST)
#undef AK_CAST

        case StepOp::kInvert:
            return vec::Not(dst, src, n * width);
        case StepOp::kClearHighHalf:
            return ClearHighHalf(dst, src, width, n);
        case StepOp::kToHighHalf:
            return ShiftLeft(dst, src, width, 4 * width, n);
        case StepOp::kDropSign:
            return ShiftLeft(dst, src, width, 1, n);
        case StepOp::kLowHalf:
            return LowPart(dst, src, width, 2, n);
        case StepOp::kLowQuarter:
            return LowPart(dst, src, width, 4, n);
        case StepOp::kZeroExtend32:
            vec::Cast<int32_t, int64_t>(dst, src, AscendC::RoundMode::CAST_NONE, n);
            return vec::SetLanes(dst, 0b1010, 0, 8 * n);
        case StepOp::kZeroExtend64:
            Words(temp, n).Interleave(dst, src, temp, 4, 8, 4);
            return vec::SetLanes(dst, 0b1100, 0, 16 * n);

        case StepOp::kFold32:
            return Fold32(dst, src, temp, n);
        case StepOp::kFold64:
            return Fold64(dst, src, temp, n);
        case StepOp::kFoldDouble:
            return FoldDouble(dst, src, temp, n);
        case StepOp::kAbsHalf:
            return vec::Abs<half>(dst, src, n);
        case StepOp::kAtMostOne:
            if constexpr (kHasAllLaneTypes) {
                if (width == 1) return vec::Mins<uint8_t>(dst, src, 1, n);
            }
            return vec::Mins<half>(dst, src, static_cast<half>(1.0f), n);
        case StepOp::kDecrement:
            if constexpr (kHasAllLaneTypes) {
                if (width == 1) return vec::Adds<int8_t>(dst, src, -1, n);
            }
            return vec::Adds<half>(dst, src, static_cast<half>(-1.0f), n);

        case StepOp::kNegate:
        case StepOp::kNegateReal:
        case StepOp::kNegateImaginary:
            return FlipSigns(dst, src, op, width, temp, n);
        case StepOp::kScaleInteger:
            return ScaleInteger(space, dst, src, width, n);
        // Not Axpy: the 950 fuses it and A2 does not, so their results would differ.
        case StepOp::kScaleFloat:
            return vec::Muls<float>(dst, src, FloatFromBits(space.tiling.scalars.alpha[0]), n);

        case StepOp::kE4m3ToFloat:
            return E4m3ToFloat(dst, src, temp, n);
        // e4m3fn saturates at 448. e5m2 overflows to infinity, whose code is that of 65536.
        case StepOp::kFloatToE4m3:
            return FloatToFloat8(dst, src, {3, 7, 0x43E00000}, temp, n);
        case StepOp::kFloatToE5m2:
            return FloatToFloat8(dst, src, {2, 15, 0x47800000}, temp, n);
        case StepOp::kDoubleToFloat:
            return DoubleToFloat(dst, src, temp, n);
        case StepOp::kFloatToDouble:
            return FloatToDouble(dst, src, temp, n);
        case StepOp::kDoubleToI64:
        case StepOp::kDoubleToU64:
            return DoubleToInt64(dst, src, op == StepOp::kDoubleToI64, temp, n);
        case StepOp::kI64ToDouble:
        case StepOp::kU64ToDouble:
            return Int64ToDouble(dst, src, op == StepOp::kI64ToDouble, temp, n);
        case StepOp::kU64ToFloat:
            return Uint64ToFloat(dst, src, temp, n);

        case StepOp::kPlantFill:
            return vec::Fill(dst[access.fill_slot * width], space.tiling.scalars.constant, width);
        case StepOp::kGather:
            return GatherTile(dst, src, space.scratch[access.table], access, width, n);
        case StepOp::kSplat:
            if (width == 2)
                return SplatRows<uint16_t>(dst, src, temp, CeilDiv(n, access.period), 2 * access.period);
            return SplatRows<uint32_t>(dst, src, temp, CeilDiv(n, access.period), 4 * access.period);
        case StepOp::kRepeat:
            return RepeatRow(dst, src, access.loaded_count * width, access.period * width, n * width);
        case StepOp::kTranspose: {
            const uint32_t pitch = space.tiling.axes[1].pitch, rows = CeilDiv(n, pitch);
            if (width == 2)
                return TransposeTile<uint16_t>(dst, src, rows, access.period, pitch, access.pitch[0]);
            return TransposeTile<uint32_t>(dst, src, rows, access.period, pitch, access.pitch[0]);
        }
    }
}

// Done once, before the first tile.
__aicore__ inline void PrepareRoute(const Workspace& space, const Access& access) {
    for (uint32_t i = 0; i < access.route.count; ++i) {
        const Step& step = space.tiling.steps[access.route.first + i];
        if (static_cast<StepOp>(step.op) == StepOp::kGather) {
            BuildOffsets(space.tiling, access, step.width, space.scratch[access.table], space.temp);
        }
    }
}

// Returns where the result is: `src` itself if the route is empty.
__aicore__ inline Bytes RunRoute(const Workspace& space, const Access& access, Route route, Bytes src,
                                 const Bytes& output, uint32_t tile_count) {
    uint32_t count = access.loaded_count != 0 ? access.loaded_count : tile_count;
    for (uint32_t i = 0; i < route.count; ++i) {
        const Step& step = space.tiling.steps[route.first + i];
        const StepOp op = static_cast<StepOp>(step.op);
        if (op >= StepOp::kGather) count = tile_count;
        const Bytes dst = op == StepOp::kPlantFill  ? src
                          : step.dst == kIntoOutput ? output
                                                    : space.scratch[step.dst * kBlockBytes];
        RunStep(space, access, step, dst, src, count * step.lanes);
        src = dst;
    }
    return src;
}

}  // namespace ak
