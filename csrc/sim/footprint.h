// The blocks of a buffer that one operand of an instruction touches.
#pragma once

#include <algorithm>

#include "ascendc/core.h"

namespace ak::sim {

constexpr int64_t BlocksFor(int64_t bytes) {
    return (bytes + ascendc::kBlockBytes - 1) / ascendc::kBlockBytes;
}

// `rows` x `columns` runs of `length` blocks each. Steps are in blocks, from start to start.
struct Footprint {
    ascendc::LocalRef tensor = {};
    int64_t length = 0;  // 0 for an operand that the instruction does not have.
    int64_t rows = 1;
    int64_t row_step = 0;
    int64_t columns = 1;
    int64_t column_step = 0;

    static Footprint Bytes(ascendc::LocalRef tensor, int64_t bytes) { return {tensor, BlocksFor(bytes)}; }

    static Footprint Rows(ascendc::LocalRef tensor, int64_t length, int64_t rows, int64_t step) {
        if (step <= length) return {tensor, (rows - 1) * step + length};
        return {tensor, length, rows, step};
    }

    // The first `blocks` blocks of each repeat of a vector instruction.
    static Footprint Repeats(ascendc::LocalRef tensor, int64_t blocks, int64_t repeats,
                             ascendc::Strides strides) {
        if (strides.block > 1) return {tensor, 1, repeats, strides.repeat, blocks, strides.block};
        return Rows(tensor, strides.block == 0 ? 1 : blocks, repeats, strides.repeat);
    }

    int64_t first() const { return tensor.offset / ascendc::kBlockBytes; }
    int64_t span() const { return (rows - 1) * row_step + (columns - 1) * column_step + length; }

    // Calls `visit` with the first block of each run, counted from the start of the buffer.
    template <typename Visit>
    void ForEachRun(const Visit& visit) const {
        for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
                visit(first() + row * row_step + column * column_step);
            }
        }
    }
};

}  // namespace ak::sim
