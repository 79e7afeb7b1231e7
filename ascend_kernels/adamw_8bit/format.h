// The numbers in the format of 8-bit moments, which codes.h draws. Checkpoints hold it, so it never changes.
//
// A block's level is its scale's byte less kLeastScale. At level 0, the exponent of v's code is that of the
// float itself. Each level takes 2 from it, and 1 from that of m's code.
#pragma once

#include <stdint.h>

namespace ak {

constexpr uint32_t kMomentBlock = 16;

constexpr int16_t kLeastScale = 71;
// A float whose exponent is e fits from level (e + 1) / 2 - kLevelOffset.
constexpr int16_t kLevelOffset = 15;
// At level 0, the exponent of m's code is the float's less this.
constexpr int16_t kFirstExponentOffset = 56;

constexpr int16_t kLargestFirst = 0x7B;
constexpr int16_t kLeastNormalSecond = 0x08;
constexpr int16_t kInfiniteSecond = 0xF8;

}  // namespace ak
