#include "sim/timeline.h"

#include <numeric>

#include "sim/footprint.h"

namespace ak::sim {

struct Costs {
    double launch_us;
    double launch_us_per_core;
    double hbm_efficiency;  // Best measured read rate, over the nominal one.
    int64_t line_bytes;
    double copy_us;  // The least time for which a copy holds its pipe.
    double load_latency_us;
    double store_latency_us;
    double vector_start_cycles;
};

namespace {

constexpr Costs kA2Costs = {0.34, 0.1275, 0.828, 512, 0.01115, 0.240, 0.090, 22};
constexpr Costs k950Costs = {0.34, 0.0394, 1.017, 128, 0.02390, 0.332, 0.090, 30};

constexpr double kCallMicroseconds = 0.002;
constexpr double kScalarAccessMicroseconds = 0.0061;
constexpr double kCopyBytesPerCycle = 64;
constexpr double kL2BytesPerMicrosecond = 5.2e6;
constexpr int64_t kSectorBytes = 128;
constexpr double kWorstMisalignedEfficiency = 0.7;
constexpr double kGatheredPerCycle = 5;
constexpr int64_t kBankGroups = 16;

const Costs& CostsOf(const Chip& chip) { return chip.arch == kA2 ? kA2Costs : k950Costs; }

int64_t RoundedOut(int64_t begin, int64_t bytes, int64_t unit) {
    return ((begin + bytes + unit - 1) & -unit) - (begin & -unit);
}

// How many of a repeat's eight blocks fall into one bank group.
double BankConflicts(Strides strides) {
    return strides.block == 0 ? 1 : std::max<int64_t>(1, std::gcd(int64_t{strides.block}, kBankGroups) / 2);
}

}  // namespace

double LaunchMicroseconds(const Chip& chip, uint32_t cores) {
    return CostsOf(chip).launch_us + CostsOf(chip).launch_us_per_core * cores;
}

double MemoryChannel::Reserve(double start, double duration) {
    auto first = std::find_if(busy_.begin(), busy_.end(), [&](auto span) { return span.second >= start; });
    auto last = first;
    double begin = start, end = start + duration;
    for (; last != busy_.end() && last->first < end; ++last) {
        begin = std::min(begin, last->first);
        end += last->second - std::max(last->first, start);
    }
    busy_.insert(busy_.erase(first, last), {begin, end});
    // No pipe lags this many copies behind another, so the oldest idle time will not be asked for.
    constexpr size_t kRemembered = 32;
    if (busy_.size() > kRemembered) {
        busy_[1].first = busy_[0].first;
        busy_.erase(busy_.begin());
    }
    return end;
}

Timeline::Timeline(const Chip& chip, uint32_t cores)
    : costs_(CostsOf(chip)),
      arch_(chip.arch),
      clock_mhz_(chip.clock_mhz),
      hbm_rate_(chip.hbm_bytes_per_us * costs_.hbm_efficiency / cores),
      l2_rate_(std::min(kL2BytesPerMicrosecond / cores, kCopyBytesPerCycle * chip.clock_mhz)),
      l2_share_(chip.l2_bytes / cores) {}

double Timeline::Issue(Pipe pipe) {
    Occupy(Pipe::kScalar, free_[Pipe::kScalar], free_[Pipe::kScalar] + kCallMicroseconds, 0);
    return std::max(free_[Pipe::kScalar], free_[pipe]);
}

void Timeline::Occupy(Pipe pipe, double start, double end, double latency) {
    busy_[pipe] += end + latency - std::max(start, done_[pipe]);
    free_[pipe] = end;
    done_[pipe] = end + latency;
}

// A burst moves whole sectors, or whole lines once it is as long as a line.
double Timeline::BytesMoved(const Transfer& transfer, int64_t offset) const {
    const int64_t bytes = transfer.burst_bytes;
    const int64_t unit = bytes < costs_.line_bytes ? kSectorBytes : costs_.line_bytes;
    double moved = 0;
    for (uint32_t burst = 0; burst < transfer.bursts; ++burst, offset += bytes + transfer.global_gap) {
        moved += std::min<double>(
            RoundedOut(offset, bytes, unit),
            std::max<double>(RoundedOut(offset, bytes, kSectorBytes), bytes / kWorstMisalignedEfficiency));
    }
    return moved;
}

bool Timeline::HitsInCache(const Transfer& transfer) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(transfer.global.base) + transfer.global.offset;
    const auto [load, first_time] = loads_.try_emplace(
        {address, transfer.bursts, transfer.burst_bytes, transfer.global_gap}, cached_bytes_);
    const bool hit = !first_time && cached_bytes_ - load->second <= l2_share_;
    load->second = cached_bytes_;
    return hit;
}

