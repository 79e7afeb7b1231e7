// Moments in 8 bits. The cpu back end has a form of its own, in csrc/cpu/overrides.
//
// A block of 16 elements has one scale, s = 2^(byte - 127). Each code is 8 bits of a half:
//
//     half    sign  e e e e e  f f f f f f f f f f
//     m / s   +-----------------+
//     v / s^2       +-------------+
//
// As s is a power of two, encoding only adds a draw, moves the exponent and drops bits. That is done on the
// floats' upper halves, which have twice as many lanes.
#pragma once

#include "adamw/tile.h"
#include "adamw_8bit/format.h"
#include "common/float8.h"
#include "common/high_halves.h"
#include "common/rearrange.h"

namespace ak {

class MomentCodes {
public:
    // How many of `count` elements can be one tile.
    __aicore__ static inline uint32_t TileLength(uint32_t count) { return count; }

    // An output that is still to be written serves as scratch.
    __aicore__ inline explicit MomentCodes(const AdamWTile& tile)
        : tile_(tile),
          count_(tile.count),
          blocks_(CeilDiv(count_, kMomentBlock)),
          halves_(tile.outputs[kParam]),
          per_block_(tile.outputs[kExpAvg]),
          spare_per_block_(tile.outputs[kExpAvgSq]) {
        Widen<int32_t>(per_block_, tile.inputs[kScales], spare_per_block_, blocks_);
        vec::ShiftLeft<uint32_t>(per_block_, per_block_, 23, blocks_);
        // No draw is made until both moments are loaded. 16 floats take two blocks of UB.
        SpreadToBlocks(tile.draw, per_block_, 4, blocks_, 2);
        SpreadToBlocks(tile.draw[kBlockBytes], per_block_, 4, blocks_, 2);
    }

    __aicore__ inline Bytes LoadSecond() const {
        Decode(tile_.inputs[kExpAvgSq], 7);
        Scale();
        return Scale();
    }

    __aicore__ inline Bytes LoadFirst() const {
        if constexpr (kHasAllLaneTypes) {
            CastFromE5m2(tile_.work, tile_.inputs[kExpAvg], count_);
        } else {
            Decode(tile_.inputs[kExpAvg], 8);
        }
        return Scale();
    }

    // Also chooses the scales. `work` holds the hash from which the draw was cut.
    __aicore__ inline void StoreSecond(const Bytes& v) const {
        const Bytes &work = tile_.work, offset = SecondHalfOfWork();
        vec::ShiftRight<uint32_t>(work, work, 12, count_);
        Round(v);
        ChooseScales();
        vec::Muls<int16_t>(spare_per_block_, per_block_, 16, blocks_);
        SpreadToBlocks(offset, spare_per_block_, 2, blocks_, 1);

        vec::ShiftRight<uint16_t>(halves_, halves_, 4, count_);
        vec::Sub<int16_t>(work, halves_, offset, count_);
        // A v that rounded to 0 would leave m to be divided by eps alone. So it stays 0 only if it is under
        // 2^-129, and eps is large enough to hide that.
        vec::Maxs<int16_t>(work, work, kLeastNormalSecond, count_);
        if (!tile_.has_tiny_eps) vec::Min<int16_t>(work, work, halves_, count_);
        vec::Mins<int16_t>(work, work, kInfiniteSecond, count_);
        Narrow(tile_.outputs[kExpAvgSq], work, count_);
    }

    __aicore__ inline void StoreFirst(const Bytes& m) const {
        const Bytes &work = tile_.work, offset = SecondHalfOfWork();
        vec::ShiftLeft<uint32_t>(work, tile_.draw, 5, count_);
        Round(m);
        vec::Adds<int16_t>(per_block_, per_block_, kFirstExponentOffset, blocks_);
        vec::Muls<int16_t>(per_block_, per_block_, 4, blocks_);
        SpreadToBlocks(offset, per_block_, 2, blocks_, 1);

        vec::ShiftLeft<uint16_t>(work, halves_, 1, count_);
        vec::ShiftRight<uint16_t>(work, work, 6, count_);
        vec::Sub<int16_t>(work, work, offset, count_);
        vec::Maxs<int16_t>(work, work, 0, count_);
        vec::Mins<int16_t>(work, work, kLargestFirst, count_);
        vec::ShiftRight<uint16_t>(halves_, halves_, 15, count_);
        vec::ShiftLeft<uint16_t>(halves_, halves_, 7, count_);
        vec::Or(work, work, halves_, 2 * count_);
        Narrow(tile_.outputs[kExpAvg], work, count_);
    }

private:
    static constexpr uint32_t kHalvesInRepeat = kRepeatBytes / 2;

