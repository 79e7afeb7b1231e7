// The copies that move one tile of a strided operand between GM and UB.
//
// A burst is one contiguous run. One DataCopyPad moves up to 4,095 of them, at a fixed gap in GM, and each
// starts on a 32-byte block of UB. Further axes take a DataCopyPad for each index.
#pragma once

#include "common/bursts.h"
#include "common/tiling.h"

namespace ak {

template <typename Walker>
class TileCopy {
public:
    __aicore__ inline TileCopy(const Walker& walker, const Access& access)
        : walker_(walker),
          access_(access),
          bursts_(access.burst_axis == kNoAxis ? 1 : walker.Extent(access.burst_axis)),
          burst_bytes_(walker.Span(access, access.run_axes) * access.width) {}

    // The bytes that Store reads of a uniform tile.
    __aicore__ inline uint32_t UniformBytes() const { return bursts_ * RoundUp(burst_bytes_, kBlockBytes); }

    __aicore__ inline void Load(const Bytes& tile, GM_ADDR* pointers) const {
        Move<true>(tile, pointers, false);
    }

    // A uniform tile is one repeated element, so it needs no pitch.
    __aicore__ inline void Store(const Bytes& tile, GM_ADDR* pointers, bool uniform) const {
        Move<false>(tile, pointers, uniform);
    }

private:
    template <bool kLoad>
    __aicore__ inline void Move(const Bytes& tile, GM_ADDR* pointers, bool uniform) const {
        const uint32_t ub_width = uniform ? 0 : access_.width;
        int64_t gm_pitch = burst_bytes_;
        uint32_t ub_pitch = burst_bytes_;
        if (bursts_ > 1) {
            gm_pitch = walker_.Stride(access_.operand, access_.burst_axis);
            ub_pitch = uniform ? burst_bytes_ : access_.pitch[access_.burst_axis] * ub_width;
        }

        const GmBytes tensor = InGm(pointers[access_.operand] + walker_.MemberOffset(access_.operand), 0,
                                    kLoad && access_.bypass_l2);
        int64_t gm = walker_.Offset(access_);
        if constexpr (kCopiesPlanes) {
            for (uint32_t axis = 0; bursts_ > 1 && axis < kMaxAxes; ++axis) {
                if (access_.loop_axes != 1u << axis || access_.pitch[axis] * ub_width != bursts_ * ub_pitch)
                    continue;
                return CopyBursts<kLoad>(tile, ub_pitch, tensor[static_cast<uint64_t>(gm)], gm_pitch, bursts_,
                                         burst_bytes_, walker_.Extent(axis),
                                         walker_.Stride(access_.operand, axis));
            }
        }
        uint32_t ub = 0, index[kMaxAxes] = {};
        do {
            CopyBursts<kLoad>(tile[ub], ub_pitch, tensor[static_cast<uint64_t>(gm)], gm_pitch, bursts_,
                              burst_bytes_);
        } while (Advance(index, gm, ub, ub_width));
    }

    // Counts through the loop axes. Returns false after the last index.
    __aicore__ inline bool Advance(uint32_t* index, int64_t& gm, uint32_t& ub, uint32_t ub_width) const {
        for (uint32_t axes = access_.loop_axes, axis = 0; axes != 0; axes >>= 1, ++axis) {
            if ((axes & 1) == 0) continue;
            const bool more = index[axis] + 1 < walker_.Extent(axis);
            const int32_t by = more ? 1 : -static_cast<int32_t>(index[axis]);
            index[axis] += by;
            gm += by * walker_.Stride(access_.operand, axis);
            ub += by * access_.pitch[axis] * ub_width;
            if (more) return true;
        }
        return false;
    }

    const Walker& walker_;
    const Access& access_;
    uint32_t bursts_;
    uint32_t burst_bytes_;
};

}  // namespace ak
