#include "sim/dry_core.h"

#include <cstring>

namespace ak::sim {
namespace {

// Scalar instructions to fill the pipeline, and then to measure its pace. They bound the host's time.
constexpr int64_t kWarmUpInstructions = 8000;
constexpr int64_t kMeasuredInstructions = 24000;
// A kernel that goes this long without a load is only filling.
constexpr int64_t kFillInstructions = 16000;

}  // namespace

DryCore::DryCore(const Chip& chip, uint32_t index, uint32_t count, int64_t share_bytes, UnifiedBuffer& local)
    : share_bytes_(share_bytes),
      local_(local),
      ordering_(kA2),  // Nothing is checked, so the simpler kind serves.
      timeline_(chip, count),
      flags_(ordering_, timeline_),
      queues_(chip.arch, local, ordering_, flags_, timeline_) {
    block_index = index;
    block_count = count;
    local_.Reset(chip.buffer_bytes);
}

void DryCore::ClosePipe() noexcept {
    queues_.Close();
    timeline_.Barrier(Pipe::kAll);
    local_.ReleaseAll();
}

void DryCore::Copy(Pipe pipe, const Transfer& transfer) {
    if (transfer.bursts == 0 || transfer.burst_bytes == 0) return;
    timeline_.Copy(pipe, transfer, reinterpret_cast<intptr_t>(transfer.global.base) + transfer.global.offset);
    (pipe == Pipe::kLoad ? loaded_at_ : stored_at_) = timeline_.scalar_instructions();
}

void DryCore::Load(const Transfer& transfer, Site) { Copy(Pipe::kLoad, transfer); }

void DryCore::Store(const Transfer& transfer, Site) {
    StopIfPaceIsKnown();
    Copy(Pipe::kStore, transfer);
}

// The pace is measured over whole tiles: from the first store of one to the first store of another.
void DryCore::StopIfPaceIsKnown() {
    const int64_t now = timeline_.scalar_instructions();
    const bool new_tile = loaded_at_ > stored_at_ || now - loaded_at_ > kFillInstructions;
    if (!new_tile || stored_at_ == 0) return;
    if (samples_.empty()) {
        if (now >= kWarmUpInstructions) samples_.push_back(timeline_.Report());
        return;
    }
    if (now < samples_.back().scalar_instructions + kMeasuredInstructions) return;
    if (samples_.size() == 2) throw Extrapolated{WithFullL2()};
    // A core that is past half way is cheap to finish, and then exact.
    if (2 * timeline_.bytes_written() >= share_bytes_) return;
    samples_.push_back(timeline_.Report());
    whole_run_ = timeline_.Extrapolate(samples_[0], share_bytes_);
    part_before_full_ = timeline_.l2_share() / whole_run_.cached_bytes;
    if (part_before_full_ >= 1 || samples_[1].cached_bytes > timeline_.l2_share())
        throw Extrapolated{whole_run_};
    timeline_.FillL2();
}

// Once L2 is full, stores wait for write-backs, and the pace may drop.
CoreReport DryCore::WithFullL2() const {
    const auto pace = [](const CoreReport& from, const CoreReport& to) {
        return (to.elapsed_us - from.elapsed_us) / (to.bytes_written - from.bytes_written);
    };
    const double bytes_until_full = part_before_full_ * share_bytes_;
    const double elapsed_us =
        samples_[1].elapsed_us +
        pace(samples_[0], samples_[1]) * (bytes_until_full - samples_[1].bytes_written) +
        pace(samples_[1], timeline_.Report()) * (share_bytes_ - bytes_until_full);
    const double delay = std::max(0.0, elapsed_us - whole_run_.elapsed_us);
    CoreReport report = whole_run_;
    report.elapsed_us += delay;
    report.sustained_us += delay;
    return report;
}

void DryCore::Vector(const Instruction& in, Site) {
    if (in.count == 0) return;
    timeline_.Vector(in, in.src1.buffer < 0 ? 0 : local_.Address(in.src1) - local_.Address(in.src0));
}

void DryCore::GetValue(LocalRef, void* value, uint32_t bytes, Site) { std::memset(value, 0, bytes); }

}  // namespace ak::sim
