// The kernel source, compiled once for each architecture against our Ascend C.
#pragma once

#include "launch.h"

// Each runs one core's share of the launch on the calling thread's `current_core`.
namespace ak::cpu {
void RunKernel2201(const Launch& launch);
void RunKernel3510(const Launch& launch);
}  // namespace ak::cpu
