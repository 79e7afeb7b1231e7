// The cost model: when each of a core's four pipes would run each instruction. Times are in microseconds.
// docs/cost-model.md gives the source of each constant, and the errors against Huawei's measurements.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "sim/ordering.h"
#include "sim/simulator.h"

namespace ak::sim {

struct Costs;

double LaunchMicroseconds(const Chip& chip, uint32_t cores);

// One core's share of the HBM, which serves loads and write-backs. Instructions arrive in program order,
// not in order of time, so a request takes whatever idle time it finds.
class MemoryChannel {
public:
    // Returns when `duration` of work that may begin at `start` is done.
    double Reserve(double start, double duration);
    double idle_from() const { return busy_.empty() ? 0 : busy_.back().second; }

private:
    std::vector<std::pair<double, double>> busy_;
};

class Timeline {
public:
    // `cores` share the HBM and the L2 cache equally.
    Timeline(const Chip& chip, uint32_t cores);

    // `offset` is where the first byte lies in its allocation.
    void Copy(Pipe pipe, const Transfer& transfer, int64_t offset);
    // `source_distance` is the bytes between two sources in the buffer.
    void Vector(const Instruction& instruction, int64_t source_distance);
    void ScalarAccess();

    // Returns when a signal that `pipe` sends now arrives.
    double Signal(Pipe pipe);
    void Wait(Pipe pipe, double signal);
    void Barrier(Pipe pipe);

    CoreReport Finish() const;

private:
    // Spends the scalar pipe's time on one call, and returns when `pipe` could start it.
    double Issue(Pipe pipe);
    void Occupy(Pipe pipe, double start, double end, double latency);
    double BytesMoved(const Transfer& transfer, int64_t offset) const;
    bool HitsInCache(const Transfer& transfer);
    double VectorCycles(const Instruction& instruction, int64_t source_distance) const;

    const Costs& costs_;
    int arch_;
    double clock_mhz_;
    double hbm_rate_;  // Bytes per microsecond, for this core.
    double l2_rate_;
    double l2_share_;

    PerPipe<double> free_;  // When each pipe can start its next instruction.
    PerPipe<double> done_;  // When everything given to it so far has landed.
    PerPipe<double> busy_;
    MemoryChannel channel_;
    double cached_bytes_ = 0;  // All that this core has put into L2.
    double dirty_bytes_ = 0;
    // `cached_bytes_` when each load was last made: by address, bursts, burst length and gap.
    std::map<std::tuple<uintptr_t, uint32_t, uint32_t, int64_t>, double> loads_;
    CoreReport counts_;
};

}  // namespace ak::sim
