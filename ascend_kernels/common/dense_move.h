// The dense kernel for bits that only move: a copy, a fill or a roll. It counts in bytes, so one entry
// serves every dtype.
#pragma once

#include "common/dense_walker.h"
#include "common/run_copy.h"
#include "common/tile_queue.h"

namespace ak {

template <bool kLoadsAny, bool kFillsAny>
struct Moves {
    static constexpr bool kLoads = kLoadsAny;
    static constexpr bool kFills = kFillsAny;
    static constexpr bool kRolls = kLoads && kFills;
};
using CopyBytes = Moves<true, false>;
using FillBytes = Moves<false, true>;
// A row is two runs, so tiles are cut at the wrap, and misalignment stays on the GM side.
// With a mode of 1, the run that wraps takes the constant.
using RollBytes = Moves<true, true>;

template <typename Tiling, typename Move>
class DenseMoveKernel {
public:
    __aicore__ inline void Init(AscendC::TPipe& pipe, GM_ADDR* pointers, const Tiling& tiling) {
        tiling_ = &tiling;
        header_ = &tiling.header;
        walker_.Init(pointers, tiling);
        const uint32_t bytes = RoundUp(header_->tile_count, kRepeatBytes);
        if constexpr (Move::kLoads) queue_.Init(pipe, header_->buffers, bytes);
        if (Move::kFills && (!Move::kRolls || header_->mode != 0)) fill_.Init(pipe, bytes);
    }

    __aicore__ inline void Process() {
        while (walker_.Next()) {
            int64_t distance = 0;
            bool fills = !Move::kLoads;
            if constexpr (Move::kRolls) fills = CutAtWrap(distance) && header_->mode != 0;
            CopyOut(fills ? fill_.Get(tiling_->scalars.constant, walker_.count()) : CopyIn(distance));
        }
        if constexpr (Move::kLoads) queue_.Free();
        if constexpr (Move::kFills) fill_.Free();
    }

private:
    // Returns whether the tile wraps, and gives the bytes from it to its source.
    __aicore__ inline bool CutAtWrap(int64_t& distance) {
        const int64_t row = header_->row_length, shift = header_->shift;
        const int64_t column = walker_.position() % row, split = shift < 0 ? row + shift : shift;
        const bool before = column < split, wraps = before == (shift >= 0);
        // The tile after a cut gets back onto a granule.
        const int64_t off_granule = walker_.position() & (header_->split.granule - 1);
        walker_.Shorten(Least((before ? split : row) - column, header_->tile_count - off_granule));
        distance = before ? row - split : -split;
        return wraps;
    }

    __aicore__ inline const Bytes& CopyIn(int64_t distance) {
        LoadRun(queue_.Alloc(), walker_.Gm(1, walker_.position() + distance, true), walker_.count());
        return queue_.HandOver();
    }

    __aicore__ inline void CopyOut(const Bytes& tile) {
        StoreRun(walker_.Gm(0, walker_.position(), false), tile, walker_.count());
    }

    const Tiling* tiling_;
    const DenseHeader* header_;
    DenseWalker<Tiling> walker_;
    ThroughQueue queue_;
    FillTile fill_;
};

}  // namespace ak
