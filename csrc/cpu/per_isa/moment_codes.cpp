// The loops behind overrides/adamw_8bit/codes.h. They give the bits of the chips' form, which explains them.
#include "adamw_8bit/format.h"
#include "cpu/per_isa/lanes.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

// A code, shifted left, is a half. The second moment takes its block's scale twice.
template <int kShift, bool kSquared>
void Decode(uint8_t* dst, int64_t count, const uint8_t* codes, const uint8_t* scales) {
    for (int64_t first = 0; first < count; first += kMomentBlock) {
        const float scale = BitCast<float>(uint32_t{Get<uint16_t>(scales, first / kMomentBlock)} << 23);
        const float factor = kSquared ? scale * scale : scale;
#ifdef __F16C__
        if (first + kMomentBlock <= count) {
            for (const int64_t at : {first, first + 8}) {
                const __m128i lanes = _mm_cvtepu8_epi16(_mm_cvtsi64_si128(Get<int64_t>(codes + at, 0)));
                Put(dst + 4 * at, 0, _mm256_cvtph_ps(_mm_slli_epi16(lanes, kShift)) * factor);
            }
            continue;
        }
#endif
        Generate<float>(dst + 4 * first, Smaller<int64_t>(count - first, kMomentBlock),
                        [=](auto i) { return HalfToFloat(codes[first + i] << kShift) * factor; });
    }
}

// `code` gets an index, and `step` times the sum of `base` and the block's level. Those are spread out a
// chunk at a time, because compilers vectorise a loop over just one block badly.
template <typename Function>
void Encode(uint8_t* dst, int64_t count, const uint8_t* scales, int step, int base, Function code) {
    constexpr int64_t kChunk = 256;
    alignas(64) int16_t offsets[kChunk];
    for (int64_t first = 0; first < count; first += kChunk) {
        const int64_t length = Smaller(count - first, kChunk);
        for (int64_t at = 0; at < length; at += kMomentBlock) {
            const int level = Get<uint16_t>(scales, (first + at) / kMomentBlock) - kLeastScale;
            for (uint32_t lane = 0; lane < kMomentBlock; ++lane) offsets[at + lane] = step * (base + level);
        }
        Generate<uint8_t>(dst + first, length, [&](auto i) { return code(first + i, offsets[i]); });
    }
}

uint32_t RoundedSecond(const uint8_t* v, const uint8_t* hashes, int64_t i) {
    return Get<uint32_t>(v, i) + (Get<uint32_t>(hashes, i) >> 12);
}

}  // namespace

void DecodeFirstMoments(const Instruction& in, uint8_t* dst, const uint8_t* codes, const uint8_t*,
                        const uint8_t* scales) {
    Decode<8, false>(dst, in.count, codes, scales);
}

void DecodeSecondMoments(const Instruction& in, uint8_t* dst, const uint8_t* codes, const uint8_t*,
                         const uint8_t* scales) {
    Decode<7, true>(dst, in.count, codes, scales);
}

void ChooseMomentScales(const Instruction& in, uint8_t* dst, const uint8_t* v, const uint8_t* hashes,
                        const uint8_t*) {
    const auto choose = [=](int64_t first, int64_t length) {
        int32_t largest = kLevelOffset << 24;
        _Pragma("GCC unroll 1") for (int64_t i = 0; i < length; ++i) {
            largest = Larger<int32_t>(largest, RoundedSecond(v, hashes, first + i) + (1 << 23));
        }
        Put<uint16_t>(dst, first / kMomentBlock, (largest >> 24) - kLevelOffset + kLeastScale);
    };
    int64_t first = 0;
    for (; first + kMomentBlock <= in.count; first += kMomentBlock) choose(first, kMomentBlock);
    if (first < in.count) choose(first, in.count - first);
}

void EncodeFirstMoments(const Instruction& in, uint8_t* dst, const uint8_t* m, const uint8_t* draws,
                        const uint8_t* scales) {
    Encode(dst, in.count, scales, 4, kFirstExponentOffset, [=](int64_t i, int16_t offset) {
        const uint16_t top = (Get<uint32_t>(m, i) + (Get<uint32_t>(draws, i) << 5)) >> 21;
        const int16_t code = Larger<int16_t>((top & 0x3FF) - offset, 0);
        return Smaller(code, kLargestFirst) | (top >> 3 & 0x80);
    });
}

void EncodeSecondMoments(const Instruction& in, uint8_t* dst, const uint8_t* v, const uint8_t* hashes,
                         const uint8_t* scales) {
    const int16_t least = in.mode != 0 ? kLeastNormalSecond : 0;  // The mode says that eps is tiny.
    Encode(dst, in.count, scales, 16, 0, [=](int64_t i, int16_t offset) {
        const int16_t top = RoundedSecond(v, hashes, i) >> 20;
        const int16_t code = Larger<int16_t>(top - offset, kLeastNormalSecond);
        return Smaller(Smaller(code, Larger(top, least)), kInfiniteSecond);
    });
}

}  // namespace ak::cpu::AK_ISA
