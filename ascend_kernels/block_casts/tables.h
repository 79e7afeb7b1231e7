// Reading tables in UB.
#pragma once

#include "block_casts/look_up.h"

namespace ak {

constexpr uint32_t kCodeBytes = 256 * 4;  // A table with a float for each 8-bit code.

// `work` holds two bytes for each.
__aicore__ inline void BytesToWords(const Bytes& words, const Bytes& bytes, const Bytes& work,
                                    uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        vec::Cast<uint8_t, uint32_t>(words, bytes, AscendC::RoundMode::CAST_NONE, count);
    } else {
        vec::Cast<uint8_t, half>(work, bytes, AscendC::RoundMode::CAST_NONE, count);
        vec::Cast<half, int32_t>(words, work, AscendC::RoundMode::CAST_TRUNC, count);
    }
}

// For words from 0 to 255, which it overwrites. `work` holds two bytes for each.
__aicore__ inline void WordsToBytes(const Bytes& bytes, const Bytes& words, const Bytes& work,
                                    uint32_t count) {
    if constexpr (kHasAllLaneTypes) {
        vec::Cast<int32_t, uint8_t>(bytes, words, AscendC::RoundMode::CAST_NONE, count);
    } else {
        vec::Cast<int32_t, int16_t>(work, words, AscendC::RoundMode::CAST_NONE, count);
        vec::Cast<int16_t, half>(words, work, AscendC::RoundMode::CAST_RINT, count);
        vec::Cast<half, uint8_t>(bytes, words, AscendC::RoundMode::CAST_TRUNC, count);
    }
}

// dst[i] = table[codes[i]], for a table of floats. `work` holds a word for each.
__aicore__ inline void Decode(const Bytes& dst, const Bytes& codes, const Bytes& table, const Bytes& work,
                              uint32_t count) {
    BytesToWords(work, codes, dst, count);
    vec::Muls<int32_t>(work, work, 4, count);
    LookUp<256>(dst, table, work, 0, count);
}

}  // namespace ak
