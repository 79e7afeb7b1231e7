// Truncates floats to bfloat16. The cpu back end has a form of its own, in csrc/cpu/overrides.
#pragma once

#include "common/vec.h"

namespace ak {

__aicore__ inline void HighHalves(const Bytes& dst, const Bytes& words, uint32_t count) {
    vec::Part<uint16_t>(dst, words, 1, 2, count);
}

}  // namespace ak
