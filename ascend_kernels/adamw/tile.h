// The buffers that AdamW's body shares with the code that loads and stores its moments.
#pragma once

#include "common/vec.h"

namespace ak {

// The written operands. Only 8-bit moments have scales. The gradient comes next, and then the count of steps.
enum AdamWOperand : uint32_t { kParam, kExpAvg, kExpAvgSq, kScales };

struct AdamWTile {
    const Bytes* outputs;
    const Bytes* inputs;
    Bytes work;  // A plane of words.
    Bytes draw;  // Another. Once the moments are loaded, it holds the random bits for the next rounding.
    uint32_t count;
    bool has_tiny_eps;  // See AdamWCoefficients.
};

}  // namespace ak
