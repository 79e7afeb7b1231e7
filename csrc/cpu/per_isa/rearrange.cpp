// Vector instructions that only move bits, so only the element's width matters.
#include "cpu/per_isa/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

template <typename T>
void DuplicateMasked(const Instruction& in, uint8_t* dst) {
    constexpr int64_t kLanes = kBlockBytes / sizeof(T);
    const T value = static_cast<T>(in.scalar);
    for (int64_t block = 0; block < kBlocks; ++block) {
        T chosen[kLanes];
        for (int64_t i = 0; i < kLanes; ++i) {
            const int64_t lane = block * kLanes + i;
            chosen[i] = static_cast<T>(0 - (in.lanes[lane / 64 % 2] >> lane % 64 & 1));
        }
        for (int64_t repeat = 0; repeat < in.count; ++repeat) {
            uint8_t* at = dst + BlockOffset(in.dst_strides, repeat, block);
            Generate<T>(at, kLanes,
                        [&](auto i) { return (Get<T>(at, i) & ~chosen[i]) | (value & chosen[i]); });
        }
    }
}

template <typename T, int kOneIn>
void KeepOneIn(const Instruction& in, uint8_t* dst, const uint8_t* src, int first) {
    constexpr int64_t kKept = kBlockBytes / sizeof(T) / kOneIn;
    const auto keep = [first](uint8_t* to, const uint8_t* from, int64_t count) {
        if constexpr (sizeof(T) * kOneIn <= 8) {
            // A shift and a narrowing vectorise better than a strided load.
            using Group = std::conditional_t<sizeof(T) * kOneIn == 8, uint64_t,
                                             std::conditional_t<sizeof(T) * kOneIn == 4, uint32_t, uint16_t>>;
            const unsigned by = static_cast<unsigned>(8 * sizeof(T) * first);
            Generate<T>(to, count, [=](auto i) { return Get<Group>(from, i) >> by; });
        } else {
            Generate<T>(to, count, [=](auto i) { return Get<T>(from, i * kOneIn + first); });
        }
    };
    if (in.src_strides.block == 1 && in.src_strides.repeat == kBlocks) {
        return keep(dst, src, in.count * kBlocks * kKept);
    }
    for (int64_t i = 0; i < in.count * kBlocks; ++i) {
        keep(dst + i * kKept * sizeof(T), src + BlockOffset(in.src_strides, i / kBlocks, i % kBlocks), kKept);
    }
}

void CopyBlocks(const Instruction& in, uint8_t* dst, const uint8_t* src, int64_t bytes) {
    const Strides to = in.dst_strides, from = in.src_strides;
    const int64_t repeats = in.count, whole = bytes / kBlockBytes, rest = bytes % kBlockBytes;
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        uint8_t* target = dst + BlockOffset(to, repeat, 0);
        const uint8_t* source = src + BlockOffset(from, repeat, 0);
        if (whole == kBlocks && to.block == 1 && from.block == 0) {
            uint8_t block[kBlockBytes];
            std::memcpy(block, source, kBlockBytes);
            for (int64_t i = 0; i < kBlocks; ++i) std::memcpy(target + i * kBlockBytes, block, kBlockBytes);
            continue;
        }
        for (int64_t i = 0; i < whole; ++i) {
            std::memmove(target + BlockOffset(to, 0, i), source + BlockOffset(from, 0, i), kBlockBytes);
        }
        if (rest)
            std::memmove(target + BlockOffset(to, 0, whole), source + BlockOffset(from, 0, whole), rest);
    }
}

template <typename T>
void Gather(uint8_t* dst, const uint8_t* src, const uint8_t* offsets, int64_t count) {
    // Vector gathers are slower than this on many processors.
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) Put(dst, i, Get<T>(src + Get<uint32_t>(offsets, i), 0));
}

template <typename T>
void GatherShuffling(uint8_t* dst, const uint8_t* base, [[maybe_unused]] const Shuffle* shuffle,
                     const uint8_t* offsets, int64_t lanes) {
#ifdef __AVX2__
    constexpr int64_t kLanes = kShuffleBytes / sizeof(T);
    for (; lanes >= kLanes; lanes -= kLanes, dst += kShuffleBytes, offsets += 4 * kLanes, ++shuffle) {
        if (!shuffle->applies) {
            Gather<T>(dst, base, offsets, kLanes);
            continue;
        }
        // An index whose top bit is set picks zero.
        const auto indices = Get<__m128i>(shuffle->indices, 0);
        const auto pick = [&](uint32_t window, char bias) {
            return _mm_shuffle_epi8(Get<__m128i>(base + window, 0),
                                    _mm_add_epi8(indices, _mm_set1_epi8(bias)));
        };
        Put(dst, 0, _mm_or_si128(pick(shuffle->first, 0x70), pick(shuffle->second, -0x10)));
    }
#endif
    Gather<T>(dst, base, offsets, lanes);
}

