// The loops of the block casts, which read a table whose address is the instruction's scalar.
#include "cpu/per_isa/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

constexpr int64_t kLongestBlock = 4096;

const uint8_t* TableOf(const Instruction& in) { return reinterpret_cast<const uint8_t*>(in.scalar); }

// Each nibble picks one of 16 results. The high nibble comes first.
template <typename Bits>
inline void PickByNibbles(uint8_t* dst, const uint8_t* packed, const uint8_t* results, int64_t count) {
#ifdef __AVX2__
    if constexpr (sizeof(Bits) == 4) {
        const auto low = Get<__m256>(results, 0), high = Get<__m256>(results, 1);
        const __m256i places = _mm256_setr_epi32(4, 0, 12, 8, 20, 16, 28, 24);
        for (int64_t i = 0; i < count / 8; ++i) {
            // A permute reads the low three bits of each code, and the blend the fourth.
            const __m256i codes = _mm256_srlv_epi32(_mm256_set1_epi32(Get<int32_t>(packed, i)), places);
            Put(dst, i,
                _mm256_blendv_ps(_mm256_permutevar8x32_ps(low, codes), _mm256_permutevar8x32_ps(high, codes),
                                 _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28))));
        }
    } else {
        // One table has the results' low bytes, and another their high bytes.
        const __m256i by_byte =
            _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
        const __m256i sorted = _mm256_shuffle_epi8(Get<__m256i>(results, 0), by_byte);
        const __m256i low = _mm256_permute4x64_epi64(sorted, 0b10'00'10'00),
                      high = _mm256_permute4x64_epi64(sorted, 0b11'01'11'01);
        for (int64_t i = 0; i < count / 32; ++i) {
            // The unpacking works within each half of a vector, which this order makes up for.
            const __m256i bytes =
                _mm256_cvtepu8_epi16(_mm_shuffle_epi32(Get<__m128i>(packed, i), 0b11'01'10'00));
            const __m256i codes =
                (_mm256_srli_epi16(bytes, 4) | _mm256_slli_epi16(bytes, 8)) & _mm256_set1_epi8(15);
            const __m256i lows = _mm256_shuffle_epi8(low, codes), highs = _mm256_shuffle_epi8(high, codes);
            Put(dst, 2 * i, _mm256_unpacklo_epi8(lows, highs));
            Put(dst, 2 * i + 1, _mm256_unpackhi_epi8(lows, highs));
        }
    }
#else
#pragma GCC unroll 8
    for (int64_t i = 0; i < count / 2; ++i) {
        uint32_t byte = packed[i];
        // Keeps GCC from vectorising the look-ups, which was measured to halve their speed.
        asm("" : "+r"(byte));
        Put(dst, 2 * i, Get<Bits>(results, byte >> 4));
        Put(dst, 2 * i + 1, Get<Bits>(results, byte & 15));
    }
#endif
}

// Rounds floats to the instruction's dst_type.
void Narrow(const Instruction& in, uint8_t* dst, const uint8_t* floats, int64_t count) {
    Convert({Op::kCast, in.dst_type, Type::kFloat, static_cast<uint8_t>(Round::kRint), count}, dst, floats);
}

template <typename Bits>
void ExpandNibbles(const Instruction& in, uint8_t* dst, const uint8_t* packed, const uint8_t* scales) {
    const int64_t size = int64_t{1} << in.mode, blocks = in.count;
    const uint8_t* table = TableOf(in);
    // The results of so many blocks are worked out together.
    constexpr int64_t kTogether = 64;
    alignas(kLineBytes) uint8_t products[kTogether * 16 * sizeof(float)], narrowed[kTogether * 16 * 2];
    const uint8_t* results = sizeof(Bits) == 4 ? products : narrowed;
    for (int64_t done = 0; done < blocks; done += kTogether) {
        const int64_t count = blocks - done < kTogether ? blocks - done : kTogether;
        for (int64_t block = 0; block < count; ++block) {
            const float scale = Get<float>(scales, done + block);
            Generate<float>(products + block * 16 * sizeof(float), 16,
                            [=](auto i) { return scale * Get<float>(table, i); });
        }
        if constexpr (sizeof(Bits) == 2) Narrow(in, narrowed, products, 16 * count);
        for (int64_t block = 0; block < count; ++block, dst += size * sizeof(Bits), packed += size / 2) {
            PickByNibbles<Bits>(dst, packed, results + block * 16 * sizeof(Bits), size);
        }
    }
}

}  // namespace

void LookUpWords(const Instruction& in, uint8_t* dst, const uint8_t* offsets, const uint8_t*,
                 const uint8_t*) {
    const uint8_t* table = TableOf(in);
    // The lanes past a tile's end hold anything, and the mask keeps those within the table.
    const uint32_t mask = (1u << in.mode) - 1;
#pragma GCC unroll 8
    for (int64_t i = 0, count = in.count; i < count; ++i) {
        Put(dst, i, Get<uint32_t>(table + (Get<uint32_t>(offsets, i) & mask), 0));
    }
}

void Bisect(const Instruction& in, uint8_t* dst, const uint8_t* values, const uint8_t*, const uint8_t*) {
    const uint8_t* table = TableOf(in);
#ifdef __AVX2__
    // Two rounds of 15 comparisons: with the end of each sixteenth of the table, and then within one.
    const auto below = [](__m256 value, const uint8_t* ends) {
        const auto eight = [&](int half) {
            return _mm256_movemask_ps(_mm256_cmp_ps(value, Get<__m256>(ends, half), _CMP_NLE_UQ));
        };
        return __builtin_popcount((eight(0) | eight(1) << 8) & 0x7FFF);
    };
    uint8_t part_ends[16 * sizeof(float)];
    Generate<float>(part_ends, 16, [=](auto part) { return Get<float>(table, 16 * part + 15); });
    for (int64_t i = 0, count = in.count; i < count; ++i) {
        const __m256 value = _mm256_set1_ps(Get<float>(values, i));
        const int first = 16 * below(value, part_ends);
        dst[i] = first + below(value, table + first * sizeof(float));
    }
#else
    // One step for many values at a time, since each step of one value waits for the last.
    constexpr int64_t kChunk = 256;
    int32_t below[kChunk];
    for (int64_t done = 0; done < in.count; done += kChunk, values += kChunk * sizeof(float)) {
        const int64_t count = in.count - done < kChunk ? in.count - done : kChunk;
        std::memset(below, 0, sizeof(below));
        for (int leap = 128; leap != 0; leap /= 2) {
            const auto* ends = reinterpret_cast<const float*>(table) + leap - 1;
            for (int64_t i = 0; i < count; ++i) {
                below[i] += leap & -int{!(Get<float>(values, i) <= ends[below[i]])};
            }
        }
        Generate<uint8_t>(dst + done, count, [&](auto i) { return below[i]; });
    }
#endif
}

void ExpandByteBlocks(const Instruction& in, uint8_t* dst, const uint8_t* codes, const uint8_t* scales,
                      const uint8_t*) {
    const uint8_t* table = TableOf(in);
    const int64_t size = int64_t{1} << in.mode, width = Width(in.dst_type);
    alignas(kLineBytes) uint8_t floats[kLongestBlock * sizeof(float)];
    for (int64_t block = 0; block < in.count; ++block, dst += size * width, codes += size) {
        const float scale = Get<float>(scales, block);
        uint8_t* products = in.dst_type == Type::kFloat ? dst : floats;
        const auto value = [=](int64_t i) { return Get<float>(table, codes[i]); };
#pragma GCC unroll 4
        for (int64_t i = 0; i < size; i += 4) {
            using FourFloats = float __attribute__((vector_size(16)));
            Put(products, i / 4, FourFloats{value(i), value(i + 1), value(i + 2), value(i + 3)} * scale);
        }
        if (products != dst) Narrow(in, dst, products, size);
    }
}

void ExpandNibbleBlocks(const Instruction& in, uint8_t* dst, const uint8_t* packed, const uint8_t* scales,
                        const uint8_t*) {
    (in.dst_type == Type::kFloat ? ExpandNibbles<uint32_t> : ExpandNibbles<uint16_t>)(in, dst, packed,
                                                                                      scales);
}

}  // namespace ak::cpu::AK_ISA
