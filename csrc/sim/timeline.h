// The cost model: when each of a core's four pipes would run each instruction. Times are in microseconds.
// docs/cost-model.md gives its errors against Huawei's measurements.
#pragma once

#include <deque>
#include <limits>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/ordering.h"
#include "sim/proxy.h"
#include "sim/simulator.h"

namespace ak::sim {

struct Costs;

// Starting `cores`, up to the first instruction of a kernel whose arguments are in place.
double LaunchMicroseconds(const Chip& chip, uint32_t cores, uint32_t argument_bytes);
// HBM's rate when reads and writes are mixed, in bytes per microsecond.
double MixedRate(const Chip& chip);
// The sustained time of a good dense kernel that reads and writes `bytes` in all.
double PlainLaunchMicroseconds(const Chip& chip, double bytes);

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

// One core's share of L2. The oldest bytes leave first.
class L2Share {
public:
    explicit L2Share(double capacity) : capacity_(capacity) {}

    // Whether the core has made this very copy before, and its bytes are still here.
    bool Holds(const Transfer& transfer);
    // Takes in `new_bytes` and marks `stored_bytes` dirty. Returns the dirty bytes that this pushes out.
    double Add(double new_bytes, double stored_bytes);

    void Shrink() { capacity_ = std::min(capacity_, held_); }

    double capacity() const { return capacity_; }
    double added_bytes() const { return added_; }
    double dirty_bytes() const { return dirty_; }

private:
    struct Piece {
        double bytes;
        double dirty_bytes;
    };

    double capacity_;
    double added_ = 0;
    double held_ = 0;
    double dirty_ = 0;
    std::deque<Piece> pieces_;
    // `added_` when each copy was last made: by address, bursts, burst length and gap.
    std::map<std::tuple<uintptr_t, uint32_t, uint32_t, int64_t>, double> copies_;
};

class Timeline final : public proxy::Observer {
public:
    // `cores` share the HBM and the L2 cache equally.
    Timeline(const Chip& chip, uint32_t cores);

    // `offset` is where the first byte lies in its allocation.
    void Copy(Pipe pipe, const Transfer& transfer, int64_t offset);
    // `source_distance` is the bytes between two sources in the buffer.
    void Vector(const Instruction& instruction, int64_t source_distance);
    void Execute(uint64_t place, uint32_t instructions) override;

    // Returns when a signal that `pipe` sends now arrives.
    double Signal(Pipe pipe) const;
    void Wait(Pipe pipe, double signal);
    void Barrier(Pipe pipe);

    // The work so far.
    CoreReport Report() const;
    // The report of a core that goes on as it did from `earlier` to now, until it has written `total_bytes`.
    CoreReport Extrapolate(const CoreReport& earlier, int64_t total_bytes) const;
    // Goes on as if L2 had just filled up.
    void FillL2() { l2_.Shrink(); }
    double l2_share() const { return l2_.capacity(); }
    int64_t bytes_written() const { return counts_.bytes_written; }
    int64_t scalar_instructions() const { return counts_.scalar_instructions; }

private:
    // When `pipe` could start an instruction that the scalar pipe issues now.
    double Issue(Pipe pipe) const { return std::max(free_[Pipe::kScalar], free_[pipe]); }
    void HoldScalar(double duration);
    void Occupy(Pipe pipe, double start, double end, double latency);
    double BytesMoved(const Transfer& transfer, int64_t offset) const;
    void ChargeWriteBack(CoreReport& report, double bytes_left) const;
    double VectorCycles(const Instruction& instruction, int64_t source_distance) const;

    const Costs& costs_;
    int arch_;
    double clock_mhz_;
    // In bytes per microsecond, for this core.
    double read_rate_;
    double mixed_rate_;
    double l2_rate_;

    PerPipe<double> free_;  // When each pipe can start its next instruction.
    PerPipe<double> done_;  // When everything given to it so far has landed.
    PerPipe<double> busy_;
    MemoryChannel channel_;
    L2Share l2_;
    double first_copy_ = 0;
    double first_store_ = std::numeric_limits<double>::infinity();
    int64_t fetched_code_bytes_ = 0;
    std::unordered_map<uint64_t, int64_t>
        fetched_;  // `fetched_code_bytes_` when each place was last fetched.
    CoreReport counts_;
};

}  // namespace ak::sim
