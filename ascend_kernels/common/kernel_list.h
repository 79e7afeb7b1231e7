// The one list of kernels: X(entry name, operand count, tiling keys...). The host refuses other keys.
#pragma once

// clang-format off
#define AK_KERNELS(X)                                                \
    X(assign, 2, 1, 2, 4, 8, 16, 11, 12, 14, 18, 26)                 \
    X(assign_sub, 2, 101, 102, 103, 104, 105, 106, 107, 108)         \
    X(cast, 2, 1, 2, 3, 4, 5, 6, 7, 8, 9)                            \
    X(masked_fill, 4, 0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 16, 17, 27, 33, 35, 36) \
    X(roll, 2, 10000, 20000, 30000, 30001, 40000, 50000, 50001)
// clang-format on
