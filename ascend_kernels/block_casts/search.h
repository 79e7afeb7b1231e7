// Finds each value's place among 255 sorted midpoints. The cpu back end has a form of its own, in
// csrc/cpu/overrides.
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"

namespace ak {

class Search {
public:
    __aicore__ inline void Prepare(const Bytes& midpoints, AscendC::TPipe& pipe) {
        Synchronise<AscendC::HardEvent::V_S>(pipe);
        for (int32_t part = 1; part < kParts; ++part) {
            part_ends_[part - 1] = vec::As<float>(midpoints).GetValue(part * kPartBytes / 4 - 1);
        }
    }

    // Counts the midpoints below each value of the first plane. The count is kept as a byte offset in a
    // float, because A2 selects only floats.
    __aicore__ inline void Run(const Bytes& codes, const Bytes& midpoints, const Words& planes,
                               uint32_t count) const {
        const Bytes x = planes.Plane(0), found = planes.Plane(1), offsets = planes.Plane(2),
                    other = planes.Plane(3);
        const Bytes& stays = offsets;  // A bit for each element.
        const uint32_t whole_repeats = RoundUp(count, kFloatLanes);
        vec::Duplicate<float>(found, 0.0f, count);
        for (int32_t part = 1; part < kParts; ++part) {
            AscendC::CompareScalar(stays, vec::As<float>(x), part_ends_[part - 1], AscendC::CMPMODE::LE,
                                   whole_repeats);
            AscendC::PipeBarrier<PIPE_V>();
            AscendC::Select(vec::As<float>(found), stays, vec::As<float>(found),
                            static_cast<float>(part * kPartBytes), AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE,
                            count);
            AscendC::PipeBarrier<PIPE_V>();
        }
        for (int32_t leap = kPartBytes / 2;; leap /= 2) {
            vec::Cast<float, int32_t>(offsets, found, AscendC::RoundMode::CAST_TRUNC, count);
            if (leap < 4) break;
            LookUp<256>(other, midpoints, offsets, static_cast<uint32_t>(leap - 4), count);
            vec::Compare<float>(stays, x, other, AscendC::CMPMODE::LE, whole_repeats);
            vec::Adds<float>(other, found, static_cast<float>(leap), count);
            AscendC::Select(vec::As<float>(found), stays, vec::As<float>(found), vec::As<float>(other),
                            AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE, count);
            AscendC::PipeBarrier<PIPE_V>();
        }
        vec::ShiftRight<uint32_t>(offsets, offsets, 2, count);
        WordsToBytes(codes, offsets, other, count);
    }

private:
    // A Gather costs as much as a dozen other instructions, so the search starts with plain comparisons.
    static constexpr int32_t kParts = 8, kPartBytes = kCodeBytes / kParts;
    float part_ends_[kParts - 1];
};

}  // namespace ak
