// Evaluates an expression a strip at a time, so that intermediate results never leave the L1 cache.
#pragma once

#include <vector>

#include "cpu/expression.h"

namespace ak::cpu {

class Evaluator {
public:
    // The first `bytes` of a computed expression, and where they go.
    struct Output {
        const Expression* expression;
        uint8_t* to;
        int64_t bytes;
    };

    // Both return false, with nothing written, if they could overwrite something that has still to be read.
    // Row i of `to` takes the bytes of `root` from first + i * pitch.
    bool Evaluate(const Expression& root, int64_t first, int64_t pitch, const Planes& to, bool streaming);
    // One pass for several outputs, which computes once what they share. They must lie apart, be different
    // expressions, and have lengths that differ by powers of two.
    bool EvaluateTogether(const Output* outputs, int count);

private:
    struct Step {
        const Expression* expression;
        int scale;  // The step has 2^scale bytes for each byte of the first output.
        Operation operation;
        std::array<int, 3> sources = {-1, -1, -1};  // Earlier steps, or -1.
        int last_reader = 0;                        // The step after which its room is free.
        int room = 0;                               // Where its strip lies: an index into rooms_.
        uint8_t* output = nullptr;                  // Memory that it may write in place of its room.
        const uint8_t* result = nullptr;            // For the latest strip.
        // A broadcast, and what is computed from broadcasts alone, may stay the same from strip to strip.
        bool from_broadcasts = false;
        bool unchanged = false;
        int64_t row = -1;
        int64_t ready_bytes = 0;
    };

    void Clear();
    int AddSteps(const Expression* expression, int scale);
    void ShareOutRoom(bool prefetches_strips);
    bool CanWrite(int64_t first, int64_t pitch, const Planes& to, int scale) const;
    int LastReaderOf(const Planes& memory) const;
    bool SubtractInShortRows(int64_t first, int64_t pitch, const Planes& to) const;
    void WriteRows(int64_t first, int64_t pitch, const Rows& to, bool streaming);
    int64_t RunOneLoop(int64_t first, int64_t bytes, uint8_t* into);
    void WriteStrip(int64_t first, int64_t pitch, const Rows& to, bool streaming);
    const uint8_t* RunSteps(int64_t first, int64_t bytes, uint8_t* into);
    void Prefetch(int64_t first, int64_t bytes) const;

    std::vector<Step> steps_;  // Each after its sources, so a single root comes last.
    ExpressionSet added_;
    std::vector<int> output_steps_;
    std::vector<int> free_rooms_;
    std::vector<uint8_t> memory_;
    uint8_t* rooms_;  // In memory_. Each holds one strip.
    int64_t room_bytes_;
    // The inputs whose next strip is fetched while this one is computed, a share after each instruction.
    struct Stream {
        const uint8_t* first;
        int scale;
    };
    std::vector<Stream> streams_;
    int64_t prefetched_bytes_;
    // In bytes of the root. At a multiple of the granule, every step is at a whole byte and a whole element.
    int64_t granule_;
    int64_t strip_;
};

}  // namespace ak::cpu
