// Finding each block's largest value, and applying a scale to each block. All of it is in float.
#pragma once

#include "common/blocks.h"

namespace ak {

constexpr uint32_t kFloatLanes = kRepeatBytes / 4;

// dst[b] = the largest of block b, or NaN if it has one. A short block must be padded with zeros. It
// overwrites `values`, and `work` holds an eighth as many floats.
__aicore__ inline void BlockMaxima(const Bytes& dst, const Bytes& values, const Bytes& work,
                                   const Blocks& blocks, uint32_t count) {
    const uint32_t block_count = blocks.In(count);
    Bytes from = values, to = work;
    uint32_t left = blocks.padded_size();  // Candidates in each block.
    // On A2, a maximum of 8 takes a seventh of the time of a longer one.
    for (; left >= 64; left /= 8) {
        vec::BlockReduceMax<float>(to, from, block_count * left);
        const Bytes written = to;
        to = from;
        from = written;
    }
    if (left == 8) return vec::BlockReduceMax<float>(dst, from, block_count * left);
    vec::WholeReduceMax<float>(dst, from, left, block_count);
}

// Fills 32 bytes of `dst` with each of `count` floats, in whole groups of eight.
__aicore__ inline void SpreadScales(const Bytes& dst, const Bytes& scales, uint32_t count) {
    const uint32_t groups = CeilDiv(count, 8u);
    for (uint32_t done = 0; done < groups; done += kMaxRepeats) {
        AscendC::Brcb(vec::As<uint32_t>(dst[done * kRepeatBytes]),
                      vec::As<uint32_t>(scales[done * kBlockBytes]),
                      static_cast<uint8_t>(Least(groups - done, kMaxRepeats)), {1, 8});
    }
    AscendC::PipeBarrier<PIPE_V>();
}

// Multiplies each block of `src` by its own scale. `work` holds 8 floats for each block.
__aicore__ inline void ScaleBlocks(const Bytes& dst, const Bytes& src, const Bytes& scales, const Bytes& work,
                                   const Blocks& blocks, uint32_t count) {
    const uint32_t block_count = blocks.In(count), size = blocks.padded_size();
    SpreadScales(work, scales, block_count);

    // One instruction repeats either down all the blocks or along one. Long blocks are few.
    const bool along = size > 8 * kFloatLanes;
    const vec::Strides pitch = {1, static_cast<uint8_t>(along ? 8 : size / 8)};
    const vec::Repeats repeats = {Least(size, kFloatLanes),
                                  along ? size / kFloatLanes : block_count,
                                  pitch,
                                  pitch,
                                  {0, static_cast<uint8_t>(along ? 0 : 1)}};
    for (uint32_t i = 0; i < (along ? block_count : CeilDiv(size, kFloatLanes)); ++i) {
        const uint32_t start = 4 * i * (along ? size : kFloatLanes);
        vec::MulStrided<float>(dst[start], src[start], work[along ? i * kBlockBytes : 0], repeats);
    }
}

}  // namespace ak
