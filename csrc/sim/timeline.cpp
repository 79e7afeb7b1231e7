#include "sim/timeline.h"

#include <cmath>
#include <numeric>

#include "sim/footprint.h"

namespace ak::sim {

// Each constant names its source. "Add 1" and "read 3" are cases that `make cost-model` lists.
struct Costs {
    double launch_us;           // Task time less core time, in A2's add 0 and 1.
    double launch_us_per_core;  // Fitted to the built-ins under 10 MB.
    // Rates of HBM, over the nominal one.
    double read_efficiency;      // Fitted to the load time of read 3.
    double mixed_efficiency;     // Fitted to the built-ins over 60 MB.
    int64_t line_bytes;          // Huawei's advice on alignment.
    double copy_us;              // The least time for which a copy holds its pipe. Fitted to read 1.
    double load_latency_us;      // Fitted to the load time of add 1.
    double store_latency_us;     // Fitted to the store time of A2's add 1.
    double vector_start_cycles;  // Fitted to the vector time of add 1.
};

namespace {

constexpr Costs kA2Costs = {0.46, 0.036, 0.828, 1.24 / 1.8, 512, 0.01115, 0.240, 0.090, 22};
constexpr Costs k950Costs = {0.46, 0.020, 1.017, 1.24 / 1.6, 128, 0.02390, 0.332, 0.090, 30};

constexpr double kCyclesPerInstruction = 1;  // Assumed. Add 0 is the check.
constexpr int64_t kInstructionCacheBytes = 16 << 10;
// Assumed: a miss takes one load latency to fetch 2 KB, of which the kernel runs half.
constexpr double kUsefulBytesPerFetch = 1024;
constexpr uint32_t kArgumentLineBytes = 64;
// The traffic for which a plain kernel starts one more core.
constexpr double kPlainBytesPerCore = 16 << 10;
constexpr double kCopyBytesPerCycle = 64;         // Assumed.
constexpr double kL2BytesPerMicrosecond = 5.2e6;  // Huawei's estimate.
constexpr int64_t kSectorBytes = 128;
constexpr double kWorstMisalignedEfficiency = 0.7;  // From Huawei's advice on alignment.
// The rates of vector instructions are from Huawei's tables. The slices check Gather's. The 950's GatherMask
// and TransDataTo5HD have none, and are assumed.
constexpr double kGatheredPerCycleOnA2 = 5;
constexpr double kGatherCyclesPerRepeatOn950 = 4;
// Sqrt takes as long as Div.
constexpr double kDivideCyclesPerRepeatOnA2 = 2, kDivideCyclesPerRepeatOn950 = 4;
// BlockReduceMax of halves takes as long as WholeReduceMax.
constexpr double kWholeReduceCyclesPerRepeatOnA2 = 7;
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

// Assumed: each line of the arguments costs the scalar unit a trip to L2, which takes as long as a store's.
double LaunchMicroseconds(const Chip& chip, uint32_t cores, uint32_t argument_bytes) {
    const Costs& costs = CostsOf(chip);
    const uint32_t lines = (argument_bytes + kArgumentLineBytes - 1) / kArgumentLineBytes;
    return costs.launch_us + costs.launch_us_per_core * cores + lines * costs.store_latency_us;
}

double MixedRate(const Chip& chip) { return chip.hbm_bytes_per_us * CostsOf(chip).mixed_efficiency; }

double PlainLaunchMicroseconds(const Chip& chip, double bytes) {
    const double cores = std::clamp<double>(std::floor(bytes / kPlainBytesPerCore), 1, chip.cores);
    const double rate = std::min(MixedRate(chip), cores * kCopyBytesPerCycle * chip.clock_mhz);
    // One line of arguments, one fetch of code, and the latencies of a load and a store.
    const Costs& costs = CostsOf(chip);
    return LaunchMicroseconds(chip, cores, kArgumentLineBytes) + 2 * costs.load_latency_us +
           costs.store_latency_us + bytes / rate;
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

bool L2Share::Holds(const Transfer& transfer) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(transfer.global.base) + transfer.global.offset;
    const auto [copy, is_new] =
        copies_.try_emplace({address, transfer.bursts, transfer.burst_bytes, transfer.global_gap}, added_);
    const double added_since = added_ - std::exchange(copy->second, added_);
    return !is_new && added_since <= capacity_;
}

double L2Share::Add(double new_bytes, double stored_bytes) {
    pieces_.push_back({new_bytes, stored_bytes});
    added_ += new_bytes;
    held_ += new_bytes;
    double evicted = 0;
    for (; held_ > capacity_ && !pieces_.empty(); pieces_.pop_front()) {
        held_ -= pieces_.front().bytes;
        evicted += pieces_.front().dirty_bytes;
    }
    dirty_ += stored_bytes - evicted;
    return evicted;
}

Timeline::Timeline(const Chip& chip, uint32_t cores)
    : costs_(CostsOf(chip)),
      arch_(chip.arch),
      clock_mhz_(chip.clock_mhz),
      read_rate_(chip.hbm_bytes_per_us * costs_.read_efficiency / cores),
      mixed_rate_(MixedRate(chip) / cores),
      l2_rate_(std::min(kL2BytesPerMicrosecond / cores, kCopyBytesPerCycle * chip.clock_mhz)),
      l2_(chip.l2_bytes / cores) {}

void Timeline::HoldScalar(double duration) {
    Occupy(Pipe::kScalar, free_[Pipe::kScalar], free_[Pipe::kScalar] + duration, 0);
}

void Timeline::Execute(uint64_t place, uint32_t instructions) {
    counts_.scalar_instructions += instructions;
    double duration = instructions * kCyclesPerInstruction / clock_mhz_;
    const auto [fetched, is_new] = fetched_.try_emplace(place);
    if (is_new || fetched_code_bytes_ - fetched->second > kInstructionCacheBytes) {
        const int64_t bytes = instructions * proxy::kInstructionBytes;
        fetched->second = fetched_code_bytes_;
        fetched_code_bytes_ += bytes;
        if (is_new) counts_.code_bytes += bytes;
        duration += costs_.load_latency_us * bytes / kUsefulBytesPerFetch;
    }
    HoldScalar(duration);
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
    const int64_t pitch = bytes + transfer.global_gap;
    // After `period` bursts, their places within a line repeat.
    const int64_t period = std::min<int64_t>(transfer.bursts, unit / std::gcd(pitch, unit));
    double moved = 0;
    for (int64_t burst = 0; burst < period; ++burst, offset += pitch) {
        const double each = std::min<double>(
            RoundedOut(offset, bytes, unit),
            std::max<double>(RoundedOut(offset, bytes, kSectorBytes), bytes / kWorstMisalignedEfficiency));
        moved += each * ((transfer.bursts - burst + period - 1) / period);
    }
    return moved;
}

void Timeline::Copy(Pipe pipe, const Transfer& transfer, int64_t offset) {
    const bool load = pipe == Pipe::kLoad, bypass = transfer.global.bypass_l2;
    const int64_t asked = int64_t{transfer.bursts} * transfer.burst_bytes;
    (load ? counts_.bytes_read : counts_.bytes_written) += asked;
    ++counts_.copies;

    double bytes = BytesMoved(transfer, offset);
    const double start = Issue(pipe);
    double end = start + std::max(costs_.copy_us, bytes / l2_rate_);
    if (counts_.copies == 1) first_copy_ = start;
    if (!load) first_store_ = std::min(first_store_, start);
    // Short bursts that share a sector each cross to L2, but the sector crosses to HBM once.
    if (!bypass && transfer.burst_bytes < kSectorBytes && transfer.global_gap >= 0) {
        const int64_t span = asked + (transfer.bursts - 1) * transfer.global_gap;
        bytes = std::min<double>(bytes, RoundedOut(offset, span, kSectorBytes));
    }

    const bool hit = !bypass && l2_.Holds(transfer);
    if (load ? !hit : bypass) {
        // Reads keep their full rate until they compete with stores: in L2, or on the way back to HBM.
        const bool writing_back = counts_.hbm_written_bytes > l2_.dirty_bytes();
        const bool mixed = !load || (bypass ? writing_back : start >= first_store_);
        end = std::max(end, channel_.Reserve(start, bytes / (mixed ? mixed_rate_ : read_rate_)));
    }
    if (!load || !hit) (load ? counts_.hbm_read_bytes : counts_.hbm_written_bytes) += bytes;
    if (!load && bypass) counts_.bypassed_bytes += bytes;
    if (!bypass) {
        if (const double evicted = l2_.Add(hit ? 0 : bytes, load ? 0 : bytes); evicted > 0) {
            const double written_back = channel_.Reserve(start, evicted / mixed_rate_);
            if (!load) end = std::max(end, written_back);
        }
    }
    Occupy(pipe, start, end, load ? costs_.load_latency_us : costs_.store_latency_us);
}

double Timeline::VectorCycles(const Instruction& in, int64_t source_distance) const {
    const int64_t width = std::max(Width(in.src_type), Width(in.dst_type));
    const double repeats = (in.count * width + kRepeatBytes - 1) / kRepeatBytes;
    const double conflicts = std::max(
        {BankConflicts(in.dst_strides), BankConflicts(in.src_strides), BankConflicts(in.src1_strides)});
    // Add has been measured at 2 on the 950, loads and stores of registers included. Huawei's table gives
    // Select and the float8 casts no more.
    const double per_repeat = arch_ == kA2 ? 1 : 2;
    switch (in.op) {
        case Op::kGather:
            if (arch_ == kA2) return in.count / kGatheredPerCycleOnA2;
            return repeats * (kGatherCyclesPerRepeatOn950 + per_repeat);
        case Op::kDiv:
        case Op::kSqrt:
            return repeats * (arch_ == kA2 ? kDivideCyclesPerRepeatOnA2 : kDivideCyclesPerRepeatOn950);
        case Op::kStrided: {
            // A masked repeat takes as long as a whole one. Sources with unlike strides drift across the
            // banks.
            const int64_t distance = in.src_strides == in.src1_strides ? source_distance : 0;
            return in.count * std::max(VectorCycles(Unstrided(in, 1), distance), conflicts);
        }
        case Op::kBlockReduceMax:
        case Op::kWholeReduceMax: {
            const bool slow = arch_ == kA2 && (in.op == Op::kWholeReduceMax || in.src_type == Type::kHalf);
            return in.count * std::max(slow ? kWholeReduceCyclesPerRepeatOnA2 : per_repeat, conflicts);
        }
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
            if ((in.op <= Op::kOr || in.op == Op::kCompare) &&
                std::abs(source_distance) % (2 * kRepeatBytes) != kRepeatBytes) {
                return 2 * repeats;
            }
            return repeats * per_repeat;
    }
}

void Timeline::Vector(const Instruction& instruction, int64_t source_distance) {
    ++counts_.vector_instructions;
    if (instruction.op == Op::kCreateVecIndex && arch_ == kA2) {
        // Huawei's CreateVecIndex writes its first block with one SetValue for each element.
        HoldScalar(kBlockBytes / Width(instruction.dst_type) * 2 * proxy::kCallInstructions / clock_mhz_);
    }
    const double start = Issue(Pipe::kVector);
    const double cycles = costs_.vector_start_cycles + VectorCycles(instruction, source_distance);
    Occupy(Pipe::kVector, start, start + cycles / clock_mhz_, 0);
}

double Timeline::Signal(Pipe pipe) const { return std::max(Issue(pipe), done_[pipe]); }

void Timeline::Wait(Pipe pipe, double signal) { free_[pipe] = std::max(Issue(pipe), signal); }

void Timeline::Barrier(Pipe pipe) {
    if (pipe != Pipe::kAll) return Wait(pipe, done_[pipe]);
    Wait(Pipe::kScalar, *std::max_element(done_.values.begin(), done_.values.end()));
}

// Among other launches all traffic is mixed, so none of it may beat that rate.
void Timeline::ChargeWriteBack(CoreReport& report, double bytes_left) const {
    report.sustained_us =
        std::max(report.elapsed_us + bytes_left / mixed_rate_,
                 first_copy_ + (report.hbm_read_bytes + report.hbm_written_bytes) / mixed_rate_);
}

CoreReport Timeline::Report() const {
    CoreReport report = counts_;
    report.elapsed_us =
        std::max(channel_.idle_from(), *std::max_element(done_.values.begin(), done_.values.end()));
    report.scalar_us = busy_[Pipe::kScalar];
    report.load_us = busy_[Pipe::kLoad];
    report.vector_us = busy_[Pipe::kVector];
    report.store_us = busy_[Pipe::kStore];
    report.cached_bytes = l2_.added_bytes();
    ChargeWriteBack(report, l2_.dirty_bytes());
    return report;
}

CoreReport Timeline::Extrapolate(const CoreReport& earlier, int64_t total_bytes) const {
    const CoreReport now = Report();
    const double more = std::max(0.0, static_cast<double>(total_bytes - now.bytes_written) /
                                          (now.bytes_written - earlier.bytes_written));
    CoreReport end = now;
    const auto extend = [&](auto... fields) {
        ((end.*fields += more * (now.*fields - earlier.*fields)), ...);
    };
    using R = CoreReport;
    extend(&R::bytes_read, &R::bytes_written, &R::copies, &R::vector_instructions, &R::scalar_instructions,
           &R::elapsed_us, &R::scalar_us, &R::load_us, &R::vector_us, &R::store_us, &R::hbm_read_bytes,
           &R::hbm_written_bytes, &R::bypassed_bytes, &R::cached_bytes);
    // L2 may fill up after the part that ran. From then on, HBM also carries the write-backs.
    const double stored_in_l2 = end.hbm_written_bytes - end.bypassed_bytes;
    const double left = stored_in_l2 * std::min(1.0, l2_.capacity() / end.cached_bytes);
    if (left < stored_in_l2) {
        end.elapsed_us =
            std::max(end.elapsed_us, (end.hbm_read_bytes + end.hbm_written_bytes - left) / mixed_rate_);
    }
    ChargeWriteBack(end, left);
    return end;
}

}  // namespace ak::sim
