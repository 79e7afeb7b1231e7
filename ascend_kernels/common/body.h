// A body is the part of a kernel that differs between operators: what it computes on one tile.
#pragma once

#include "common/rounding.h"
#include "common/run_copy.h"
#include "common/tiling.h"

namespace ak {

// Bodies derive from this, and redefine what differs.
template <typename OperandRoles>
struct Body {
    using Roles = OperandRoles;
    static constexpr bool kOnlyMoves = false;  // It has no Compute: the output is its one input.
    static constexpr bool kRolls = false;
    static constexpr bool kHasAlpha = false;     // The entry has a pointer for Scalars::alpha,
    static constexpr bool kHasSeed = false;      // and one for Scalars::seed.
    static constexpr bool kStochastic = false;   // A dense body that calls the rounder.
    static constexpr bool kTakesNumber = false;  // A dense body whose null input is Scalars::constant.
};

// What a body has beside its tiles.
struct Context {
    Scalars scalars;
    uint32_t mode;
    Bytes temp;  // Its contents last for one step.
    StochasticRounder rounder;
};

__aicore__ inline float FloatFromBits(uint32_t bits) {
    union {
        uint32_t bits;
        float value;
    } both = {bits};
    return both.value;
}

// Reads a number through UB, because the scalar unit's own cache of GM may be stale.
template <uint32_t kWords>
__aicore__ inline void ReadScalar(AscendC::TPipe& pipe, GM_ADDR address, uint32_t* words) {
    AscendC::TBuf<AscendC::TPosition::VECIN> buffer;
    pipe.InitBuffer(buffer, kBlockBytes);
    const Bytes block = buffer.template Get<uint8_t>();
    LoadRun(block, InGm(address, 0, false), 4 * kWords);
    const auto loaded = static_cast<int32_t>(pipe.FetchEventID(AscendC::HardEvent::MTE2_S));
    AscendC::SetFlag<AscendC::HardEvent::MTE2_S>(loaded);
    AscendC::WaitFlag<AscendC::HardEvent::MTE2_S>(loaded);
    for (uint32_t i = 0; i < kWords; ++i) words[i] = vec::As<uint32_t>(block).GetValue(i);
}

// A scalar whose pointer is not null is a tensor, so a captured graph follows its changes.
template <typename Body>
__aicore__ inline void InitContext(Context& context, AscendC::TPipe& pipe, GM_ADDR* pointers,
                                   const Scalars& scalars, uint32_t mode, uint32_t temp_bytes) {
    constexpr uint32_t kAlpha = Body::Roles::kOperands, kSeed = kAlpha + (Body::kHasAlpha ? 1 : 0);
    context.scalars = scalars;
    context.mode = mode;
    if (temp_bytes != 0) {
        // Copy is documented only between different positions, and a broadcast copies from here.
        AscendC::TBuf<AscendC::TPosition::VECIN> buffer;
        pipe.InitBuffer(buffer, temp_bytes);
        context.temp = buffer.template Get<uint8_t>();
    }
    if constexpr (Body::kHasAlpha) {
        if (pointers[kAlpha] != nullptr) ReadScalar<1>(pipe, pointers[kAlpha], context.scalars.alpha);
    }
    if constexpr (Body::kHasSeed) {
        if (pointers[kSeed] != nullptr) ReadScalar<2>(pipe, pointers[kSeed], context.scalars.seed);
    }
}

}  // namespace ak
