// The rules that can be judged from one instruction's arguments alone.
#pragma once

#include "sim/footprint.h"
#include "sim/violation.h"

namespace ak::sim {

void RequireLegal(const Transfer& transfer, Pipe pipe, int arch, Site site);
void RequireLegal(const Instruction& instruction, int arch, Site site);

// Whether A2 runs the instruction with the mask that an earlier one left. The others set their own.
bool UsesInheritedMask(const Instruction& instruction);
// Whether the destination may be exactly a source.
bool RunsInPlace(const Instruction& instruction);

// Gather's src0 depends on its offsets, so it is given as the first block only.
struct Operands {
    Footprint dst, src0, src1;
    Footprint bits = {};
};
Operands OperandsOf(const Instruction& instruction);

inline bool IsFloat(Type type) { return type >= Type::kHalf; }

}  // namespace ak::sim
