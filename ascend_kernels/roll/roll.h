// y = x rolled along any number of dimensions. Where rows are long, tiles are cut at the wrap and each piece
// is a plain copy. Short rows are loaded whole, and rolled in UB by Gather.
#pragma once

#include "common/dense_move.h"
#include "common/strided_kernel.h"

namespace ak {

struct StridedRoll : MoveBody {
    static constexpr bool kRolls = true;
};

}  // namespace ak

// clang-format off
#define AK_ROLL_ENTRIES(X)                                                                             \
    AK_DENSE_ENTRY(X, roll, rows, 2, (10000, 20000, 30000, 30001, 40000), DenseMoveKernel, RollBytes) \
    AK_STRIDED_ENTRIES(X, roll, 2, Writes<2>, (10000, 20000, 30000, 30001, 40000, 50000, 50001), StridedRoll)
// clang-format on
