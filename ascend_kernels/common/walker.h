// Walks one core's share of a strided launch, tile by tile.
#pragma once

#include "common/dense_walker.h"

namespace ak {

template <typename Tiling, bool kRolls>
class Walker {
public:
    __aicore__ inline void Init(const Tiling& tiling) {
        tiling_ = &tiling;
        const Granules own = GranulesOfThisCore(tiling.header.split);
        next_granule_ = own.first;
        end_granule_ = own.end;
    }

    // Moves on like an odometer: the last dimension that has more to give advances, and later ones restart.
    __aicore__ inline bool Next() {
        const uint32_t split_dim = header().split_dim;
        uint32_t dim = header().rank - 1;
        int64_t start = 0;
        moved_ = 0;
        for (; row_end_ != 0; --dim) {
            start = start_[dim] + extent_[dim];
            if (start != Limit(dim)) break;
            if (dim == split_dim) row_end_ = 0;
        }
        if (row_end_ == 0) {
            if (next_granule_ == end_granule_) return false;
            start = EnterRow();
            dim = split_dim;
        }
        for (; dim < header().rank; ++dim, start = 0) StartTile(dim, start);
        return true;
    }

    __aicore__ inline uint32_t Extent(uint32_t axis) const { return extent_[header().axis_dims[axis]]; }

    __aicore__ inline int64_t Stride(uint32_t operand, uint32_t axis) const {
        return tiling_->dims[header().axis_dims[axis]].strides[operand];
    }

    // Elements from the tile's first to its last, along the axes of a bit set.
    __aicore__ inline uint32_t Span(const Access& access, uint32_t axes) const {
        uint32_t count = 1;
        for (uint32_t axis = 0; axis < header().axis_count; ++axis) {
            count += (Extent(axis) - 1) * access.pitch[axis] * (axes >> axis & 1);
        }
        return count;
    }

    // Whether this tile is the first of its member, or differs from the last in one of these dimensions.
    __aicore__ inline bool Moved(uint32_t dims) const { return (moved_ & (dims | kNewMember)) != 0; }

    // Bytes from the operand's pointer to this member's tensor.
    __aicore__ inline int64_t MemberOffset(uint32_t operand) const {
        return Tiling::kIsList ? member().offsets[operand] : 0;
    }

    // Bytes from that tensor's first element to the tile's.
    __aicore__ inline int64_t Offset(const Access& access) const {
        const bool flat = kRolls && header().flat_shift != 0;
        int64_t offset = 0;
        for (uint32_t dim = 0; dim < header().rank; ++dim) {
            const auto& own = tiling_->dims[dim];
            const bool shifted = kRolls && access.rolled && !flat;
            offset += (shifted ? Wrap(start_[dim] - own.shift, own.size) : start_[dim]) *
                      own.strides[access.operand];
        }
        if (flat && access.rolled) return Wrap(offset + header().flat_shift, header().flat_bytes);
        return offset;
    }

    // Of the tile's first element, in row-major order and modulo 2^32.
    __aicore__ inline uint32_t Position() const {
        uint32_t position = 0;
        for (uint32_t dim = 0; dim < header().rank; ++dim) {
            position += static_cast<uint32_t>(start_[dim]) * tiling_->dims[dim].position_stride;
        }
        return position;
    }

    __aicore__ inline uint32_t place() const { return member().place; }

    // Whether a roll brings this tile round the end of some dimension. Never true of only part of it.
    __aicore__ inline bool Wraps() const {
        int64_t flat_offset = header().flat_shift;
        bool wraps = false;
        for (uint32_t dim = 0; dim < header().rank; ++dim) {
            const auto& own = tiling_->dims[dim];
            flat_offset += start_[dim] * own.strides[0];
            wraps |= IsOutside(start_[dim] - own.shift, own.size);
        }
        return header().flat_shift != 0 ? IsOutside(flat_offset, header().flat_bytes) : wraps;
    }

private:
    static constexpr uint64_t kNewMember = 1ull << 32;

    __aicore__ inline const StridedHeader& header() const { return tiling_->header; }
    __aicore__ inline const auto& member() const {
        return tiling_->members[Tiling::kIsList ? members_entered_ - 1 : 0];
    }