    __aicore__ inline Bytes SecondHalfOfWork() const {
        return tile_.work[2 * RoundUp(count_, kHalvesInRepeat)];
    }

    // Puts the codes' values in `work`.
    __aicore__ inline void Decode(const Bytes& codes, uint16_t shift) const {
        Widen<int16_t>(halves_, codes, halves_, count_);
        vec::ShiftLeft<uint16_t>(halves_, halves_, shift, count_);
        vec::Cast<half, float>(tile_.work, halves_, AscendC::RoundMode::CAST_NONE, count_);
    }

    __aicore__ inline Bytes Scale() const {
        vec::Mul<float>(tile_.work, tile_.work, tile_.draw, count_);
        return tile_.work;
    }

    // Adds the draw in `work`, and keeps the upper halves.
    __aicore__ inline void Round(const Bytes& moment) const {
        vec::Add<int32_t>(tile_.work, tile_.work, moment, count_);
        HighHalves(halves_, tile_.work, count_);
    }

    // Stores the least scales under which each block's finite v fit, and keeps their levels.
    __aicore__ inline void ChooseScales() const {
        const Bytes& keys = tile_.work;
        if (count_ % kMomentBlock != 0) {
            AscendC::Duplicate(vec::As<int16_t>(keys[(blocks_ - 1) * kBlockBytes]), int16_t{0}, kMomentBlock);
            AscendC::PipeBarrier<PIPE_V>();
        }
        // One more in the exponent carries an infinity or a NaN out of it, so that it cannot spoil its block.
        // Halved, every key is then a finite half, which is what the chips can reduce.
        vec::Adds<int16_t>(keys, halves_, 0x80, count_);
        vec::ShiftRight<int16_t>(keys, keys, 1, count_);
        vec::BlockReduceMax<half>(per_block_, keys, count_);
        vec::ShiftRight<int16_t>(per_block_, per_block_, 7, blocks_);
        vec::Adds<int16_t>(per_block_, per_block_, -kLevelOffset, blocks_);
        vec::Maxs<int16_t>(per_block_, per_block_, 0, blocks_);
        vec::Adds<int16_t>(spare_per_block_, per_block_, kLeastScale, blocks_);
        Narrow(tile_.outputs[kScales], spare_per_block_, blocks_);
    }

    // A2 converts bytes only to and from half. `room` may be `dst` if that has 16-bit lanes.
    template <typename Signed>
    __aicore__ static inline void Widen(const Bytes& dst, const Bytes& bytes, const Bytes& room,
                                        uint32_t count) {
        if constexpr (!kHasAllLaneTypes) {
            vec::Cast<uint8_t, half>(room, bytes, AscendC::RoundMode::CAST_NONE, count);
            vec::Cast<half, Signed>(dst, room, AscendC::RoundMode::CAST_RINT, count);
        } else if constexpr (sizeof(Signed) == 2) {
            vec::Cast<uint8_t, uint16_t>(dst, bytes, AscendC::RoundMode::CAST_NONE, count);
        } else {
            vec::Cast<uint8_t, uint32_t>(dst, bytes, AscendC::RoundMode::CAST_NONE, count);
        }
    }

    // Overwrites `lanes`.
    __aicore__ static inline void Narrow(const Bytes& bytes, const Bytes& lanes, uint32_t count) {
        if constexpr (kHasAllLaneTypes) {
            vec::Cast<uint16_t, uint8_t>(bytes, lanes, AscendC::RoundMode::CAST_NONE, count);
        } else {
            vec::Cast<int16_t, half>(lanes, lanes, AscendC::RoundMode::CAST_RINT, count);
            vec::Cast<half, uint8_t>(bytes, lanes, AscendC::RoundMode::CAST_RINT, count);
        }
    }

    const AdamWTile& tile_;
    uint32_t count_;
    uint32_t blocks_;
    Bytes halves_;
    Bytes per_block_;
    Bytes spare_per_block_;
};

}  // namespace ak
