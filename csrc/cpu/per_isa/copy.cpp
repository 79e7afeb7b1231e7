// Copies between global memory and the buffer.

#include "cpu/per_isa/lanes.h"
#include "cpu/rows.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ak::cpu::AK_ISA {
namespace {

constexpr int64_t kMediumRowBytes = 2048;

inline void CopyLine(uint8_t* to, const uint8_t* from) {
#if defined(__AVX512F__)
    Put(to, 0, Get<__m512i>(from, 0));
#elif defined(__AVX2__)
    for (int half = 0; half < 2; ++half) Put(to, half, Get<__m256i>(from, half));
#else
    std::memcpy(to, from, kLineBytes);
#endif
}

// Rows of kBytes to twice that, as one move or two that overlap. A call of memcpy would take longer.
template <int64_t kBytes>
void CopyShortRows(uint8_t* to, int64_t to_pitch, const Rows from) {
    const auto copy_each = [&](auto copy) {
        const uint8_t* source = from.first;
#pragma GCC unroll 4
        for (int64_t row = 0; row < from.count; ++row) copy(to + row * to_pitch, source + row * from.pitch);
    };
    const int64_t last = from.bytes - kBytes;
    if (last == 0) return copy_each([](uint8_t* dst, const uint8_t* src) { std::memcpy(dst, src, kBytes); });
    copy_each([last](uint8_t* dst, const uint8_t* src) {
        std::memcpy(dst, src, kBytes);
        std::memcpy(dst + last, src + last, kBytes);
    });
}

#ifdef __AVX512BW__
// Packed rows of 1, 2 or 4 bytes into every other place. A masked store leaves the gaps alone.
void CopyToAlternatePlaces(uint8_t* to, const Rows& from) {
    const int64_t width = from.bytes, total = from.count * width;
    const uint64_t places = width == 1   ? 0x5555555555555555
                            : width == 2 ? 0x3333333333333333
                                         : 0x0F0F0F0F0F0F0F0F;
    const uint8_t* const source = from.first;
    for (int64_t done = 0; done < total; done += 32) {
        const uint32_t bytes = total - done < 32 ? total - done : 32;
        const __m256i packed = _mm256_maskz_loadu_epi8(_bzhi_u32(~0u, bytes), source + done);
        const __m512i spread = width == 1   ? _mm512_maskz_cvtepu8_epi16(~0u, packed)
                               : width == 2 ? _mm512_maskz_cvtepu16_epi32(0xFFFF, packed)
                                            : _mm512_maskz_cvtepu32_epi64(0xFF, packed);
        _mm512_mask_storeu_epi8(to + 2 * done, _bzhi_u64(places, 2 * bytes), spread);
    }
}
#endif

void CopyMediumRows(uint8_t* to, int64_t to_pitch, const Rows from) {
    const int64_t last = from.bytes - kLineBytes;
    for (int64_t row = 0; row < from.count; ++row) {
        uint8_t* dst = to + row * to_pitch;
        const uint8_t* src = from.first + row * from.pitch;
        for (int64_t at = 0; at < last; at += kLineBytes) CopyLine(dst + at, src + at);
        CopyLine(dst + last, src + last);
    }
}

#ifdef __AVX2__
void StreamLine(uint8_t* to, const uint8_t* from) {
#ifdef __AVX512F__
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), _mm512_loadu_si512(from));
#else
    for (int half = 0; half < 2; ++half) {
        _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + half, Get<__m256i>(from, half));
    }
#endif
}
#endif

// On x86, memcpy uses string instructions at these lengths, which are slower within the caches.
void CopyRun(uint8_t* to, const uint8_t* from, int64_t bytes, [[maybe_unused]] bool streaming) {
#ifdef __AVX2__
    constexpr int64_t kLongBytes = 256, kAhead = 1024;
    if (bytes >= kLongBytes) {
        int64_t done = -reinterpret_cast<uintptr_t>(to) % kLineBytes;
        if (done != 0) std::memcpy(to, from, done);
        for (; streaming && done + kLineBytes <= bytes; done += kLineBytes)
            StreamLine(to + done, from + done);
        const int64_t prefetched = prefetches ? bytes - kAhead : 0;
#pragma GCC unroll 2
        for (; done < prefetched; done += kLineBytes) {
            __builtin_prefetch(from + done + kAhead);
            __builtin_prefetch(to + done + kAhead);
            CopyLine(to + done, from + done);
        }
#pragma GCC unroll 2
        for (; done + kLineBytes <= bytes; done += kLineBytes) CopyLine(to + done, from + done);
        if (done != bytes) std::memcpy(to + done, from + done, bytes - done);
        return;
    }
#endif
    std::memcpy(to, from, bytes);
}

}  // namespace

void CopyRows(uint8_t* to, int64_t to_pitch, const Rows& from, bool streaming) {
    if (from.count == 1 || (Dense(from) && to_pitch == from.bytes)) {
        return CopyRun(to, from.first, from.count * from.bytes, streaming);
    }
#ifdef __AVX512BW__
    if (Dense(from) && to_pitch == 2 * from.bytes && from.bytes <= 4 && from.bytes != 3) {
        return CopyToAlternatePlaces(to, from);
    }
#endif
    if (from.bytes == 1) return CopyShortRows<1>(to, to_pitch, from);
    if (from.bytes < 4) return CopyShortRows<2>(to, to_pitch, from);
    if (from.bytes < 8) return CopyShortRows<4>(to, to_pitch, from);
    if (from.bytes < 16) return CopyShortRows<8>(to, to_pitch, from);
    if (from.bytes < 32) return CopyShortRows<16>(to, to_pitch, from);
    if (from.bytes <= 64) return CopyShortRows<32>(to, to_pitch, from);
    if (from.bytes <= kMediumRowBytes && !streaming) return CopyMediumRows(to, to_pitch, from);
    for (int64_t row = 0; row < from.count; ++row) {
        CopyRun(to + row * to_pitch, from.first + row * from.pitch, from.bytes, streaming);
    }
}

}  // namespace ak::cpu::AK_ISA
