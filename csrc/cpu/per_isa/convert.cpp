// The Cast instruction, with Huawei's meaning: conversions to integers saturate, and NaN gives 0.
#include "cpu/per_isa/lanes.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

template <typename To, typename From>
To Saturate(From value) {
    constexpr To kLow = std::numeric_limits<To>::min(), kHigh = std::numeric_limits<To>::max();
    if constexpr (std::is_integral_v<From> && sizeof(To) > sizeof(From)) {
        return static_cast<To>(std::is_signed_v<To> || value > 0 ? value : 0);
    } else if constexpr (std::is_integral_v<From>) {
        constexpr From kFloor = std::is_signed_v<From> ? static_cast<From>(kLow) : 0;
        constexpr From kCeiling = static_cast<From>(kHigh);
        return static_cast<To>(value <= kFloor ? kFloor : value > kCeiling ? kCeiling : value);
    } else {
        if constexpr (sizeof(To) < sizeof(float)) {
            // Both limits are exact as floats, so clamping comes first, and takes fewer instructions.
            const float number = value == value ? value : 0.0f, low = number > kLow ? number : kLow;
            return static_cast<To>(static_cast<int32_t>(low < kHigh ? low : kHigh));
        }
        const bool inside = value > static_cast<float>(kLow) && value < static_cast<float>(kHigh);
        const To outside = value > 0 ? kHigh : value < 0 ? kLow : To{0};
        const To converted = static_cast<To>(inside ? value : 0.0f);
        return inside ? converted : outside;
    }
}

float RoundToInteger(float value, Round round) {
    switch (round) {
        case Round::kFloor:
            return __builtin_floorf(value);
        case Round::kCeil:
            return __builtin_ceilf(value);
        case Round::kRound:
            return __builtin_roundf(value);
        case Round::kTrunc:
            return __builtin_truncf(value);
        default:
            return __builtin_rintf(value);
    }
}

// The bits of a float that is not rounded to the nearest even. A long double holds any int64 exactly.
template <typename To>
[[gnu::noinline]] auto RoundToFloat(long double exact, Round round) {
    using Bits =
        std::conditional_t<sizeof(To) == 4, uint32_t, std::conditional_t<sizeof(To) == 2, uint16_t, uint8_t>>;
    const auto value_of = [](Bits bits) -> long double {
        return Read<To>(reinterpret_cast<uint8_t*>(&bits), 0);
    };
    const auto nearest = BitCast<Bits>(Element<To>::Encode(static_cast<float>(exact)));
    if (exact != exact || value_of(nearest) == exact) return nearest;
    // The neighbours of `exact`: towards zero, and away from it.
    const Bits inner = nearest - (__builtin_fabsl(value_of(nearest)) > __builtin_fabsl(exact)),
               outer = inner + 1;
    switch (round) {
        case Round::kFloor:
            return exact < 0 ? outer : inner;
        case Round::kCeil:
            return exact < 0 ? inner : outer;
        case Round::kRound:
            return value_of(inner) + value_of(outer) == 2 * exact ? outer : nearest;
        case Round::kOdd:
            return inner % 2 == 1 ? inner : outer;
        default:
            return inner;
    }
}

