// The cpu back end's build finds this before the chips' common/high_halves.h.
//
// A chip packs the halves with GatherMask, in whole repeats. Done element by element, they can stay in one
// pass with the instructions around them.
#pragma once

#include "common/vec.h"

namespace ak {

inline void HighHalves(const Bytes& dst, const Bytes& words, uint32_t count) {
    cpu::HostCore::Current().Compute(
        {{ascendc::Op::kCast, ascendc::Type::kU16, ascendc::Type::kU32, 0, count, dst.ref, words.ref},
         cpu::KeepHighHalves});
}

}  // namespace ak
