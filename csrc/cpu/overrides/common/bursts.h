// The cpu back end's build finds this before the chips' common/bursts.h.
//
// On the host a burst may start at any byte of the buffer, and a copy may have any number of them. So a
// destination with gaps needs no block for each element. `Chip.packs_bursts` tells the planner.
#pragma once

#include "common/run_copy.h"

namespace ak {

// A copy may also take a second axis of bursts. A tile that comes in one copy is never put in the buffer.
constexpr bool kCopiesPlanes = true;

template <bool kLoad>
void CopyBursts(const Bytes& ub, uint32_t ub_pitch, const GmBytes& gm, int64_t gm_pitch, uint32_t bursts,
                uint32_t burst_bytes, uint32_t planes = 1, int64_t plane_pitch = 0) {
    const cpu::Planes memory = {
        {gm.ref.base + gm.ref.offset, gm_pitch, bursts, burst_bytes}, planes, plane_pitch};
    if constexpr (kLoad) {
        cpu::HostCore::Current().LoadRows(ub.ref, ub_pitch, memory);
    } else {
        cpu::HostCore::Current().StoreRows(memory, ub.ref, ub_pitch);
    }
}

}  // namespace ak
