// Walks one core's share of a launch, tile by tile. Every kernel uses it.
#pragma once

#include "common/tiling.h"
#include "common/vec.h"

namespace ak {

class Walker {
public:
    __aicore__ inline explicit Walker(const Tiling& tiling) : tiling_(tiling) {
        // Shares differ by at most one granule.
        const int64_t core = AscendC::GetBlockIdx(), cores = AscendC::GetBlockNum();
        const int64_t share = tiling.granules / cores, extra = tiling.granules % cores;
        next_ = core * share + Least(core, extra);
        end_ = next_ + share + (core < extra ? 1 : 0);
        for (uint32_t dim = 0; dim < tiling.rank; ++dim) start_[dim] = extent_[dim] = 0;
    }

    __aicore__ inline bool Next() {
        moved_ = 0;
        const uint32_t step = tiling_.step_dim;
        if (row_end_ != 0) {
            for (uint32_t dim = tiling_.rank - 1; dim > step; --dim) {
                if (Advance(dim, Word(dim, kDimSize))) return true;
            }
            if (Advance(step, row_end_)) return true;
        }
        if (next_ == end_) return false;
        EnterRow();
        return true;
    }

    __aicore__ inline uint32_t Extent(uint32_t axis) const { return extent_[tiling_.axes[axis].dim]; }

    __aicore__ inline int64_t Stride(uint32_t operand, uint32_t axis) const {
        return Word(tiling_.axes[axis].dim, kDimStrides + operand);
    }

    // Elements from the tile's first to its last, in the destination's layout.
    __aicore__ inline uint32_t Count() const {
        uint32_t count = 1;
        for (uint32_t axis = 0; axis < tiling_.axis_count; ++axis) {
            count += (Extent(axis) - 1) * tiling_.axes[axis].pitch;
        }
        return count;
    }

    __aicore__ inline bool Moved(uint32_t dims) const { return entered_segment_ || (moved_ & dims) != 0; }

    // Bit set: the dimensions that can move while every other stays.
    __aicore__ inline uint32_t FastDims() const {
        return (~0u >> (kMaxRank - tiling_.rank)) & (~0u << tiling_.step_dim);
    }

    // Bytes from the operand's pointer to this segment's tensor.
    __aicore__ inline int64_t SegmentOffset(uint32_t operand) const {
        return operand < 2 ? tiling_.table[segment_ + kSegmentOffsets + operand] : 0;
    }

    // Bytes from that tensor's first element to the tile's.
    __aicore__ inline int64_t Offset(uint32_t operand) const {
        const bool rolled = tiling_.access[operand].rolled;
        if (rolled && tiling_.flat_shift != 0) {
            return Wrap(PlainOffset(operand) + tiling_.flat_shift, tiling_.flat_bytes);
        }
        if (!rolled) return PlainOffset(operand);
        int64_t offset = 0;
        for (uint32_t dim = 0; dim < tiling_.rank; ++dim) {
            offset += Wrap(start_[dim] - Word(dim, kDimShift), Word(dim, kDimSize)) *
                      Word(dim, kDimStrides + operand);
        }
        return offset;
    }

    // Whether a roll brings this tile round the end of some dimension. Never true of only part of it.
    __aicore__ inline bool Wraps(uint32_t destination) const {
        if (tiling_.flat_shift != 0) {
            const int64_t offset = PlainOffset(destination) + tiling_.flat_shift;
            return offset < 0 || offset >= tiling_.flat_bytes;
        }
        for (uint32_t dim = 0; dim < tiling_.rank; ++dim) {
            const int64_t index = start_[dim] - Word(dim, kDimShift);
            if (index < 0 || index >= Word(dim, kDimSize)) return true;
        }
        return false;
    }

private:
    __aicore__ inline int64_t Word(uint32_t dim, uint32_t word) const {
        return tiling_.table[dim * kDimWords + word];
    }

    __aicore__ static inline int64_t Wrap(int64_t index, int64_t size) {
        return index < 0 ? index + size : index >= size ? index - size : index;
    }

    __aicore__ inline int64_t PlainOffset(uint32_t operand) const {
        int64_t offset = 0;
        for (uint32_t dim = 0; dim < tiling_.rank; ++dim)
            offset += start_[dim] * Word(dim, kDimStrides + operand);
        return offset;
    }

    // A tile stops where a roll's source wraps, and the one after it gets back onto a granule.
    __aicore__ inline void Place(uint32_t dim, int64_t start, int64_t limit) {
        const int64_t shift = Word(dim, kDimShift);
        int64_t end = start + Word(dim, kDimTile);
        if (tiling_.flat_shift != 0) {
            // Only the slice that holds the wrap has elements on both sides of it.
            if (start <= shift) end = Least(end, start == shift ? shift + 1 : shift);
        } else if (shift != 0) {
            if (dim == tiling_.step_dim) end -= start % tiling_.granule;
            const int64_t split = shift > 0 ? shift : Word(dim, kDimSize) + shift;
            if (start < split) end = Least(end, split);
        }
        start_[dim] = start;
        extent_[dim] = static_cast<uint32_t>(Least(end, limit) - start);
        moved_ |= 1u << dim;
    }

    __aicore__ inline void RestartAfter(uint32_t dim) {
        while (++dim < tiling_.rank) Place(dim, 0, Word(dim, kDimSize));
    }

    __aicore__ inline bool Advance(uint32_t dim, int64_t limit) {
        const int64_t start = start_[dim] + extent_[dim];
        if (start == limit) return false;
        entered_segment_ = false;
        Place(dim, start, limit);
        RestartAfter(dim);
        return true;
    }

    // A row is one position in the dimensions before the step dimension.
    __aicore__ inline void EnterRow() {
        const int64_t granule = tiling_.granule;
        entered_segment_ = next_ >= segment_end_;
        while (next_ >= segment_end_) {
            segment_ = segment_ == 0 ? tiling_.rank * kDimWords : segment_ + kSegmentWords;
            row_granules_ = CeilDiv(tiling_.table[segment_ + kSegmentSize], granule);
            segment_start_ = segment_end_;
            segment_end_ += tiling_.rows * row_granules_;
        }
        int64_t row = (next_ - segment_start_) / row_granules_;
        const int64_t first = next_ - segment_start_ - row * row_granules_;
        const int64_t count = Least(row_granules_ - first, end_ - next_);
        next_ += count;
        row_end_ = Least((first + count) * granule, tiling_.table[segment_ + kSegmentSize]);

        for (uint32_t dim = tiling_.step_dim; dim-- > 0;) {
            const int64_t size = Word(dim, kDimSize), tile = Word(dim, kDimTile), tiles = CeilDiv(size, tile);
            const int64_t start = row % tiles * tile;
            row /= tiles;
            if (entered_segment_ || start != start_[dim]) Place(dim, start, size);
        }
        Place(tiling_.step_dim, first * granule, row_end_);
        RestartAfter(tiling_.step_dim);
    }

    const Tiling& tiling_;
    int64_t next_;  // Granules are numbered across rows and segments.
    int64_t end_;
    uint32_t segment_ = 0;  // Its first word in the table.
    int64_t segment_start_ = 0;
    int64_t segment_end_ = 0;
    int64_t row_granules_ = 0;
    int64_t row_end_ = 0;
    bool entered_segment_ = false;
    uint32_t moved_ = 0;
    int64_t start_[kMaxRank];
    uint32_t extent_[kMaxRank];
};

}  // namespace ak
