// What each vector instruction computes, on plain memory. Both kinds of core use it.
#pragma once

#include "cpu/core.h"

namespace ak::cpu {

// Uses the widest instruction set that this host has. Throws std::invalid_argument for an operation,
// type or rounding mode that it does not implement.
void Execute(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);

const char* InstructionSet();

}  // namespace ak::cpu
