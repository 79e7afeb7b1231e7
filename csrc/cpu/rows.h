// Bursts of equal length at a fixed pitch, in the host's memory.
#pragma once

#include <cstdint>

namespace ak::cpu {

constexpr int64_t kLineBytes = 64;

struct Rows {
    uint8_t* first;
    int64_t pitch;
    int64_t count;
    int64_t bytes;
};

static inline int64_t Span(const Rows& rows) { return (rows.count - 1) * rows.pitch + rows.bytes; }
static inline bool Dense(const Rows& rows) { return rows.count == 1 || rows.pitch == rows.bytes; }

}  // namespace ak::cpu
