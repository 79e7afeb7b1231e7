// Putting a loaded tile into the destination's layout: transposes, broadcasts, element strides and
// rolls of short rows. The copy engines cannot, because every burst must start on a 32-byte block.
#pragma once

#include "common/tiling.h"
#include "common/words.h"

namespace ak {

// Offset tables are built in pieces of this many entries, on three word planes.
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

// For each lane of the destination's tile, the byte at which it was loaded. Padding points at some
// loaded element, so every offset is inside the buffer.
__aicore__ inline void BuildOffsets(const Tiling& tiling, const Access& access, uint32_t width,
                                    const Bytes& table, const Bytes& temp) {
    const int32_t lanes = static_cast<int32_t>(width / LaneBytes(width));
    const int32_t fill_slot = static_cast<int32_t>(access.fill_slot * width);
    const uint32_t zeros[4] = {};
    for (uint32_t first = 0; first < access.period; first += kTablePiece) {
        const uint32_t count = Least(kTablePiece, access.period - first);
        const Words w(temp, count);
        const Bytes offset = table[4 * first], position = w.Plane(0), coordinate = w.Plane(1),
                    work = w.Plane(2);
        vec::Iota(position, first, count);
        vec::Fill(offset, zeros, 4 * count);
        for (uint32_t a = tiling.axis_count; a-- > 0;) {
            const Axis& axis = tiling.axes[a];
            const int32_t extent = static_cast<int32_t>(tiling.table[axis.dim * kDimWords + kDimTile]);
            DivMod(w, coordinate, position, static_cast<int32_t>(axis.pitch) * lanes, work, count);
            w.Mins(coordinate, coordinate, extent - 1);
            if (axis.shift != 0) {
                w.Adds(coordinate, coordinate, axis.shift > 0 ? -axis.shift : -axis.shift - extent);
                w.Negative(work, coordinate);
                w.AddTimes(coordinate, work, -extent);
                if (fill_slot != 0) {
                    // `work` is now the extent or 0. Make it nonzero just where the element wrapped.
                    if (axis.shift < 0) w.Adds(work, work, -extent);
                    w.Mins(work, work, 1);
                    w.Maxs(work, work, -1);
                    w.AddTimes(offset, work, axis.shift < 0 ? -fill_slot : fill_slot);
                }
            }
            w.AddTimes(offset, coordinate, static_cast<int32_t>(access.pitch[a] * width));
        }
        if (fill_slot != 0) w.Mins(offset, offset, fill_slot);
        if (lanes > 1) {
            w.Mins(position, position, lanes - 1);
            w.AddTimes(offset, position, 4);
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

// Fills row i of dst with src[i], at the full vector rate where Gather would manage 5 elements a cycle.
template <typename T>
__aicore__ inline void SplatRows(const Bytes& dst, const Bytes& src, const Bytes& blocks, uint32_t rows,
                                 uint32_t row_bytes) {
    constexpr uint32_t kGroup = 254 * 8;  // An even repeat count keeps the next source block-aligned.
    for (uint32_t row = 0; row < rows; row += kGroup) {
        AscendC::Brcb(vec::As<T>(blocks[row * kBlockBytes]), vec::As<T>(src[row * sizeof(T)]),
                      static_cast<uint8_t>(CeilDiv(Least(kGroup, rows - row), 8u)), {1, 8});
    }
    AscendC::PipeBarrier<PIPE_V>();

    // One instruction repeats either along a row or down the rows: take whichever needs fewer.
    const uint32_t along = rows < row_bytes / kRepeatBytes ? row_bytes / kRepeatBytes : 0;
    for (uint32_t row = 0; row < rows; ++row) {
        for (uint32_t done = 0; done < along; done += kMaxRepeats) {
            AscendC::Copy(vec::As<T>(dst[row * row_bytes + done * kRepeatBytes]),
                          vec::As<T>(blocks[row * kBlockBytes]),
                          static_cast<uint64_t>(kRepeatBytes / sizeof(T)),
                          static_cast<uint8_t>(Least(kMaxRepeats, along - done)), {1, 0, 8, 0});
        }
    }
    for (uint32_t column = along * kRepeatBytes; column < row_bytes; column += kRepeatBytes) {
        const uint64_t lanes = Least(kRepeatBytes, row_bytes - column) / sizeof(T);
        const uint16_t pitch = static_cast<uint16_t>(rows > 1 ? row_bytes / kBlockBytes : 0);
        for (uint32_t row = 0; row < rows; row += kMaxRepeats) {
            AscendC::Copy(vec::As<T>(dst[row * row_bytes + column]), vec::As<T>(blocks[row * kBlockBytes]),
                          lanes, static_cast<uint8_t>(Least(kMaxRepeats, rows - row)), {1, 0, pitch, 1});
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

// Row i of dst, at `dst_pitch` elements, becomes column i of src. Each repeat turns one block from each of
// 16 source rows, so both buffers have room for whole groups of 16 rows.
template <typename T>
__aicore__ inline void TransposeTile(const Bytes& dst, const Bytes& src, uint32_t rows, uint32_t row_length,
                                     uint32_t dst_pitch, uint32_t src_pitch) {
    constexpr uint32_t kGroup = AscendC::NCHW_CONV_ADDR_LIST_SIZE, kLanes = kBlockBytes / sizeof(T);
    constexpr uint32_t kRowBlocks = kGroup / kLanes;
    const uint32_t repeats = CeilDiv(rows, kLanes);
    // A single repeat would add the strides before it starts.
    const AscendC::TransDataTo5HDParams params = {false, false, static_cast<uint8_t>(repeats),
                                                  static_cast<uint16_t>(repeats > 1 ? dst_pitch : 0),
                                                  static_cast<uint16_t>(repeats > 1 ? 1 : 0)};
    // Huawei's CPU debug build returns pointers here.
    const uint64_t dst_address = reinterpret_cast<uint64_t>(dst.GetPhyAddr());
    const uint64_t src_address = reinterpret_cast<uint64_t>(src.GetPhyAddr());
    uint64_t to[kGroup], from[kGroup];
    for (uint32_t column = 0; column < row_length; column += kGroup) {
        for (uint32_t i = 0; i < kGroup; ++i) {
            to[i] = dst_address + (i / kRowBlocks * dst_pitch + i % kRowBlocks * kLanes + column) * sizeof(T);
            from[i] = src_address + (column + i) * src_pitch * sizeof(T);
        }
        AscendC::TransDataTo5HD<T>(to, from, params);
    }
    AscendC::PipeBarrier<PIPE_V>();
}

}  // namespace ak
