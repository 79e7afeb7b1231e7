// A body is the part of a kernel that differs between operators: what it computes on one tile.
#pragma once

#include "common/rounding.h"
#include "common/scalar_reader.h"
#include "common/tiling.h"

namespace ak {

// The state that a body has beside its tiles.
template <typename OwnScalars>
struct BasicContext {
    OwnScalars scalars;
    uint32_t mode;
    Bytes temp;  // Its contents last for one step.
    StochasticRounder rounder;
};
using Context = BasicContext<Scalars>;

// Bodies derive from this, and redefine what differs.
template <typename OperandRoles>
struct Body {
    using Roles = OperandRoles;
    using Context = BasicContext<typename Roles::Scalars>;
    static constexpr bool kOnlyMoves = false;  // It has no Compute: the output is its one input.
    static constexpr bool kRolls = false;
    static constexpr bool kMayRound = false;         // A strided body whose steps may round stochastically.
    static constexpr bool kStochastic = false;       // A dense body that calls the rounder.
    static constexpr bool kTakesNumber = false;      // A dense body whose null input is Scalars::constant.
    static constexpr bool kHasMemberScalar = false;  // A dense body whose last operand is 0-d.
    static constexpr bool kHasBlocks = false;        // See common/blocks.h.
    static constexpr bool kMayStream = false;        // A dense body whose plan may store past L2.

    // `addresses` are the entry's pointers after the operands. One that is not null replaces a number of
    // the context by a tensor's, so that a captured graph follows the tensor's changes.
    __aicore__ static inline void ReadDeviceScalars(Context&, AscendC::TPipe&, GM_ADDR* /*addresses*/) {}

    // Whether a dense launch is to write nothing.
    __aicore__ static inline bool Skips(const Context&) { return false; }
};

template <typename Body>
__aicore__ inline void InitContext(typename Body::Context& context, AscendC::TPipe& pipe, GM_ADDR* pointers,
                                   const typename Body::Roles::Scalars& scalars, uint32_t mode,
                                   uint32_t temp_bytes) {
    context.scalars = scalars;
    context.mode = mode;
    if (temp_bytes != 0) {
        // Copy is documented only between different positions, and a broadcast copies from here.
        AscendC::TBuf<AscendC::TPosition::VECIN> buffer;
        pipe.InitBuffer(buffer, temp_bytes);
        context.temp = buffer.template Get<uint8_t>();
    }
    Body::ReadDeviceScalars(context, pipe, pointers + Body::Roles::kOperands);
}

}  // namespace ak