void Timeline::Copy(Pipe pipe, const Transfer& transfer, int64_t offset) {
    const bool load = pipe == Pipe::kLoad;
    (load ? counts_.bytes_read : counts_.bytes_written) += int64_t{transfer.bursts} * transfer.burst_bytes;
    ++counts_.copies;

    const double bytes = BytesMoved(transfer, offset);
    const double start = Issue(pipe);
    double end = start + std::max(costs_.copy_us, bytes / l2_rate_);
    const bool bypass = transfer.global.bypass_l2;
    const bool hit = load && !bypass && HitsInCache(transfer);
    if (bypass || (load && !hit)) end = std::max(end, channel_.Reserve(start, bytes / hbm_rate_));
    if (!bypass && !hit) {
        // Stores stay in L2 until it is full. From then on, each new byte pushes a stored one out to HBM.
        cached_bytes_ += bytes;
        if (!load) dirty_bytes_ += bytes;
        const double evicted = std::min({bytes, dirty_bytes_, cached_bytes_ - l2_share_});
        if (evicted > 0) {
            dirty_bytes_ -= evicted;
            const double written_back = channel_.Reserve(start, evicted / hbm_rate_);
            if (!load) end = std::max(end, written_back);
        }
    }
    Occupy(pipe, start, end, load ? costs_.load_latency_us : costs_.store_latency_us);
}

double Timeline::VectorCycles(const Instruction& in, int64_t source_distance) const {
    const int64_t width = std::max(Width(in.src_type), Width(in.dst_type));
    const double repeats = (in.count * width + kRepeatBytes - 1) / kRepeatBytes;
    const double conflicts = std::max(BankConflicts(in.dst_strides), BankConflicts(in.src_strides));
    // Only Add has been measured on the 950, and every instruction there is given its rate.
    const double per_repeat = arch_ == kA2 ? 1 : 2;
    switch (in.op) {
        case Op::kGather:
            return in.count / kGatheredPerCycle;
        case Op::kGatherMask:
            return in.count * std::max(2.0, conflicts);
        case Op::kDuplicateMasked:
        case Op::kBrcb:
        case Op::kCopy:
            return in.count * std::max(per_repeat, conflicts);
        case Op::kTranspose:
            return 2 * in.count * std::max(per_repeat, conflicts);
        case Op::kCreateVecIndex:
            // A2 builds it from one dependent Adds for each block of the first repeat, and each later repeat.
            return repeats * per_repeat + (arch_ == kA2 ? (repeats + 6) * costs_.vector_start_cycles : 0);
        default:
            // Two sources are read in one cycle only from opposite halves of the bank groups.
            if (in.op <= Op::kOr && std::abs(source_distance) % (2 * kRepeatBytes) != kRepeatBytes) {
                return 2 * repeats;
            }
            return repeats * per_repeat;
    }
}

void Timeline::Vector(const Instruction& instruction, int64_t source_distance) {
    ++counts_.vector_instructions;
    const double start = Issue(Pipe::kVector);
    const double cycles = costs_.vector_start_cycles + VectorCycles(instruction, source_distance);
    Occupy(Pipe::kVector, start, start + cycles / clock_mhz_, 0);
}

void Timeline::ScalarAccess() {
    Occupy(Pipe::kScalar, free_[Pipe::kScalar], free_[Pipe::kScalar] + kScalarAccessMicroseconds, 0);
}

double Timeline::Signal(Pipe pipe) {
    const double issued = Issue(pipe);
    return std::max(issued, done_[pipe]);
}

void Timeline::Wait(Pipe pipe, double signal) { free_[pipe] = std::max(Issue(pipe), signal); }

void Timeline::Barrier(Pipe pipe) {
    if (pipe != Pipe::kAll) return Wait(pipe, done_[pipe]);
    Wait(Pipe::kScalar, *std::max_element(done_.values.begin(), done_.values.end()));
}

CoreReport Timeline::Finish() const {
    CoreReport report = counts_;
    report.elapsed_us =
        std::max(channel_.idle_from(), *std::max_element(done_.values.begin(), done_.values.end()));
    report.scalar_us = busy_[Pipe::kScalar];
    report.load_us = busy_[Pipe::kLoad];
    report.vector_us = busy_[Pipe::kVector];
    report.store_us = busy_[Pipe::kStore];
    return report;
}

}  // namespace ak::sim
