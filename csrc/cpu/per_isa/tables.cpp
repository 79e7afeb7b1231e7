// The loops of the block casts, which read a table whose address is the instruction's scalar.
#include "cpu/per_isa/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

constexpr int64_t kLongestBlock = 4096;

const uint8_t* TableOf(const Instruction& in) { return reinterpret_cast<const uint8_t*>(in.scalar); }

// Keeps GCC from vectorising a loop of look-ups, which was measured to halve its speed.
inline uint32_t Opaque(uint32_t index) {
    asm("" : "+r"(index));
    return index;
}

// Each nibble picks one of 16 results. The high nibble comes first.
template <typename Bits>
inline void PickByNibbles(uint8_t* dst, const uint8_t* packed, const uint32_t* results, int64_t count) {
#ifdef __AVX2__
    const auto* words = reinterpret_cast<const uint8_t*>(results);
    const auto low = Get<__m256>(words, 0), high = Get<__m256>(words, 1);
    const __m256i places = _mm256_setr_epi32(4, 0, 12, 8, 20, 16, 28, 24);
    const auto pick_eight = [&](int64_t group) {
        // A permute reads the low three bits of each code, and the blend the fourth.
        const __m256i codes = _mm256_srlv_epi32(_mm256_set1_epi32(Get<int32_t>(packed, group)), places);
        return _mm256_castps_si256(_mm256_blendv_ps(_mm256_permutevar8x32_ps(low, codes),
                                                    _mm256_permutevar8x32_ps(high, codes),
                                                    _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28))));
    };
    for (int64_t group = 0; group < count / 8; group += 2) {
        const __m256i first = pick_eight(group), second = pick_eight(group + 1);
        if constexpr (sizeof(Bits) == 4) {
            Put(dst, group, first), Put(dst, group + 1, second);
        } else {
            Put(dst, group / 2, _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), 0b11'01'10'00));
        }
    }
#else
#pragma GCC unroll 8
    for (int64_t i = 0; i < count / 2; ++i) {
        const uint32_t byte = Opaque(packed[i]);
        Put<Bits>(dst, 2 * i, results[byte >> 4]), Put<Bits>(dst, 2 * i + 1, results[byte & 15]);
    }
#endif
}

template <typename Out>
void ExpandNibbles(const Instruction& in, uint8_t* dst, const uint8_t* packed, const uint8_t* scales) {
    using Bits = std::conditional_t<sizeof(Out) == 4, uint32_t, uint16_t>;
    const int64_t size = int64_t{1} << in.mode, blocks = in.count;
    float values[16];
    std::memcpy(values, TableOf(in), sizeof(values));
    // The results of several blocks are worked out together, which vectorises.
    constexpr int64_t kTogether = 32;
    alignas(kLineBytes) float products[kTogether * 16];
    alignas(kLineBytes) uint32_t results[kTogether * 16];
    for (int64_t done = 0; done < blocks; done += kTogether) {
        const int64_t count = blocks - done < kTogether ? blocks - done : kTogether;
        for (int64_t block = 0; block < count; ++block) {
            for (int i = 0; i < 16; ++i)
                products[16 * block + i] = Get<float>(scales, done + block) * values[i];
        }
        for (int64_t i = 0; i < 16 * count; ++i)
            results[i] = BitCast<Bits>(Element<Out>::Encode(products[i]));
        for (int64_t block = 0; block < count; ++block, dst += size * sizeof(Out), packed += size / 2) {
            PickByNibbles<Bits>(dst, packed, results + 16 * block, size);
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
    const Instruction narrow = {Op::kCast, in.dst_type, Type::kFloat, static_cast<uint8_t>(Round::kRint),
                                size};
    alignas(kLineBytes) uint8_t floats[kLongestBlock * sizeof(float)];
    for (int64_t block = 0; block < in.count; ++block, dst += size * width, codes += size) {
        const float scale = Get<float>(scales, block);
        uint8_t* products = in.dst_type == Type::kFloat ? dst : floats;
#pragma GCC unroll 8
        for (int64_t i = 0; i < size; ++i) Put(products, i, Get<float>(table, Opaque(codes[i])) * scale);
        if (products != dst) Convert(narrow, dst, products);
    }
}

void ExpandNibbleBlocks(const Instruction& in, uint8_t* dst, const uint8_t* packed, const uint8_t* scales,
                        const uint8_t*) {
    if (in.dst_type == Type::kHalf) return ExpandNibbles<Half>(in, dst, packed, scales);
    if (in.dst_type == Type::kBf16) return ExpandNibbles<Bf16>(in, dst, packed, scales);
    ExpandNibbles<float>(in, dst, packed, scales);
}

}  // namespace ak::cpu::AK_ISA
