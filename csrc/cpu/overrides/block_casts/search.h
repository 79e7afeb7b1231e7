// The cpu back end's build finds this before the chips' block_casts/search.h.
//
// The host counts in integers, in one loop.
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"

namespace ak {

struct Search {
    void Prepare(const Bytes& /*midpoints*/, AscendC::TPipe&) {}

    void Run(const Bytes& codes, const Bytes& midpoints, const Words& planes, uint32_t count) const {
        cpu::HostCore& core = cpu::HostCore::Current();
        core.Compute({{ascendc::Op::kCast,
                       ascendc::Type::kU8,
                       ascendc::Type::kFloat,
                       0,
                       count,
                       codes.ref,
                       planes.Plane(0).ref,
                       {},
                       core.TableAddress(midpoints.ref, kCodeBytes)},
                      cpu::Bisect});
    }
};

}  // namespace ak
