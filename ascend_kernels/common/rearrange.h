// Putting a loaded tile into the destination's layout: transposes, broadcasts, element strides and
// rolls of short rows. MTE2 cannot, because every burst must start on a 32-byte block of UB.
#pragma once

#include "common/tiling.h"
#include "common/words.h"

namespace ak {

// Tables are built in pieces of this many entries, on three word planes.
constexpr uint32_t kTablePiece = 1024;

// Gather moves 2- or 4-byte lanes. A wider element is several.
__aicore__ inline uint32_t LaneBytes(uint32_t width) { return Least(width, 4u); }

// Splits `position` into the coordinate on an axis and what remains. There is no integer division, but
// positions are far below 2^23, so fp32 is exact.
__aicore__ inline void DivMod(const Words& w, const Bytes& coordinate, const Bytes& position, int32_t pitch,
                              const Bytes& work, uint32_t count) {
    w.ToFloat(work, position);
    vec::Adds<float>(work, work, 0.5f, count);
    vec::Muls<float>(work, work, 1.0f / static_cast<float>(pitch), count);
    vec::Cast<float, int32_t>(coordinate, work, AscendC::RoundMode::CAST_FLOOR, count);
    w.Muls(work, coordinate, pitch);
    w.Sub(position, position, work);
}

// One axis of the destination's tile, as a table sees it.
struct TableAxis {
    uint32_t pitch;
    uint32_t extent;
    int32_t shift;
    uint32_t increment;  // What each index along it adds to the entry.
};

// Gives each lane of the destination's tile the sum of its coordinates times their increments. For Gather,
// that is the byte at which it was loaded. Padding points at some loaded element, and so stays in the buffer.
template <bool kRolls>
__aicore__ inline void BuildTable(const Bytes& table, const TableAxis* axes, uint32_t axis_count,
                                  const Access& access, const Bytes& temp) {
    const int32_t lanes = static_cast<int32_t>(CeilDiv<uint32_t>(access.table_width, 4));
    const int32_t fill_offset = kRolls ? static_cast<int32_t>(access.fill_slot * access.table_width) : 0;
    for (uint32_t first = 0; first < access.period; first += kTablePiece) {
        const uint32_t count = Least(kTablePiece, access.period - first);
        const Words w(temp, count);
        const Bytes entry = table[4 * first], position = w.Plane(0), coordinate = w.Plane(1),
                    work = w.Plane(2);
        vec::Iota(position, first, count);
        w.Right(entry, position, 31);  // Zeros.
        for (uint32_t a = axis_count; a-- > 0;) {
            const TableAxis& axis = axes[a];
            const int32_t extent = static_cast<int32_t>(axis.extent);
            DivMod(w, coordinate, position, static_cast<int32_t>(axis.pitch) * lanes, work, count);
            w.Mins(coordinate, coordinate, extent - 1);
            if (kRolls && axis.shift != 0) {
                w.Adds(coordinate, coordinate, axis.shift > 0 ? -axis.shift : -axis.shift - extent);
                w.Negative(work, coordinate);
                w.AddTimes(coordinate, work, -extent);
                if (fill_offset != 0) {
                    // `work` is now the extent or 0. Make it nonzero just where the element wrapped.
                    if (axis.shift < 0) w.Adds(work, work, -extent);
                    w.Mins(work, work, 1);
                    w.Maxs(work, work, -1);
                    w.AddTimes(entry, work, axis.shift < 0 ? -fill_offset : fill_offset);
                }
            }
            w.AddTimes(entry, coordinate, static_cast<int32_t>(axis.increment));
        }
        if (fill_offset != 0) w.Mins(entry, entry, fill_offset);
        if (lanes > 1) {
            w.Mins(position, position, lanes - 1);
            w.AddTimes(entry, position, 4);
        }
    }
}

// The table covers a few indices of the outermost axis, and serves the rest from a moving base.
__aicore__ inline void GatherTile(const Bytes& dst, const Bytes& src, const Bytes& table,
                                  const Access& access, uint32_t width, uint32_t count) {
    const uint32_t lane_bytes = LaneBytes(width);
    const uint32_t total = count * width / lane_bytes;
    for (uint32_t done = 0, base = 0; done < total; done += access.period, base += access.period_bytes) {
        const uint32_t lanes = Least(access.period, total - done);
        if (lane_bytes == 2) {
            vec::Gather<uint16_t>(dst[2 * done], src, table, base, lanes);
        } else {
            vec::Gather<uint32_t>(dst[4 * done], src, table, base, lanes);
        }
    }
}

// Fills one block in every `pitch` of dst with the next element of src, in whole groups of eight.
__aicore__ inline void SpreadToBlocks(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t count,
                                      uint32_t pitch) {
    constexpr uint32_t kGroup = 254 * 8;  // An even repeat count keeps the next source block-aligned.
    const AscendC::BrcbRepeatParams params = {static_cast<uint16_t>(pitch), static_cast<uint16_t>(8 * pitch)};
    for (uint32_t done = 0; done < count; done += kGroup) {
        const Bytes to = dst[done * pitch * kBlockBytes], from = src[done * width];
        const uint8_t repeats = static_cast<uint8_t>(CeilDiv(Least(kGroup, count - done), 8u));
        if (width == 2) {
            AscendC::Brcb(vec::As<uint16_t>(to), vec::As<uint16_t>(from), repeats, params);
        } else {
            AscendC::Brcb(vec::As<uint32_t>(to), vec::As<uint32_t>(from), repeats, params);
        }
    }
    AscendC::PipeBarrier<PIPE_V>();
}

// Fills dst with copies of src, one every `period` bytes. Each instruction doubles what is there.
__aicore__ inline void RepeatRow(const Bytes& dst, const Bytes& src, uint32_t src_bytes, uint32_t period,
                                 uint32_t bytes) {
    vec::Or(dst, src, src, src_bytes);
    for (uint32_t done = period; done < bytes; done *= 2)
        vec::Or(dst[done], dst, dst, Least(done, bytes - done));
}

// One direction of a transposed tile: its number of pieces, and the blocks from each to the next.
struct Pieces {
    uint32_t count;
    uint32_t dst_blocks;
    uint32_t src_blocks;
};

// Row i of dst, at `dst_pitch` elements, becomes column i of src. Each repeat turns one block from each of
// 16 source rows, so both buffers have room for whole groups of 16 rows.
__aicore__ inline void TransposeTile(const Bytes& dst, const Bytes& src, uint32_t width, uint32_t rows,
                                     uint32_t row_length, uint32_t dst_pitch, uint32_t src_pitch) {
    constexpr uint32_t kGroup = AscendC::NCHW_CONV_ADDR_LIST_SIZE;
    const Pieces down = {CeilDiv(rows * width, kBlockBytes), dst_pitch, 1};
    const Pieces along = {CeilDiv(row_length, kGroup), width / 2, src_pitch * width / 2};
    // Each call takes 32 addresses to set up, so the repeats go the longer way.
    const bool repeats_along = along.count > down.count && along.count <= kMaxRepeats;
    const Pieces repeats = repeats_along ? along : down, calls = repeats_along ? down : along;
    // A single repeat would add the strides before it starts.
    const AscendC::TransDataTo5HDParams params = {
        false, false, static_cast<uint8_t>(repeats.count),
        static_cast<uint16_t>(repeats.count > 1 ? repeats.dst_blocks : 0),
        static_cast<uint16_t>(repeats.count > 1 ? repeats.src_blocks : 0)};
    // Huawei's CPU debug build returns pointers here.
    uint64_t dst_address = reinterpret_cast<uint64_t>(dst.GetPhyAddr());
    uint64_t src_address = reinterpret_cast<uint64_t>(src.GetPhyAddr());
    // With 4-byte elements, a row of 16 takes two blocks.
    const uint32_t second_block = width / 4;
    uint64_t to[kGroup], from[kGroup];
    for (uint32_t call = 0; call < calls.count; ++call) {
        for (uint32_t i = 0; i < kGroup; ++i) {
            to[i] = dst_address + (i >> second_block) * dst_pitch * width + (i & second_block) * kBlockBytes;
            from[i] = src_address + i * src_pitch * width;
        }
        if (width == 2) {
            AscendC::TransDataTo5HD<uint16_t>(to, from, params);
        } else {
            AscendC::TransDataTo5HD<uint32_t>(to, from, params);
        }
        dst_address += calls.dst_blocks * kBlockBytes;
        src_address += calls.src_blocks * kBlockBytes;
    }
    AscendC::PipeBarrier<PIPE_V>();
}

}  // namespace ak
