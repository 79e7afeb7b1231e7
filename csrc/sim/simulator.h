// Runs a kernel on the host, holding it to one chip's rules and counting its work. No Python here.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cpu/core.h"
#include "launch.h"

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
    // Modelled: from the core's start to its end, and how long each pipe worked in that time.
    double elapsed_us = 0;
    double scalar_us = 0;
    double load_us = 0;
    double vector_us = 0;
    double store_us = 0;
};

struct Report {
    std::vector<CoreReport> cores;
    double launch_us = 0;    // Modelled cost of starting the cores.
    double modelled_us = 0;  // That, plus the slowest core.
};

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
    // Calls `kernel` once for each core, which is also the thread's `current_core` meanwhile.
    Report Run(const std::string& name, uint32_t cores, const std::vector<Region>& memory,
               const std::function<void(cpu::Core&)>& kernel) const;

private:
    Chip chip_;
};

}  // namespace ak::sim
