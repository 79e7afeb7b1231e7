// Gather's table of offsets, translated into byte shuffles.
//
// A kernel builds one table and uses it for every tile. Rolls of short rows, broadcasts and small strides
// take each 16 bytes of the result from at most two places, which a host does faster than lane by lane.
#pragma once

#include <vector>

#include "cpu/vector_math.h"

namespace ak::cpu {

class GatherTable {
public:
    // Whether the translation serves a Gather of so many lanes.
    bool Serves(const uint8_t* offsets, uint32_t width, int64_t lanes) const {
        return offsets == offsets_.first && width == width_ && lanes <= offsets_.count;
    }
    void Translate(const uint8_t* offsets, uint32_t width, int64_t lanes);
    void ForgetIfIn(const Rows& written) {
        if (offsets_.first != nullptr && Overlap(offsets_, written)) offsets_ = {};
    }

    // How far beyond its base such a Gather reads.
    int64_t SourceBytes(int64_t lanes) const { return reach_[(lanes * width_ - 1) / kShuffleBytes]; }
    void Run(uint8_t* dst, const uint8_t* base, int64_t lanes) const {
        GatherByShuffles(dst, base, shuffles_.data(), offsets_.first, width_, lanes);
    }

private:
    Rows offsets_ = {};
    uint32_t width_ = 0;
    std::vector<Shuffle> shuffles_;
    std::vector<uint32_t> reach_;  // Of the shuffles up to each.
};

}  // namespace ak::cpu