// Each interleaving of the two halves moves one bit of the row index into the column index.
#ifdef __AVX2__
template <typename T>
void Transpose(const Instruction& in, uint8_t* dst, const uint8_t* src) {
    // Each half of the vectors holds a square of this side.
    constexpr int kSide = 16 / sizeof(T);
    const Strides to = in.dst_strides, from = in.src_strides;
    const auto turn = [=](int64_t repeat, int row, int half) {
        __m256i rows[kSide], mixed[kSide];
        for (int i = 0; i < kSide; ++i) {
            rows[i] = _mm256_set_m128i(Get<__m128i>(src + BlockOffset(from, repeat, row + kSide + i), half),
                                       Get<__m128i>(src + BlockOffset(from, repeat, row + i), half));
        }
        for (int bit = 1; bit < kSide; bit *= 2) {
            for (int i = 0; i < kSide / 2; ++i) {
                const __m256i a = rows[i], b = rows[kSide / 2 + i];
                mixed[2 * i] = sizeof(T) == 2 ? _mm256_unpacklo_epi16(a, b) : _mm256_unpacklo_epi32(a, b);
                mixed[2 * i + 1] = sizeof(T) == 2 ? _mm256_unpackhi_epi16(a, b) : _mm256_unpackhi_epi32(a, b);
            }
            for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
        }
        for (int i = 0; i < kSide; ++i)
            Put(dst + BlockOffset(to, repeat, half * kSide + i) + row * sizeof(T), 0, rows[i]);
    };
    for (int64_t repeat = 0, repeats = in.count; repeat < repeats; ++repeat) {
        for (int row = 0; row < 16; row += 2 * kSide) turn(repeat, row, 0), turn(repeat, row, 1);
    }
}
#else
template <typename T>
void Transpose(const Instruction& in, uint8_t* dst, const uint8_t* src) {
    constexpr int64_t kRows = 16, kColumns = kBlockBytes / sizeof(T), kHalf = kRows * kColumns / 2;
    const auto interleave = [](T* to, const T* from) {
        for (int64_t i = 0; i < kHalf; ++i) to[2 * i] = from[i], to[2 * i + 1] = from[kHalf + i];
    };
    alignas(64) T even[2 * kHalf], odd[2 * kHalf];
    for (int64_t repeat = 0; repeat < in.count; ++repeat) {
        for (int64_t row = 0; row < kRows; ++row) {
            std::memcpy(even + row * kColumns, src + BlockOffset(in.src_strides, repeat, row), kBlockBytes);
        }
        interleave(odd, even);
        interleave(even, odd);
        interleave(odd, even);
        interleave(even, odd);
        for (int64_t column = 0; column < kColumns; ++column) {
            std::memcpy(dst + BlockOffset(in.dst_strides, repeat, column), even + column * kRows,
                        kRows * sizeof(T));
        }
    }
}
#endif

template <typename T>
void Move(const Instruction& in, uint8_t* dst, const uint8_t* src, const uint8_t* offsets) {
    switch (in.op) {
        case Op::kDuplicate:
            return Generate<T>(dst, in.count, [value = in.scalar](auto) { return value; });
        case Op::kDuplicateMasked:
            return DuplicateMasked<T>(in, dst);
        case Op::kGather:
            return Gather<T>(dst, src + in.scalar, offsets, in.count);
        case Op::kGatherMask:
            if (in.mode == 1 || in.mode == 2) return KeepOneIn<T, 2>(in, dst, src, in.mode - 1);
            if (in.mode >= 3 && in.mode <= 6) return KeepOneIn<T, 4>(in, dst, src, in.mode - 3);
            if (in.mode == 7) return KeepOneIn<T, 1>(in, dst, src, 0);
            NotImplemented();
        case Op::kBrcb:
            for (int64_t i = 0; i < in.count * kBlocks; ++i) {
                Generate<T>(dst + BlockOffset(in.dst_strides, i / kBlocks, i % kBlocks),
                            kBlockBytes / sizeof(T), [value = Get<T>(src, i)](auto) { return value; });
            }
            return;
        case Op::kTranspose:
            if constexpr (sizeof(T) == 2 || sizeof(T) == 4) return Transpose<T>(in, dst, src);
            NotImplemented();
        default:
            return CopyBlocks(in, dst, src, static_cast<int64_t>(in.scalar * sizeof(T)));
    }
}

}  // namespace

void GatherByShuffles(uint8_t* dst, const uint8_t* base, const Shuffle* shuffles, const uint8_t* offsets,
                      uint32_t width, int64_t lanes) {
    if (width == 2) return GatherShuffling<uint16_t>(dst, base, shuffles, offsets, lanes);
    GatherShuffling<uint32_t>(dst, base, shuffles, offsets, lanes);
}

void KeepHighHalves(const Instruction& in, uint8_t* dst, const uint8_t* src, const uint8_t*, const uint8_t*) {
    Generate<uint16_t>(dst, in.count, [=](auto i) { return Get<uint32_t>(src, i) >> 16; });
}

void Fill(uint8_t* to, const uint8_t* value, uint32_t width, int64_t bytes) {
    WithWidth(width, [&](auto element) {
        using T = decltype(element);
        Generate<T>(to, bytes / sizeof(T), [repeated = Get<T>(value, 0)](auto) { return repeated; });
    });
}

void Rearrange(const Instruction& in, uint8_t* dst, const uint8_t* src0, const uint8_t* src1) {
    WithWidth(Width(in.dst_type), [&](auto element) { Move<decltype(element)>(in, dst, src0, src1); });
}

}  // namespace ak::cpu::AK_ISA
