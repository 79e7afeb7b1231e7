// The kernel source, compiled once for each architecture against our Ascend C.
#pragma once

#include <vector>

#include "launch.h"

namespace ak::cpu {

// A line of AK_ENTRIES. The lines are the same for every architecture.
struct Entry {
    const char* name;
    const char* kernel;
    uint32_t pointers;
    uint32_t tiling_bytes;
    std::vector<uint32_t> keys;
};
const std::vector<Entry>& Entries();

// Each runs one core's share of the launch on the calling thread's `current_core`.
void RunKernel2201(const Launch& launch);
void RunKernel3510(const Launch& launch);

}  // namespace ak::cpu
