// Where a tile's codes and scales lie, given that blocks start again in each row.
//
// If rows are whole blocks, the tensor is one run. Otherwise it is walked as if each row were padded to whole
// blocks, so that cores and tiles still start on a block, and a tile ends with its row.
//
//     walked   | 16 | 16 | 5 . . | 16 | 16 | 5 . . |
//     in GM    | 16 | 16 | 5 | 16 | 16 | 5 |
#pragma once

#include "adamw_8bit/codes.h"
#include "common/blocks.h"

namespace ak {

class RowsOfBlocks {
public:
    __aicore__ inline void Init(const DenseHeader& header) {
        row_length_ = header.row_length;
        count_ = capacity_ = header.tile_count;
    }

    // Takes the walk's next `count` positions, or fewer. Returns how many.
    __aicore__ inline uint32_t StartTile(int64_t position, uint32_t count) {
        first_ = position;
        if (const int64_t padding = -row_length_ & (kMomentBlock - 1); padding != 0) {
            const int64_t row = position / (row_length_ + padding);
            first_ -= row * padding;
            count = static_cast<uint32_t>(Least<int64_t>(count, (row + 1) * row_length_ - first_));
        }
        count_ = MomentCodes::TileLength(count);
        return RoundUp(count_, kMomentBlock);
    }

    __aicore__ inline uint32_t capacity() const { return capacity_; }
    __aicore__ inline uint32_t count() const { return count_; }  // Of the tile's elements, without padding.

    __aicore__ inline int64_t First(Extent extent, int64_t position) const {
        return extent == Extent::kBlock ? position / kMomentBlock : first_;
    }

    __aicore__ inline uint32_t Values(Extent extent, uint32_t walked) const {
        return extent == Extent::kBlock ? CeilDiv(walked, kMomentBlock) : count_;
    }

private:
    int64_t row_length_;
    int64_t first_;
    uint32_t capacity_;
    uint32_t count_;
};

}  // namespace ak
