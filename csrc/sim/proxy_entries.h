// The kernels as the simulator runs them: the proxy of sim/proxy.h, built once for each architecture.
#pragma once

namespace ak::sim::proxy {

// Runs one core's share of a Launch on the calling thread's `current_core`.
using Entry = void (*)(const void* launch);

// In the order of AK_ENTRIES.
extern const Entry kEntries2201[];
extern const Entry kEntries3510[];

}  // namespace ak::sim::proxy
