// ref = value, for one dtype. Only bits move, so the key gives just the element's width.
#pragma once

#include "common/dense_move.h"
#include "common/strided_kernel.h"

// clang-format off
#define AK_ASSIGN_KEYS (1, 2, 4, 8, 16, 11, 12, 14, 18, 26)
#define AK_ASSIGN_ENTRIES(X)                                                                            \
    AK_DENSE_AND_LIST_ENTRIES(X, assign, copy, 2, Writes<2>, AK_ASSIGN_KEYS, DenseMoveKernel, CopyBytes) \
    AK_DENSE_ENTRY(X, assign, fill, 2, (11, 12, 14, 18, 26), DenseMoveKernel, FillBytes)                \
    AK_STRIDED_ENTRIES(X, assign, 2, Writes<2>, AK_ASSIGN_KEYS, MoveBody)
// clang-format on
