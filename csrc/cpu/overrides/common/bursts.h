// The cpu back end's build finds this before the chips' common/bursts.h.
//
// On the host a burst may start at any byte of the buffer, and a copy may have any number of them. So a
// destination with gaps needs no block for each element. `Chip.packs_bursts` tells the planner.
#pragma once

#include "common/run_copy.h"

namespace ak {

template <bool kLoad>
void CopyBursts(const Bytes& ub, uint32_t ub_pitch, const GmBytes& gm, int64_t gm_pitch, uint32_t bursts,
                uint32_t burst_bytes) {
    const cpu::Rows rows = {gm.ref.base + gm.ref.offset, gm_pitch, bursts, burst_bytes};
    if constexpr (kLoad) {
        cpu::HostCore::Current().LoadRows(ub.ref, ub_pitch, rows);
    } else {
        cpu::HostCore::Current().StoreRows(rows, ub.ref, ub_pitch);
    }
}

}  // namespace ak
