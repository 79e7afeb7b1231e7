// Runs a kernel on the host, holding it to one chip's rules and counting its work. No Python here.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "ascendc/core.h"
#include "launch.h"
#include "sim/proxy.h"

namespace ak::sim {

constexpr int kA2 = 2201;
constexpr int kAscend950 = 3510;

// The defaults describe an Ascend910B2. Only the cost model reads the last three fields.
struct Chip {
    int arch = kA2;
    uint32_t cores = 48;
    uint32_t buffer_bytes = 188416;
    double clock_mhz = 1800;
    double l2_bytes = 192 << 20;
    double hbm_bytes_per_us = 1.8e6;
};

// Global memory that a kernel may touch. A whole allocation is `{base, bytes, writable}`. A strided
// tensor is `bytes` of one element, repeated along `dims`, which lets the checker tell it from its gaps.
struct Region {
    uint8_t* base = nullptr;
    int64_t bytes = 0;
    bool writable = false;
    std::vector<std::pair<int64_t, int64_t>> dims = {};  // Size, and a stride in bytes that is not negative.
    int64_t storage_offset = 0;  // Bytes from the start of the allocation, which the device aligns.
};

struct CoreReport {
    int64_t bytes_read = 0;
    int64_t bytes_written = 0;
    int64_t copies = 0;
    int64_t vector_instructions = 0;
    // On the proxy: instructions run, and the code that holds them.
    int64_t scalar_instructions = 0;
    int64_t code_bytes = 0;
    // Modelled: from the core's start to its end, and how long each pipe worked in that time.
    double elapsed_us = 0;
    double scalar_us = 0;
    double load_us = 0;
    double vector_us = 0;
    double store_us = 0;
    double sustained_us = 0;  // `elapsed_us`, with the write-back of what the core leaves in L2.
    // Modelled: what crosses to and from HBM sooner or later, and what enters L2.
    double hbm_read_bytes = 0;
    double hbm_written_bytes = 0;
    double bypassed_bytes = 0;  // Of those written: the ones that went straight to HBM.
    double cached_bytes = 0;
};

struct Report {
    std::vector<CoreReport> cores;
    uint32_t argument_bytes = 0;
    double launch_us = 0;  // Modelled cost of starting the cores.
};

// Runs a kernel of the proxy on `core`, which is the thread's `current_core` meanwhile.
using CoreProgram = std::function<void(ascendc::Core& core, proxy::Observer& observer)>;

// A broken rule. The message reads "kernel, core 3, file.h:57: rule: what happened".
class KernelFault : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// Cores run one after another on the calling thread. Several threads may share one Simulator.
class Simulator {
public:
    explicit Simulator(const Chip& chip);

    Report Run(const Launch& launch, const std::vector<Region>& memory) const;
    // Calls `kernel` once for each core.
    Report Run(const std::string& name, uint32_t cores, uint32_t argument_bytes,
               const std::vector<Region>& memory, const CoreProgram& kernel) const;
    // Times a few of the cores, and touches no memory. The launch's pointers only give the alignment.
    Report Estimate(const Launch& launch) const;
    // A long run is cut short and extrapolated to `written_bytes`, unless that is 0.
    Report Estimate(const std::string& name, uint32_t cores, uint32_t argument_bytes, int64_t written_bytes,
                    const CoreProgram& kernel) const;

private:
    Chip chip_;
};

}  // namespace ak::sim
