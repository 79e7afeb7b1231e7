// Steps that narrow, widen or test values by their bits. The chips' own integer casts saturate, where
// PyTorch's keep the low bits.
#pragma once

#include "common/steps.h"
#include "common/words.h"

namespace ak {

__aicore__ inline void ShiftLeft(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t by,
                                 uint32_t count) {
    if (width == 2) {
        vec::ShiftLeft<uint16_t>(dst, src, static_cast<uint16_t>(by), count);
    } else {
        vec::ShiftLeft<uint32_t>(dst, src, by, count);
    }
}

__aicore__ inline void ClearHighHalf(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t count) {
    ShiftLeft(dst, src, width, 4 * width, count);
    if (width == 2) {
        vec::ShiftRight<uint16_t>(dst, dst, 8, count);
    } else {
        vec::ShiftRight<uint32_t>(dst, dst, 16, count);
    }
}

// The lowest `width` bytes of values that are `parts` times as wide.
__aicore__ inline void LowPart(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t parts,
                               uint32_t count) {
    if (width == 4) {
        vec::Part<uint32_t>(dst, src, 0, parts, count);
    } else if (width == 2) {
        vec::Part<uint16_t>(dst, src, 0, parts, count);
    } else if constexpr (kHasAllLaneTypes) {
        vec::Part<uint8_t>(dst, src, 0, parts, count);
    }
}

// To 32 bits, without the sign, so that -0.0 is zero.
__aicore__ inline void OrDoubleHalves(const Bytes& dst, const Bytes& src, const Bytes& temp, uint32_t count) {
    const Words w(temp, count);
    w.Split(dst, temp, src);
    w.Left(temp, temp, 1);
    w.Or(dst, dst, temp);
}

// Flags come in two widths: bytes on the 950, and halves on A2, which has no lanes of one byte.
__aicore__ inline void AtMostOne(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        if (width == 1) return vec::Mins<uint8_t>(dst, src, 1, count);
    }
    vec::Mins<half>(dst, src, static_cast<half>(1.0f), count);
}

__aicore__ inline void ScaleInteger(const Bytes& dst, const Bytes& src, uint32_t factor, uint32_t width,
                                    uint32_t count) {
    if (width == 2) return vec::Muls<int16_t>(dst, src, static_cast<int16_t>(factor), count);
    vec::Muls<int32_t>(dst, src, static_cast<int32_t>(factor), count);
}

// Flips the sign of every float, or of the real or imaginary ones. Adding to the top bit flips it.
__aicore__ inline void FlipSigns(const Bytes& dst, const Bytes& src, StepOp which, uint32_t width,
                                 const Bytes& temp, uint32_t count) {
    uint32_t signs[4] = {};
    const uint32_t stride = which == StepOp::kNegate ? width : 2 * width;
    for (uint32_t end = which == StepOp::kNegateImaginary ? 2 * width : width; end <= 16; end += stride) {
        signs[(end - 1) / 4] |= end % 4 == 0 ? 0x80000000u : 0x8000u;
    }
    vec::Fill(temp, signs, 16, count * width);
    vec::Add<int16_t>(dst, src, temp, count * width / 2);
}

}  // namespace ak
