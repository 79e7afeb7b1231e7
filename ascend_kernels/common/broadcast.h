// Giving each row of a tile one value, at the full vector rate where A2's Gather manages 5 elements a cycle.
#pragma once

#include "common/rearrange.h"

namespace ak {

// Fills row i of dst with block i.
template <typename T>
__aicore__ inline void CopyBlocksAlongRows(const Bytes& dst, const Bytes& blocks, uint32_t rows,
                                           uint32_t row_bytes) {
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

// Fills row i of dst with src[i], of 2 or 4 bytes. `blocks` has room for one block a row.
__aicore__ inline void BroadcastRows(const Bytes& dst, const Bytes& src, const Bytes& blocks, uint32_t width,
                                     uint32_t rows, uint32_t row_bytes) {
    SpreadToBlocks(blocks, src, width, rows, 1);
    if (width == 2) return CopyBlocksAlongRows<uint16_t>(dst, blocks, rows, row_bytes);
    CopyBlocksAlongRows<uint32_t>(dst, blocks, rows, row_bytes);
}

}  // namespace ak
