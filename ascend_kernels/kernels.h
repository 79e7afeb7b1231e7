// The kernel entries. Include this in one translation unit for each architecture.
#pragma once

#include "assign/assign.h"
#include "assign_sub/assign_sub.h"
#include "cast/cast.h"
#include "common/entry.h"
#include "masked_fill/masked_fill.h"
#include "roll/roll.h"

// X(entry, kernel, pointers, tiling struct, (tiling keys)). The host refuses other keys.
// clang-format off
#define AK_ENTRIES(X)                                                                                       \
    X(assign, assign, 2, Tiling, (1, 2, 4, 8, 16, 11, 12, 14, 18, 26), )                                    \
    X(assign_sub, assign_sub, 2, Tiling, (101, 102, 103, 104, 105, 106, 107, 108), )                        \
    X(cast, cast, 2, Tiling, (1, 2, 3, 4, 5, 6, 7, 8, 9), )                                                 \
    X(masked_fill, masked_fill, 4, Tiling, (0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 16, 17, 27, 33, 35, 36), ) \
    X(roll, roll, 2, Tiling, (10000, 20000, 30000, 30001, 40000, 50000, 50001), )
// clang-format on
