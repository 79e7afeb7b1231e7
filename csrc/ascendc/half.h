// IEEE half and bfloat16 conversions, without branches so that loops over them vectorise.
#pragma once

#include <cstdint>
#include <cstring>

namespace ak::ascendc {

// Internal linkage: each instruction set's build must keep its own copy.
template <typename To, typename From>
static inline To BitCast(From value) {
    To result;
    std::memcpy(&result, &value, sizeof(To));
    return result;
}

// An instruction holds a float scalar in its low 32 bits.
static inline float AsFloat(uint64_t scalar) { return BitCast<float>(static_cast<uint32_t>(scalar)); }

static inline float HalfToFloat(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7FFFu;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224u << 23 : 112u << 23);
    const uint32_t tiny = BitCast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f);
    // A signalling NaN becomes quiet, as it does in the processors' own conversions.
    const uint32_t quiet = magnitude > 0x7C00 ? 1u << 22 : 0;
    return BitCast<float>((magnitude < 0x400 ? tiny : normal | quiet) | (bits & 0x8000u) << 16);
}

static inline uint16_t FloatToHalf(float value) {
    const uint32_t bits = BitCast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    // Adding 0.5 leaves the subnormal's rounded digits in the low bits.
    const uint32_t tiny = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5f) - 0x3F000000;
    const uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint32_t finite = magnitude < 113u << 23 ? tiny : normal < 0x7C00 ? normal : 0x7C00;
    return static_cast<uint16_t>((magnitude > 0x7F800000 ? 0x7E00 | (magnitude >> 13 & 0x3FF) : finite) |
                                 (bits >> 16 & 0x8000));
}

static inline float Bf16ToFloat(uint16_t bits) { return BitCast<float>(static_cast<uint32_t>(bits) << 16); }

static inline uint16_t FloatToBf16(float value) {
    // Given `?:`, GCC narrows the condition to 16 bits too, which takes a tenth longer with AVX2.
    const uint32_t nan_mask = -static_cast<uint32_t>(value != value);
    const uint32_t bits = (BitCast<uint32_t>(value) & ~nan_mask) | (0x7FC00000 & nan_mask);
    return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace ak::ascendc
