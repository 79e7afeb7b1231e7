// The instructions that write and read one bit for each element: Compare, CompareScalar and Select.
#include "cpu/per_isa/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

// Bit i is the top bit of flags[i].
uint32_t Pack32(const uint8_t* flags) {
#ifdef __AVX2__
    return _mm256_movemask_epi8(Get<__m256i>(flags, 0));
#else
    uint32_t bits = 0;
    for (int byte = 0; byte < 4; ++byte) {
        bits |= (Get<uint64_t>(flags, byte) & 0x8080808080808080) * 0x0002040810204081 >> 56 << 8 * byte;
    }
    return bits;
#endif
}

// One repeat at a time. Like the chip, it drops the elements after the last whole one.
template <typename T, typename Other>
void CompareLanes(const Instruction& in, uint8_t* dst, const uint8_t* src, Other other_at) {
    constexpr int64_t kLanes = kRepeatBytes / sizeof(T);
    const auto flag_if = [&](auto... comparisons) -> uint8_t {
        return ((static_cast<Comparison>(in.mode) == comparisons) || ...) ? 0xFF : 0;
    };
    const uint8_t less = flag_if(Comparison::kLess, Comparison::kAtMost, Comparison::kNotEqual);
    const uint8_t equal = flag_if(Comparison::kEqual, Comparison::kAtMost, Comparison::kAtLeast);
    const uint8_t greater = flag_if(Comparison::kGreater, Comparison::kAtLeast, Comparison::kNotEqual);
    for (int64_t done = 0, count = in.count; done + kLanes <= count;
         done += kLanes, src += kRepeatBytes, dst += kLanes / 8) {
        for (uint32_t line = 0; prefetches && line < kRepeatBytes; line += kLineBytes) {
            __builtin_prefetch(src + line + kAheadBytes);
        }
        uint8_t flags[kLanes];
        Generate<uint8_t>(flags, kLanes, [=](auto i) {
            const auto value = Read<T>(src, i), other = other_at(done + i);
            return (-(value < other) & less) | (-(value == other) & equal) | (-(value > other) & greater);
        });
        for (int64_t word = 0; word < kLanes / 32; ++word) Put(dst, word, Pack32(flags + 32 * word));
    }
}

// 64 bytes: lane i comes from `ones` if bit i is set, and otherwise from `zeros`.
template <typename T>
inline void SelectLine(uint8_t* dst, uint64_t bits, const uint8_t* ones, const uint8_t* zeros) {
#if defined(__AVX512BW__)
    const auto a = Get<__m512i>(ones, 0), b = Get<__m512i>(zeros, 0);
    if constexpr (sizeof(T) == 1) Put(dst, 0, _mm512_mask_blend_epi8(bits, b, a));
    if constexpr (sizeof(T) == 2) Put(dst, 0, _mm512_mask_blend_epi16(bits, b, a));
    if constexpr (sizeof(T) == 4) Put(dst, 0, _mm512_mask_blend_epi32(bits, b, a));
    if constexpr (sizeof(T) == 8) Put(dst, 0, _mm512_mask_blend_epi64(bits, b, a));
#elif defined(__AVX2__)
    // For each byte of the line, where its lane's bit is.
    struct Places {
        uint8_t byte[kLineBytes] = {}, bit[kLineBytes] = {};
        constexpr Places() {
            for (uint32_t i = 0; i < kLineBytes; ++i)
                byte[i] = i / sizeof(T) / 8, bit[i] = 1 << i / sizeof(T) % 8;
        }
    };
    static constexpr Places kPlaces;
    for (int half = 0; half < 2; ++half) {
        const __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi64x(bits), Get<__m256i>(kPlaces.byte, half));
        const auto bit = Get<__m256i>(kPlaces.bit, half);
        const __m256i set = _mm256_cmpeq_epi8(_mm256_and_si256(bytes, bit), bit);
        Put(dst, half, _mm256_blendv_epi8(Get<__m256i>(zeros, half), Get<__m256i>(ones, half), set));
    }
#else
    // For each value of a byte of bits, its eight lanes as masks.
    struct Masks {
        T lanes[256][8] = {};
        constexpr Masks() {
            for (int i = 0; i < 256 * 8; ++i) lanes[i / 8][i % 8] = static_cast<T>(-(i / 8 >> i % 8 & 1));
        }
    };
    static constexpr Masks kMasks;
    for (uint32_t at = 0; at < kLineBytes; at += 8 * sizeof(T), bits >>= 8) {
        const auto* mask = reinterpret_cast<const uint8_t*>(kMasks.lanes[bits & 0xFF]);
        Generate<uint64_t>(dst + at, sizeof(T), [=](auto i) {
            const auto set = Get<uint64_t>(mask, i);
            return (Get<uint64_t>(ones + at, i) & set) | (Get<uint64_t>(zeros + at, i) & ~set);
        });
    }
#endif
}

// Where a selection's bits come from: 64 at once, or one.
struct PackedBits {
    const uint8_t* bits;

