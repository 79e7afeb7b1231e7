// The cpu back end's build finds this before the chips' common/broadcast.h.
//
// A chip writes a broadcast value all over its tile. The host only notes it, and repeats it within L1.
#pragma once

#include "common/rearrange.h"

namespace ak {

inline void BroadcastRows(const Bytes& dst, const Bytes& src, const Bytes& /*blocks*/, uint32_t width,
                          uint32_t rows, uint32_t row_bytes) {
    cpu::HostCore::Current().BroadcastRows(dst.ref, src.ref, width, rows, row_bytes);
}

}  // namespace ak
