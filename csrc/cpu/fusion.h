// The few cases in which the host has one loop for what a chip does in several instructions.
#pragma once

#include <optional>

#include "cpu/expression.h"

namespace ak::cpu {

// The operands that one loop reads.
struct Inputs {
    std::array<const Expression*, 3> expressions;
    std::array<int, 3> element_bits;
};

// `operation` starts as that of the computed expression. If a loop covers the instructions before it too,
// the operation takes that loop, and its inputs are theirs.
Inputs Fuse(const Expression& expression, Operation& operation);

// A loop for the operation that reads one value of `width` bytes from this source, or null if there is none.
Loop LoopForOneValue(const Operation& operation, int source, uint32_t width);

// For an operation that gives src0 - src1 * factor, all in floats.
std::optional<float> FactorOfFloatSubtraction(const Operation& operation);

}  // namespace ak::cpu
