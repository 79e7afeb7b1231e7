// float8 conversions as the 950 does them in its non-saturating mode, without branches.
#pragma once

#include "ascendc/half.h"

namespace ak::cpu {

using namespace ascendc;

// The code of the nearest magnitude, ties to even, as if the exponent had no upper limit.
template <int kFractionBits, int kBias>
static inline uint32_t RoundToFloat8(uint32_t magnitude) {
    constexpr int kDropped = 23 - kFractionBits;
    // Adding a float whose last place is that of the subnormals leaves their digits in the low bits.
    constexpr uint32_t kMagic = (128 - kBias + kDropped) << 23;
    const uint32_t tiny = BitCast<uint32_t>(BitCast<float>(magnitude) + BitCast<float>(kMagic)) - kMagic;
    const uint32_t rounded = magnitude + (1 << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
    return magnitude < (128u - kBias) << 23 ? tiny : (rounded - ((127 - kBias) << 23)) >> kDropped;
}

// e4m3fn has no infinity, so whatever overflows becomes NaN.
static inline uint8_t FloatToE4m3(float value) {
    const uint32_t bits = BitCast<uint32_t>(value);
    const uint32_t code = RoundToFloat8<3, 7>(bits & 0x7FFFFFFF);
    return static_cast<uint8_t>((code < 0x7F ? code : 0x7F) | (bits >> 24 & 0x80));
}

static inline uint8_t FloatToE5m2(float value) {
    const uint32_t bits = BitCast<uint32_t>(value), magnitude = bits & 0x7FFFFFFF;
    const uint32_t code = RoundToFloat8<2, 15>(magnitude);
    const uint32_t ceiling = magnitude > 0x7F800000 ? 0x7F : 0x7C;
    return static_cast<uint8_t>((code < ceiling ? code : ceiling) | (bits >> 24 & 0x80));
}

static inline float E4m3ToFloat(uint8_t code) {
    const uint32_t magnitude = code & 0x7Fu;
    const uint32_t normal = (magnitude << 20) + (magnitude == 0x7F ? 240u << 23 : 120u << 23);
    const uint32_t tiny = BitCast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-9f);
    return BitCast<float>((magnitude < 8 ? tiny : normal) | (code & 0x80u) << 24);
}

// e5m2 is the high byte of a half.
static inline float E5m2ToFloat(uint8_t code) { return HalfToFloat(static_cast<uint16_t>(code << 8)); }

}  // namespace ak::cpu