template <typename To, typename From>
void Cast(Round round, uint8_t* dst, const uint8_t* src, int64_t n) {
    const bool nearest = round == Round::kNone || round == Round::kRint;
#ifdef __F16C__
    if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
        for (; n >= 8; n -= 8, src += 16, dst += 32) Put(dst, 0, _mm256_cvtph_ps(Get<__m128i>(src, 0)));
    } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
        for (; nearest && n >= 8; n -= 8, src += 32, dst += 16) {
            Put(dst, 0, _mm256_cvtps_ph(Get<__m256>(src, 0), _MM_FROUND_TO_NEAREST_INT));
        }
    } else if constexpr (std::is_same_v<From, uint8_t> && std::is_same_v<To, Half>) {
        // Bytes are rearranged as halves, so this pair and the next are common.
        for (; n >= 8; n -= 8, src += 8, dst += 16) {
            const __m256i words = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(Get<int64_t>(src, 0)));
            Put(dst, 0, _mm256_cvtps_ph(_mm256_cvtepi32_ps(words), _MM_FROUND_TO_NEAREST_INT));
        }
    } else if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, uint8_t>) {
        // NaN loses to the second operand of the maximum.
        const auto words = [&](int index) {
            const __m256 floats =
                _mm256_max_ps(_mm256_cvtph_ps(Get<__m128i>(src, index)), _mm256_setzero_ps());
            return _mm256_cvttps_epi32(_mm256_min_ps(floats, _mm256_set1_ps(255)));
        };
        for (; round == Round::kTrunc && n >= 16; n -= 16, src += 32, dst += 16) {
            const __m256i shorts = _mm256_packus_epi32(words(0), words(1));
            const __m128i bytes =
                _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
            Put(dst, 0, _mm_shuffle_epi32(bytes, 0b11'01'10'00));
        }
    } else if constexpr (std::is_same_v<From, Half> || std::is_same_v<To, Half>) {
        // Float holds each of these types exactly, and the processor converts between it and half.
        constexpr int64_t kChunk = 512;
        alignas(kLineBytes) uint8_t floats[kChunk * sizeof(float)];
        for (int64_t done = 0; done < n; done += kChunk) {
            const int64_t count = n - done < kChunk ? n - done : kChunk;
            Cast<float, From>(Round::kNone, floats, src + done * sizeof(From), count);
            Cast<To, float>(round, dst + done * sizeof(To), floats, count);
        }
        return;
    }
#endif
    const auto x = [=](int64_t i) { return Read<From>(src, i); };
    if constexpr (std::is_same_v<To, From>) {
        for (int64_t i = 0; i < n; ++i) Put(dst, i, RoundToInteger(x(i), round));
    } else if constexpr (!std::is_integral_v<To>) {
        if (nearest) return Stream<To>(dst, n, x, Operand<From>{src}, Operand<To>{dst});
        for (int64_t i = 0; i < n; ++i) Put(dst, i, RoundToFloat<To>(x(i), round));
    } else if constexpr (std::is_integral_v<From>) {
        return Generate<To>(dst, n, [=](auto i) { return Saturate<To>(x(i)); });
    } else {
        if (round == Round::kTrunc) return Generate<To>(dst, n, [=](auto i) { return Saturate<To>(x(i)); });
        if (round == Round::kFloor) {
            return Generate<To>(dst, n, [=](auto i) { return Saturate<To>(__builtin_floorf(x(i))); });
        }
        if (nearest) return Generate<To>(dst, n, [=](auto i) { return Saturate<To>(__builtin_rintf(x(i))); });
        for (int64_t i = 0; i < n; ++i) Put(dst, i, Saturate<To>(RoundToInteger(x(i), round)));
    }
}

constexpr int Pair(Type from, Type to) { return static_cast<int>(from) << 4 | static_cast<int>(to); }

using I8 = int8_t;
using U8 = uint8_t;
using I16 = int16_t;
using U16 = uint16_t;
using I32 = int32_t;
using U32 = uint32_t;
using I64 = int64_t;
using Float = float;

}  // namespace

void Convert(const Instruction& in, uint8_t* dst, const uint8_t* src) {
#define AK_PAIR(from, to)                  \
    case Pair(Type::k##from, Type::k##to): \
        return Cast<to, from>(static_cast<Round>(in.mode), dst, src, in.count);
    // clang-format off
    switch (Pair(in.src_type, in.dst_type)) {
        AK_PAIR(I8, Half) AK_PAIR(I8, I16) AK_PAIR(I8, I32)
        AK_PAIR(U8, Half) AK_PAIR(U8, U16) AK_PAIR(U8, U32)
        AK_PAIR(I16, Half) AK_PAIR(I16, Float) AK_PAIR(I16, I32) AK_PAIR(I16, U8) AK_PAIR(I16, U32)
        AK_PAIR(U16, U8) AK_PAIR(U16, U32)
        AK_PAIR(I32, Float) AK_PAIR(I32, I16) AK_PAIR(I32, I64) AK_PAIR(I32, U8) AK_PAIR(I32, U16)
        AK_PAIR(U32, U8) AK_PAIR(U32, I16) AK_PAIR(U32, U16)
        AK_PAIR(I64, Float) AK_PAIR(I64, I32)
        AK_PAIR(Half, Float) AK_PAIR(Half, Bf16) AK_PAIR(Half, I8) AK_PAIR(Half, U8) AK_PAIR(Half, I16)
        AK_PAIR(Half, I32)
        AK_PAIR(Bf16, Float) AK_PAIR(Bf16, Half) AK_PAIR(Bf16, I32)
        AK_PAIR(Float, Half) AK_PAIR(Float, Bf16) AK_PAIR(Float, I16) AK_PAIR(Float, I32) AK_PAIR(Float, I64)
        AK_PAIR(Float, Float)
        AK_PAIR(Float, E4m3) AK_PAIR(Float, E5m2) AK_PAIR(E4m3, Float) AK_PAIR(E5m2, Float)
        default: NotImplemented();
    }
    // clang-format on
#undef AK_PAIR
}

}  // namespace ak::cpu::AK_ISA
