// What Python decides and every kernel receives by value. This is the only declaration of the layout:
// the binding fills it by field name. Plain data, so host and device compilers both include it.
#pragma once

#include <stdint.h>

namespace ak {

constexpr uint32_t kMaxOperands = 4;
constexpr uint32_t kMaxRank = 32;
constexpr uint32_t kMaxAxes = 4;
constexpr uint32_t kMaxSteps = 32;
constexpr uint32_t kTableWords = 256;

struct Tiling {
    uint32_t key;
    uint32_t constant[4];
    uint32_t alpha[2];
    int64_t table[kTableWords];
};

}  // namespace ak
