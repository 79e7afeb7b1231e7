// Reads a table in UB. The cpu back end has a form of its own, in csrc/cpu/overrides.
#pragma once

#include "common/vec.h"

namespace ak {

// dst[i] = the word that lies base + offsets[i] bytes into the table, which must never change.
template <uint32_t kEntries>
__aicore__ inline void LookUp(const Bytes& dst, const Bytes& table, const Bytes& offsets, uint32_t base,
                              uint32_t count) {
    constexpr uint32_t kMost = kMaxRepeats * kRepeatBytes / 4;  // For one Gather on A2.
    for (uint32_t done = 0; done < count; done += kMost) {
        vec::Gather<uint32_t>(dst[4 * done], table, offsets[4 * done], base, Least(count - done, kMost));
    }
}

}  // namespace ak
