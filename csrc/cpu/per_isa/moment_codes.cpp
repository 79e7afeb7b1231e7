// The loops behind overrides/adamw_8bit/codes.h. They give the bits of the chips' form, which explains them.
#include "adamw_8bit/format.h"
#include "cpu/per_isa/lanes.h"

namespace ak::cpu::AK_ISA {
namespace {

constexpr int64_t kChunk = 256;

// Generate, where `element` also gets `prepare` of its block's scale. Those are spread out beforehand, a
// chunk at a time, because compilers vectorise a loop over just one block badly.
template <typename T, typename Prepare, typename Function>
void GenerateWithScales(uint8_t* dst, int64_t count, const uint8_t* scales, Prepare prepare,
                        Function element) {
    alignas(64) decltype(prepare(0)) spread[kChunk];
    for (int64_t first = 0; first < count; first += kChunk) {
        const int64_t length = count - first < kChunk ? count - first : kChunk;
        for (int64_t at = 0; at < length; at += kMomentBlock) {
            const auto prepared = prepare(Get<uint16_t>(scales, (first + at) / kMomentBlock));
            for (uint32_t lane = 0; lane < kMomentBlock; ++lane) spread[at + lane] = prepared;
        }
        Generate<T>(dst + first * sizeof(T), length, [&](auto i) { return element(first + i, spread[i]); });
    }
}

constexpr auto kScaleOfByte = [](uint32_t byte) { return BitCast<float>(byte << 23); };

// The value of a half without its sign, given its bits in the places that they have in a float.
float Magnitude(int32_t bits) {
    const float subnormal = static_cast<float>(bits) * 0x1p-37f;
    const float normal = BitCast<float>(bits + (bits >= 31 << 23 ? 224 << 23 : 112 << 23));
    return bits < 1 << 23 ? subnormal : normal;
}

uint32_t RoundedSecond(const uint8_t* v, const uint8_t* hashes, int64_t i) {
    return Get<uint32_t>(v, i) + (Get<uint32_t>(hashes, i) >> 12);
}

}  // namespace

void DecodeFirstMoments(const Instruction& in, uint8_t* dst, const uint8_t* codes, const uint8_t*,
                        const uint8_t* scales) {
    GenerateWithScales<float>(dst, in.count, scales, kScaleOfByte, [=](int64_t i, float scale) {
        const uint32_t code = codes[i];
        return BitCast<float>(BitCast<uint32_t>(Magnitude((code & 0x7F) << 21)) | code >> 7 << 31) * scale;
    });
}

void DecodeSecondMoments(const Instruction& in, uint8_t* dst, const uint8_t* codes, const uint8_t*,
                         const uint8_t* scales) {
    GenerateWithScales<float>(dst, in.count, scales, kScaleOfByte, [=](int64_t i, float scale) {
        return Magnitude(codes[i] << 20) * scale * scale;
    });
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
    const auto offset_of = [](int byte) -> int16_t {
        return 4 * (byte - kLeastScale + kFirstExponentOffset);
    };
    GenerateWithScales<uint8_t>(dst, in.count, scales, offset_of, [=](int64_t i, int16_t offset) {
        const uint16_t top = (Get<uint32_t>(m, i) + (Get<uint32_t>(draws, i) << 5)) >> 21;
        const int16_t code = Larger<int16_t>((top & 0x3FF) - offset, 0);
        return Smaller(code, kLargestFirst) | (top >> 3 & 0x80);
    });
}

void EncodeSecondMoments(const Instruction& in, uint8_t* dst, const uint8_t* v, const uint8_t* hashes,
                         const uint8_t* scales) {
    const auto offset_of = [](int byte) -> int16_t { return 16 * (byte - kLeastScale); };
    const int16_t least = in.mode != 0 ? kLeastNormalSecond : 0;  // The mode says that eps is tiny.
    GenerateWithScales<uint8_t>(dst, in.count, scales, offset_of, [=](int64_t i, int16_t offset) {
        const int16_t top = RoundedSecond(v, hashes, i) >> 20;
        const int16_t code = Larger<int16_t>(top - offset, kLeastNormalSecond);
        return Smaller(Smaller(code, Larger(top, least)), kInfiniteSecond);
    });
}

}  // namespace ak::cpu::AK_ISA
