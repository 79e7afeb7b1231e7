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
static inline Rows Contiguous(uint8_t* first, int64_t bytes) { return {first, bytes, 1, bytes}; }

// Whether their spans do, so also if one's rows lie in the other's gaps.
static inline bool Overlap(const Rows& a, const Rows& b) {
    return a.first < b.first + Span(b) && b.first < a.first + Span(a);
}

static inline bool operator==(const Rows& a, const Rows& b) {
    return a.first == b.first && a.pitch == b.pitch && a.count == b.count && a.bytes == b.bytes;
}

}  // namespace ak::cpu
