// The host's loops, on plain memory, in the widest instruction set that it has.
#pragma once

#include "cpu/core.h"
#include "cpu/rows.h"

// X(name, parameters...). Each is defined in per_isa/.
// clang-format off
#define AK_HOST_LOOPS(X)                                                                                     \
    /* One vector instruction. Throws std::invalid_argument for one that is not implemented. */              \
    X(Execute, const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1)       \
    /* Op::kSelect, which Execute does not take. Without src1 it uses the scalar. */                         \
    X(Select, const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1,        \
      const uint8_t* bits)                                                                                   \
    /* dst = a & keep | fill */                                                                              \
    X(Blend, uint8_t* dst, const uint8_t* a, const uint8_t* keep, const uint8_t* fill, int64_t bytes)        \
    /* dst = a - b * factor, on floats and rounded twice */                                                  \
    X(SubtractScaled, uint8_t* dst, const uint8_t* a, const uint8_t* b, float factor, int64_t count)         \
    /* With `streaming`, long rows may go round the cache. FinishStreaming shows them to other threads. */   \
    X(CopyRows, uint8_t* to, int64_t to_pitch, const Rows& from, bool streaming)
// clang-format on

namespace ak::cpu {

#define AK_POINTER(name, ...) extern void (*const name)(__VA_ARGS__);
AK_HOST_LOOPS(AK_POINTER)
#undef AK_POINTER

void FinishStreaming();
const char* InstructionSet();

}  // namespace ak::cpu
