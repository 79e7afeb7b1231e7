// The first half of quantising: each block's largest magnitude, and its elements over that.
//
// The rounding is bitsandbytes'. A whole block is multiplied by the reciprocal. A tensor's last, partial
// block is divided, and its absmax is at least the least divisor.
#pragma once

#include "common/block_scales.h"
#include "common/floats.h"

namespace ak {

// `temp` holds three planes of floats and two repeats more. The result is in the first plane.
template <typename In>
__aicore__ inline void Normalise(const Bytes& absmax, const Bytes& input, const Bytes& temp,
                                 const Blocks& blocks, uint32_t count) {
    const Words planes(temp, blocks.Padded(count));
    const Bytes scaled = planes.Plane(0), work = planes.Plane(1);
    const Bytes x = ToFloat<In>(scaled, input, count);
    if (count < blocks.padded_size()) vec::Duplicate<float>(work, 0.0f, blocks.padded_size());
    vec::Abs<float>(work, x, count);
    BlockMaxima(absmax, work, planes.Plane(2), blocks, count);

    // The 950's Div flushes subnormals, which a divisor or its reciprocal may be. So the divisor first takes
    // a gain that brings it towards 1: 2^32 if it is under 2, and otherwise 2^-32.
    constexpr int32_t kLeastDivisor = 0x006CE3EE;  // 1e-38. As integers, NaN stays the larger.
    const uint32_t block_count = blocks.In(count);
    const Words each(planes.Plane(2), block_count);
    const Bytes divisor = each.Plane(0), gain = each.Plane(1), reciprocal = each.Plane(2);
    const bool is_partial = count < blocks.size();
    each.Field(divisor, absmax, 0, 31);  // A NaN may have either sign.
    each.Maxs(divisor, divisor, kLeastDivisor);
    if (is_partial) each.Adds(absmax, divisor, 0);
    each.Right(gain, divisor, 30);
    each.Muls(gain, gain, -(64 << 23));
    each.Adds(gain, gain, (127 + 32) << 23);
    vec::Mul<float>(divisor, divisor, gain, block_count);

    vec::Duplicate<float>(reciprocal, 1.0f, block_count);
    vec::Div<float>(reciprocal, reciprocal, divisor, block_count);
    vec::Mul<float>(reciprocal, reciprocal, gain, block_count);

    ScaleBlocks(scaled, x, is_partial ? gain : reciprocal, work, blocks, count);
    if (is_partial) {
        SpreadScales(work, divisor, 1);
        vec::DivStrided<float>(scaled, scaled, work,
                               {kFloatLanes, CeilDiv(count, kFloatLanes), {}, {}, {0, 0}});
    }
}

}  // namespace ak
