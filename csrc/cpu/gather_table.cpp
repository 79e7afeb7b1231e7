#include "cpu/gather_table.h"

#include <algorithm>
#include <cstring>

namespace ak::cpu {
namespace {

// Returns how far beyond the base it reads.
template <uint32_t kWidth>
uint32_t TranslateOne(const uint8_t* table, int64_t lanes, Shuffle& shuffle) {
    constexpr uint32_t kLanes = kShuffleBytes / kWidth;
    uint32_t offsets[kLanes];
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
        std::memcpy(&offsets[lane], table + 4 * std::min<int64_t>(lane, lanes - 1), 4);
    }
    const uint32_t lowest = *std::min_element(offsets, offsets + kLanes);
    const uint32_t end = std::max(*std::max_element(offsets, offsets + kLanes) + kWidth, kShuffleBytes);
    shuffle.second = end - kShuffleBytes;
    shuffle.first = std::min(lowest, shuffle.second);
    shuffle.applies = true;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
        const bool in_first = offsets[lane] + kWidth <= shuffle.first + kShuffleBytes;
        shuffle.applies &= in_first || offsets[lane] >= shuffle.second;
        const uint32_t index =
            in_first ? offsets[lane] - shuffle.first : offsets[lane] - shuffle.second + kShuffleBytes;
        for (uint32_t byte = 0; byte < kWidth; ++byte) shuffle.indices[lane * kWidth + byte] = index + byte;
    }
    return end;
}

}  // namespace

void GatherTable::Translate(const uint8_t* offsets, uint32_t width, int64_t lanes) {
    offsets_ = {const_cast<uint8_t*>(offsets), 4, lanes, 4};
    width_ = width;
    shuffles_.resize((lanes * width + kShuffleBytes - 1) / kShuffleBytes);
    reach_.resize(shuffles_.size());
    const auto translate = width == 2 ? TranslateOne<2> : TranslateOne<4>;
    const int64_t each = kShuffleBytes / width;
    uint32_t reach = 0;
    for (int64_t index = 0; index * each < lanes; ++index) {
        reach =
            std::max(reach, translate(offsets + 4 * index * each, lanes - index * each, shuffles_[index]));
        reach_[index] = reach;
    }
}

}  // namespace ak::cpu
