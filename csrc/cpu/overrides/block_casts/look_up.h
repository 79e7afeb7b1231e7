// The cpu back end's build finds this before the chips' block_casts/look_up.h.
//
// The host's Gather is made for offsets that recur, and these are new in every tile.
#pragma once

#include "common/vec.h"

namespace ak {

template <uint32_t kEntries>
void LookUp(const Bytes& dst, const Bytes& table, const Bytes& offsets, uint32_t base, uint32_t count) {
    cpu::HostCore& core = cpu::HostCore::Current();
    core.Compute({{ascendc::Op::kCast,
                   ascendc::Type::kU32,
                   ascendc::Type::kU32,
                   __builtin_ctz(4 * kEntries),
                   count,
                   dst.ref,
                   offsets.ref,
                   {},
                   core.TableAddress(table.ref, 4 * kEntries) + base},
                  cpu::LookUpWords});
}

}  // namespace ak
