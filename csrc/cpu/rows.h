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

// `count` sets of rows, `pitch` bytes apart: a view with gaps on two dimensions.
struct Planes {
    Rows rows;  // Of the first plane.
    int64_t count = 1;
    int64_t pitch = 0;
};

static inline int64_t Span(const Rows& rows) { return (rows.count - 1) * rows.pitch + rows.bytes; }
static inline bool Dense(const Rows& rows) { return rows.count == 1 || rows.pitch == rows.bytes; }
static inline Rows Contiguous(uint8_t* first, int64_t bytes) { return {first, bytes, 1, bytes}; }

static inline Rows Plane(const Planes& planes, int64_t index) {
    Rows rows = planes.rows;
    rows.first += index * planes.pitch;
    return rows;
}

static inline int64_t RowCount(const Planes& planes) { return planes.count * planes.rows.count; }
static inline int64_t Span(const Planes& planes) {
    return (planes.count - 1) * planes.pitch + Span(planes.rows);
}

// The bytes of the buffer that they take, with a row every `pitch` bytes.
static inline int64_t BufferBytes(const Planes& planes, int64_t pitch) {
    return (RowCount(planes) - 1) * pitch + planes.rows.bytes;
}

// The same bytes as one row, if they have no gaps in memory, nor in the buffer at this pitch.
static inline Planes Merged(const Planes& planes, int64_t pitch) {
    const Rows& rows = planes.rows;
    const bool one_run =
        planes.count == 1 && (rows.count == 1 || (rows.pitch == rows.bytes && pitch == rows.bytes));
    return one_run ? Planes{Contiguous(rows.first, rows.count * rows.bytes)} : planes;
}

// Whether their spans do, so also if one's rows lie in the other's gaps.
static inline bool Overlap(const Rows& a, const Rows& b) {
    return a.first < b.first + Span(b) && b.first < a.first + Span(a);
}
static inline bool Overlap(const Planes& a, const Planes& b) {
    return Overlap(Contiguous(a.rows.first, Span(a)), Contiguous(b.rows.first, Span(b)));
}

static inline bool operator==(const Planes& a, const Planes& b) {
    return a.rows.first == b.rows.first && a.rows.pitch == b.rows.pitch && a.rows.count == b.rows.count &&
           a.rows.bytes == b.rows.bytes && a.count == b.count && a.pitch == b.pitch;
}

}  // namespace ak::cpu
