// y = table[code] * the block's scale, in float and rounded once, for codes of 8 bits and of 4. The cpu back
// end has a form of its own, in csrc/cpu/overrides.
#pragma once

#include "block_casts/tables.h"
#include "common/block_scales.h"
#include "common/floats.h"

namespace ak {

// `work` holds a plane of words, and another unless the result is float.
template <typename Out>
__aicore__ inline void ExpandBytes(const Bytes& y, const Bytes& codes, const Bytes& table,
                                   const Bytes& scales, const Bytes& work, const Blocks& blocks,
                                   uint32_t count) {
    const Bytes values = kSame<Out, float> ? y : Words(work, blocks.Padded(count)).Plane(1);
    Decode(values, codes, table, work, count);
    ScaleBlocks(values, values, scales, work, blocks, count);
    if constexpr (!kSame<Out, float>) vec::Cast<float, Out>(y, values, AscendC::RoundMode::CAST_RINT, count);
}

// Gather is the slow step, so nothing follows it: each block's 16 results are worked out first, and Gather
// picks among those.
template <typename Out>
class NibbleExpander {
public:
    // `room` starts with so many bytes that last from tile to tile. The blocks' results come next, and then a
    // word for each element, and 2 KB more. The scales may lie where the results will.
    static constexpr uint32_t kLastingBytes = 8192;

    __aicore__ static inline void Prepare(const Bytes& room, const Blocks& blocks) {
        // For each element of a chunk, kFirstResult + 16 * its block. They are made two to a word.
        const uint32_t count = Least(Chunk(blocks), blocks.capacity()) / 2;
        const Words pairs(room, count);
        vec::Iota(room, 0, count);
        pairs.Right(room, room, blocks.shift() - 1);
        pairs.Muls(room, room, 16 * 0x10001);
        pairs.Adds(room, room, kFirstResult * 0x10001);
    }

    __aicore__ static inline void Expand(const Bytes& y, const Bytes& packed, const Bytes& table,
                                         const Bytes& scales, const Bytes& room, const Blocks& blocks,
                                         uint32_t count) {
        const Bytes &starts = room, results = room[kLastingBytes];
        const Bytes offsets = results[RoundUp(blocks.In(count), 8) * kResultBytes];
        ScaleTable(results, table, scales, offsets, blocks.In(count));

        // A byte times this has its high nibble at the top of the word's first half, and its low nibble at
        // the top of the second.
        const Bytes& nibbles = y;
        const uint32_t bytes = (count + 1) / 2, chunk = Chunk(blocks);
        BytesToWords(nibbles, packed, offsets, bytes);
        vec::Muls<int32_t>(nibbles, nibbles, (1 << 28) + (1 << 8), bytes);
        vec::ShiftRight<uint16_t>(nibbles, nibbles, 12, count);
        for (uint32_t done = 0; done < count; done += chunk) {
            const Bytes part = nibbles[2 * done];
            vec::Or(part, part, starts, 2 * Least(chunk, count - done));
        }
        vec::Cast<half, int32_t>(offsets, nibbles, AscendC::RoundMode::CAST_TRUNC, count);
        for (uint32_t done = 0; done < count; done += chunk) {
            vec::Gather<Out>(y[done * sizeof(Out)], room[kLastingBytes - 1024 * sizeof(Out)],
                             offsets[4 * done], (done >> blocks.shift()) * kResultBytes,
                             Least(chunk, count - done));
        }
    }

private:
    static constexpr uint32_t kResultBytes = 16 * sizeof(Out);  // Of one block.
    // The half with the bits kFirstResult + i is (1024 + i) * sizeof(Out), for i up to 1023. So one Cast
    // turns indices into byte offsets, and one Gather serves a chunk of up to 64 blocks.
    static constexpr int32_t kFirstResult = sizeof(Out) == 2 ? 0x6800 : 0x6C00;
    static constexpr uint32_t kLongestChunk = kLastingBytes / 2;

    __aicore__ static inline uint32_t Chunk(const Blocks& blocks) {
        return Least(64 * blocks.size(), kLongestChunk);
    }

    // results[block][i] = table[i] * scales[block]
    __aicore__ static inline void ScaleTable(const Bytes& results, const Bytes& table, const Bytes& scales,
                                             const Bytes& work, uint32_t block_count) {
        const uint32_t eights = CeilDiv(block_count, 8u);
        const Bytes spread = work, products = kSame<Out, float> ? results : work[eights * kRepeatBytes];
        SpreadScales(spread, scales, block_count);
        for (uint32_t half_at = 0; half_at < 2 * kBlockBytes; half_at += kBlockBytes) {
            vec::MulStrided<float>(products[half_at], spread, table[half_at],
                                   {kFloatLanes, eights, {2, 16}, {1, 8}, {0, 0}});
        }
        if constexpr (!kSame<Out, float>) {
            vec::Cast<float, Out>(results, products, AscendC::RoundMode::CAST_RINT, 16 * block_count);
        }
    }
};

}  // namespace ak
