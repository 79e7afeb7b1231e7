// Following never-written bits through vector instructions. Computing on them is harmless; storing is not.
#pragma once

#include <cstring>

#include "ascendc/core.h"

namespace ak::sim {

inline bool AnyTainted(const uint8_t* taint, int64_t bytes) {
    return bytes > 0 && (taint[0] != 0 || std::memcmp(taint, taint + 1, bytes - 1) != 0);
}

// A source operand. Both are null where the instruction has none.
struct Source {
    const uint8_t* data = nullptr;
    const uint8_t* taint = nullptr;
};

// Marks each bit of the result that a tainted bit could change. Call it before the instruction runs.
void PropagateTaint(const ascendc::Instruction& instruction, uint8_t* dst_taint, Source src0, Source src1);
void PropagateSelectTaint(const ascendc::Instruction& instruction, uint8_t* dst_taint, Source src0,
                          Source src1, Source bits);

}  // namespace ak::sim
