// The kernel source, compiled for the cpu back end against our Ascend C. The simulator has builds of its own.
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

// Runs one core's share of the launch on the calling thread's `current_core`.
void RunKernel3510(const Launch& launch);

}  // namespace ak::cpu
