// One DataCopyPad of several bursts. Pitches are bytes from start to start, and in UB each burst starts on
// the next 32-byte block at the earliest.
#pragma once

#include "common/run_copy.h"

namespace ak {

// Only the cpu back end's form of this header takes a second axis of bursts.
constexpr bool kCopiesPlanes = false;

template <bool kLoad>
__aicore__ inline void CopyBursts(const Bytes& ub, uint32_t ub_pitch, const GmBytes& gm, int64_t gm_pitch,
                                  uint32_t bursts, uint32_t burst_bytes) {
    using Gap = decltype(AscendC::DataCopyExtParams::srcStride);
    const uint16_t count = static_cast<uint16_t>(bursts);
    const Gap gm_gap = static_cast<Gap>(gm_pitch - burst_bytes);
    const Gap ub_gap = (ub_pitch - burst_bytes) / kBlockBytes;
    if constexpr (kLoad) {
        AscendC::DataCopyPad(ub, gm, AscendC::DataCopyExtParams{count, burst_bytes, gm_gap, ub_gap, 0},
                             AscendC::DataCopyPadExtParams<uint8_t>());
    } else {
        AscendC::DataCopyPad(gm, ub, AscendC::DataCopyExtParams{count, burst_bytes, ub_gap, gm_gap, 0});
    }
}

}  // namespace ak