    uint64_t Word(int64_t first) const { return Get<uint64_t>(bits, first / 64); }
    bool Bit(int64_t index) const { return bits[index / 8] >> index % 8 & 1; }
};

template <typename Flag>
struct BitsFromFlags {
    const uint8_t* flags;
    uint64_t if_nonzero;  // All ones or all zeros.

    uint64_t Word(int64_t first) const { return Zeros(flags + first * sizeof(Flag)) ^ if_nonzero; }
    bool Bit(int64_t index) const { return (Get<Flag>(flags, index) == 0) != (if_nonzero != 0); }

    static uint64_t Zeros(const uint8_t* from) {
        if (prefetches) __builtin_prefetch(from + kAheadBytes);
#ifdef __AVX512BW__
        const auto line = [=](int index) { return Get<__m512i>(from, index); };
        if constexpr (sizeof(Flag) == 1) return _mm512_testn_epi8_mask(line(0), line(0));
        return _mm512_testn_epi16_mask(line(0), line(0)) | uint64_t{_mm512_testn_epi16_mask(line(1), line(1))}
                                                               << 32;
#else
        uint8_t zeros[64];
        Generate<uint8_t>(zeros, 64, [=](auto i) { return -(Get<Flag>(from, i) == 0); });
        return Pack32(zeros) | uint64_t{Pack32(zeros + 32)} << 32;
#endif
    }
};

template <typename T, typename Bits>
void SelectLanes(const Instruction& in, uint8_t* dst, const uint8_t* ones, const uint8_t* zeros,
                 const Bits bits) {
    constexpr int64_t kLanes = kLineBytes / sizeof(T);
    // In place, a stretch that keeps all of its elements is neither read nor written.
    const bool in_place = dst == ones || dst == zeros;
    const uint64_t keeps_all = dst == ones ? ~uint64_t{0} : 0;
    // A scalar is a line that never advances.
    const int64_t zeros_step = zeros ? sizeof(T) : 0, count = in.count;
    alignas(kLineBytes) uint8_t scalars[kLineBytes];
    Generate<T>(scalars, kLanes, [&](auto) { return in.scalar; });
    if (!zeros) zeros = scalars;

    int64_t done = 0;
    for (; done + 64 <= count; done += 64) {
        const uint64_t word = bits.Word(done);
        if (in_place && word == keeps_all) continue;
        for (int64_t lane = 0; lane < 64; lane += kLanes) {
            const int64_t at = (done + lane) * sizeof(T);
            if (prefetches) {
                __builtin_prefetch(ones + at + kAheadBytes);
                __builtin_prefetch(dst + at + kAheadBytes);
            }
            SelectLine<T>(dst + at, word >> lane, ones + at, zeros + (done + lane) * zeros_step);
        }
    }
    for (; done < count; ++done) {
        Put(dst, done, Get<T>(bits.Bit(done) ? ones + done * sizeof(T) : zeros + done * zeros_step, 0));
    }
}

template <typename Bits>
void SelectBy(const Instruction& in, uint8_t* dst, const uint8_t* ones, const uint8_t* zeros, Bits bits) {
    WithWidth(Width(in.dst_type),
              [&](auto element) { SelectLanes<decltype(element)>(in, dst, ones, zeros, bits); });
}

}  // namespace

void Compare(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    WithElementType(in.src_type, [&](auto element) {
        using T = decltype(element);
        if (in.op == Op::kCompare)
            return CompareLanes<T>(in, dst, src0, [=](auto i) { return Read<T>(src1, i); });
        const auto scalar = Read<T>(reinterpret_cast<const uint8_t*>(&in.scalar), 0);
        CompareLanes<T>(in, dst, src0, [=](auto) { return scalar; });
    });
}

void Select(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1,
            const uint8_t* bits) {
    SelectBy(in, dst, src0, src1, PackedBits{bits});
}

void SelectByOneFlag(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1,
                     const uint8_t* flag) {
    const bool is_zero = flag[0] == 0 && flag[Width(in.src_type) - 1] == 0;
    const uint8_t* chosen = is_zero == (static_cast<Comparison>(in.mode) == Comparison::kEqual) ? src0 : src1;
    const uint32_t width = Width(in.dst_type);
    if (chosen == nullptr)
        return Fill(dst, reinterpret_cast<const uint8_t*>(&in.scalar), width, in.count * width);
    if (chosen != dst) std::memcpy(dst, chosen, in.count * width);
}

void SelectByFlags(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1,
                   const uint8_t* flags) {
    const uint64_t if_nonzero = static_cast<Comparison>(in.mode) == Comparison::kEqual ? 0 : ~uint64_t{0};
    if (in.src_type == Type::kU8)
        return SelectBy(in, dst, src0, src1, BitsFromFlags<uint8_t>{flags, if_nonzero});
    SelectBy(in, dst, src0, src1, BitsFromFlags<uint16_t>{flags, if_nonzero});
}

}  // namespace ak::cpu::AK_ISA
