// Evaluates an expression a strip at a time, so that intermediate results never leave the L1 cache.
#pragma once

#include <vector>

#include "cpu/expression.h"

namespace ak::cpu {

class Evaluator {
public:
    // Row i of `to` takes the bytes of `root` from first + i * pitch. Returns false, with nothing written,
    // if that could overwrite something that has still to be read.
    bool Evaluate(const Expression& root, int64_t first, int64_t pitch, const Rows& to, bool streaming);

private:
    struct Step {
        const Expression* expression;
        int scale;  // It has 2^scale bytes for each byte of the root.
        Operation operation;
        std::array<int, 3> sources;  // Earlier steps, or -1.
        uint8_t* room;               // For one strip.
        const uint8_t* result;       // For the latest strip.
        // A broadcast, and what is computed from broadcasts alone, stays the same from strip to strip.
        bool unchanged;
        int64_t row;
        int64_t ready_bytes;
    };

    int AddSteps(const Expression* expression, int scale);
    void ShareOutRoom();
    bool CanWrite(int64_t first, int64_t pitch, const Rows& to) const;
    int64_t RunOneLoop(int64_t first, int64_t bytes, uint8_t* into);
    void WriteStrip(int64_t first, int64_t pitch, const Rows& to, bool streaming);
    const uint8_t* RunSteps(int64_t first, int64_t bytes, uint8_t* into);

    std::vector<Step> steps_;  // The root comes last.
    std::vector<uint8_t> room_;
    // In bytes of the root. At a multiple of the granule, every step is at a whole byte and a whole element.
    int64_t granule_;
    int64_t strip_;
};

}  // namespace ak::cpu