    __aicore__ static inline bool IsOutside(int64_t index, int64_t size) {
        return static_cast<uint64_t>(index) >= static_cast<uint64_t>(size);
    }

    __aicore__ static inline int64_t Wrap(int64_t index, int64_t size) {
        return index < 0 ? index + size : index >= size ? index - size : index;
    }

    __aicore__ inline int64_t Limit(uint32_t dim) const {
        return dim == header().split_dim ? row_end_ : tiling_->dims[dim].size;
    }

    // A flat roll wraps at one element, so only the slice that holds it needs cutting in `dim`.
    __aicore__ inline bool HoldsFlatWrap(uint32_t dim) const {
        for (uint32_t earlier = 0; earlier < dim; ++earlier) {
            const auto& other = tiling_->dims[earlier];
            if (other.strides[0] > tiling_->dims[dim].strides[0] && start_[earlier] != other.shift)
                return false;
        }
        return true;
    }

    // A tile stops where a roll's source wraps, and the one after it gets back onto a granule.
    __aicore__ inline int64_t CutAtWrap(uint32_t dim, int64_t start, int64_t end) const {
        const int64_t shift = tiling_->dims[dim].shift;
        if (header().flat_shift != 0) {
            return start > shift || !HoldsFlatWrap(dim) ? end
                                                        : Least(end, start == shift ? shift + 1 : shift);
        }
        if (shift == 0) return end;
        if (dim == header().split_dim) end -= start % header().split.granule;
        const int64_t wrap = shift > 0 ? shift : tiling_->dims[dim].size + shift;
        return start < wrap ? Least(end, wrap) : end;
    }

    __aicore__ inline void StartTile(uint32_t dim, int64_t start) {
        int64_t end = start + tiling_->dims[dim].tile;
        if constexpr (kRolls) end = CutAtWrap(dim, start, end);
        start_[dim] = start;
        extent_[dim] = static_cast<uint32_t>(Least(end, Limit(dim)) - start);
        moved_ |= 1u << dim;
    }

    // Granules are numbered across rows, and then across members.
    __aicore__ inline void EnterMember() {
        const int64_t granule = header().split.granule;
        const uint32_t end = Tiling::kIsList ? tiling_->members[members_entered_++].end : 0;
        member_first_ = member_end_;
        length_ = end != 0 ? end - member_first_ * granule : tiling_->dims[header().split_dim].size;
        row_granules_ = CeilDiv(length_, granule);
        member_end_ += header().rows * row_granules_;
        moved_ |= kNewMember;
    }

    // A row is one tile of the dimensions before split_dim, which no roll cuts. Returns where this core's
    // part of the next starts in split_dim.
    __aicore__ inline int64_t EnterRow() {
        while (next_granule_ >= member_end_) EnterMember();
        const int64_t granule = header().split.granule;
        int64_t row = (next_granule_ - member_first_) / row_granules_;
        const int64_t first = next_granule_ - member_first_ - row * row_granules_;
        const int64_t count = Least(row_granules_ - first, end_granule_ - next_granule_);
        next_granule_ += count;
        row_end_ = Least((first + count) * granule, length_);

        for (uint32_t dim = header().split_dim; dim-- > 0;) {
            const int64_t size = tiling_->dims[dim].size, tile = tiling_->dims[dim].tile;
            const int64_t tiles = CeilDiv(size, tile), start = row % tiles * tile;
            row /= tiles;
            if ((moved_ & kNewMember) != 0 || start != start_[dim]) moved_ |= 1u << dim;
            start_[dim] = start;
            extent_[dim] = static_cast<uint32_t>(Least(tile, size - start));
        }
        return first * granule;
    }

    const Tiling* tiling_;
    int64_t next_granule_;
    int64_t end_granule_;
    uint32_t members_entered_ = 0;
    int64_t member_first_ = 0;  // In granules.
    int64_t member_end_ = 0;
    int64_t length_ = 0;  // This member's size in split_dim.
    int64_t row_granules_ = 0;
    int64_t row_end_ = 0;  // Where this core's part of the row stops in split_dim; 0 between rows.
    uint64_t moved_ = 0;   // Bit set: the dimensions, and kNewMember.
    int64_t start_[Tiling::kRank];
    uint32_t extent_[Tiling::kRank];
};

}  // namespace ak
