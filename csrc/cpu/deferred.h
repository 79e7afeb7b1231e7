// The latest element-by-element instruction, or two, issued but not yet run.
//
// A chip overlaps its copies with its arithmetic, and a host only within one loop. So the instruction
// that ends a tile waits to learn where its result is stored, and common pairs share a loop.
#pragma once

#include <array>

#include "cpu/core.h"

namespace ak::cpu {

class Deferred {
public:
    // Runs the instruction now or later. What it reads and writes must not change before Flush.
    void Add(const Instruction& instruction, uint8_t* dst, const uint8_t* src0, const uint8_t* src1);
    void Flush();

    // If `result` is just what is waiting to be written, writes it at `to` instead and returns true.
    bool Redirect(const uint8_t* result, int64_t bytes, uint8_t* to);

    void Discard() { size_ = 0; }

private:
    struct Entry {
        Instruction instruction;
        uint8_t* dst;
        const uint8_t* src0;
        const uint8_t* src1;

        int64_t Written() const { return instruction.count * Width(instruction.dst_type); }
        int64_t Read() const { return instruction.count * Width(instruction.src_type); }
        bool Reads(const uint8_t* first, int64_t bytes) const;
        bool CanWrite(const uint8_t* first, int64_t bytes) const;
        bool Overwrites(const Entry& earlier) const;
        bool Continues(const Entry& earlier) const;
    };

    std::array<Entry, 2> entries_;
    int size_ = 0;
};

}  // namespace ak::cpu
