// Walks one core's share of a dense launch, tile by tile.
#pragma once

#include "common/run_copy.h"
#include "common/tiling.h"

namespace ak {

struct Granules {
    int64_t first;
    int64_t end;
};

__aicore__ inline Granules GranulesOfThisCore(const CoreSplit& split) {
    const int64_t core = AscendC::GetBlockIdx(), longer = split.longer_cores;
    const int64_t first = core * split.granules_per_core + Least(core, longer);
    return {first, first + split.granules_per_core + (core < longer ? 1 : 0)};
}

template <typename Tiling>
class DenseWalker {
public:
    __aicore__ inline void Init(GM_ADDR* pointers, const Tiling& tiling) {
        pointers_ = pointers;
        tiling_ = &tiling;
        const CoreSplit& split = tiling.header.split;
        const Granules own = GranulesOfThisCore(split);
        offset_ = own.first * split.granule;
        end_ = Least(own.end * split.granule, tiling.header.count);
        if constexpr (Tiling::kIsList) {
            // Bisects for the member before this core's first.
            for (uint32_t leap = 128; leap != 0; leap /= 2) {
                const uint32_t later = members_passed_ + leap;
                const bool passed = later < tiling.header.member_count && tiling.ends[later - 1] <= offset_;
                members_passed_ = passed ? later : members_passed_;
            }
            if (members_passed_ != 0) member_start_ = NextStart(members_passed_ - 1);
        }
    }

    __aicore__ inline bool Next() {
        offset_ += count_;
        int64_t stop = end_;
        if constexpr (Tiling::kIsList) {
            if (offset_ == tiling_->ends[members_passed_]) {
                offset_ = member_start_ = NextStart(members_passed_++);
            }
            if (offset_ >= end_) return false;
            stop = Least<int64_t>(stop, tiling_->ends[members_passed_]);
        }
        count_ = static_cast<uint32_t>(Least<int64_t>(tiling_->header.tile_count, stop - offset_));
        return count_ != 0;
    }

    // Ends this tile early.
    __aicore__ inline void Shorten(int64_t count) {
        count_ = static_cast<uint32_t>(Least<int64_t>(count_, count));
    }

    __aicore__ inline uint32_t count() const { return count_; }
    // Of the tile's first element in its tensor.
    __aicore__ inline int64_t position() const { return offset_ - member_start_; }

    // Among those of this launch.
    __aicore__ inline uint32_t member() const { return members_passed_; }

    __aicore__ inline uint32_t place() const {
        if constexpr (Tiling::kIsList) return tiling_->places[Tiling::kHasPlaces ? members_passed_ : 0];
        return tiling_->header.place;
    }

    __aicore__ inline GM_ADDR Tensor(uint32_t operand) const {
        GM_ADDR tensor = pointers_[operand];
        if constexpr (Tiling::kIsList) tensor += tiling_->offsets[members_passed_][operand];
        return tensor;
    }

    // The operand's memory from `byte` on. Without `may_bypass`, no code is spent on testing the plan.
    __aicore__ inline GmBytes Gm(uint32_t operand, int64_t byte, bool may_bypass) const {
        return InGm(Tensor(operand), byte, may_bypass && (tiling_->header.bypass_l2 >> operand & 1) != 0);
    }

private:
    // A list's granule is a power of two.
    __aicore__ inline int64_t NextStart(uint32_t member) const {
        const int64_t granule = tiling_->header.split.granule;
        return (tiling_->ends[member] + granule - 1) & -granule;
    }

    GM_ADDR* pointers_;
    const Tiling* tiling_;
    int64_t offset_;
    int64_t end_;
    uint32_t count_ = 0;
    uint32_t members_passed_ = 0;
    int64_t member_start_ = 0;
};

}  // namespace ak
