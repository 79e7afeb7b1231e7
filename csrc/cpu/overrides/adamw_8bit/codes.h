// The cpu back end's build finds this before the chips' adamw_8bit/codes.h.
//
// A chip takes a dozen instructions for each of these, some of them across lanes. The host has a loop for
// each, and they stay in one pass with the instructions around them: a scale in 16 bits is one bit for each
// element of its block, so to Deferred it is just like a comparison's result.
#pragma once

#include "adamw/tile.h"
#include "adamw_8bit/format.h"

namespace ak {

class MomentCodes {
public:
    // A deferred loop may run on past a tile's end, so a partial block is a tile of its own, which runs at
    // once.
    static uint32_t TileLength(uint32_t count) {
        return count < kMomentBlock ? count : count & -kMomentBlock;
    }

    explicit MomentCodes(const AdamWTile& tile)
        : tile_(tile), blocks_(CeilDiv(tile.count, kMomentBlock)), scales_(tile.outputs[kParam]) {
        vec::Cast<uint8_t, uint16_t>(scales_, tile.inputs[kScales], AscendC::RoundMode::CAST_NONE, blocks_);
    }

    Bytes LoadSecond() const { return Decode(cpu::DecodeSecondMoments, kExpAvgSq); }
    Bytes LoadFirst() const { return Decode(cpu::DecodeFirstMoments, kExpAvg); }

    void StoreSecond(const Bytes& v) const {
        cpu::HostCore::Current().Compute({{cpu::Op::kCompares, cpu::Type::kU8, cpu::Type::kFloat, 0,
                                           tile_.count, scales_.ref, v.ref, tile_.work.ref},
                                          cpu::ChooseMomentScales});
        vec::Cast<uint16_t, uint8_t>(tile_.outputs[kScales], scales_, AscendC::RoundMode::CAST_NONE, blocks_);
        Encode(cpu::EncodeSecondMoments, kExpAvgSq, v, tile_.work);
    }

    void StoreFirst(const Bytes& m) const { Encode(cpu::EncodeFirstMoments, kExpAvg, m, tile_.draw); }

private:
    Bytes Decode(cpu::Loop loop, uint32_t operand) const {
        RunWithScales(loop, {cpu::Op::kCast, cpu::Type::kFloat, cpu::Type::kU8, 0, tile_.count,
                             tile_.work.ref, tile_.inputs[operand].ref});
        return tile_.work;
    }

    void Encode(cpu::Loop loop, uint32_t operand, const Bytes& moment, const Bytes& random) const {
        RunWithScales(loop, {cpu::Op::kCast, cpu::Type::kU8, cpu::Type::kFloat, 0, tile_.count,
                             tile_.outputs[operand].ref, moment.ref, random.ref});
    }

    void RunWithScales(cpu::Loop loop, cpu::Instruction instruction) const {
        instruction.bits = scales_.ref;
        instruction.mode = tile_.has_tiny_eps;
        cpu::HostCore::Current().Compute({instruction, loop});
    }

    const AdamWTile& tile_;
    uint32_t blocks_;
    Bytes scales_;
};

}  // namespace ak
