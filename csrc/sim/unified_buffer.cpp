#include "sim/unified_buffer.h"

#include <cstring>

namespace ak::sim {
namespace {

constexpr size_t kMaxBuffers = 64;
constexpr uint8_t kJunk = 0xCB;

}  // namespace

void UnifiedBuffer::Reset(uint32_t capacity) {
    capacity_ = capacity;
    used_ = 0;
    released_ = 0;
    buffers_.clear();
    if (data_.size() >= capacity) return;
    data_.resize(capacity);
    taint_.resize(capacity);
    for (auto& by_pipe : ticks_) {
        for (Pipe pipe : kPipes) by_pipe[pipe].resize(BlocksFor(capacity));
    }
}

void UnifiedBuffer::ReleaseAll() {
    for (Buffer& buffer : buffers_) buffer.live = false;
    released_ = buffers_.size();
    used_ = 0;
}

int32_t UnifiedBuffer::Allocate(int64_t bytes, Position position, Ordering::Scope scope, Site site) {
    if (bytes == 0) Fail(rule::kParameterRange, site, "a buffer's length is 0");
    bytes = BlocksFor(bytes) * kBlockBytes;
    if (buffers_.size() - released_ == kMaxBuffers) {
        Fail(rule::kResourceLimit, site, "a TPipe holds at most ", kMaxBuffers, " buffers");
    }
    if (used_ + bytes > capacity_) {
        Fail(rule::kResourceLimit, site, "buffers need ", used_ + bytes, " bytes, and the chip offers ",
             capacity_);
    }
    buffers_.push_back({used_, bytes, position, scope});
    used_ += bytes;
    return static_cast<int32_t>(buffers_.size() - 1);
}

Buffer& UnifiedBuffer::Owner(LocalRef tensor, Site site) {
    if (static_cast<size_t>(tensor.buffer) >= buffers_.size()) {
        Fail(rule::kMisuse, site, "the tensor has no buffer: InitBuffer or AllocTensor is missing");
    }
    Buffer& buffer = buffers_[tensor.buffer];
    if (!buffer.live || buffer.lease != tensor.lease) {
        Fail(rule::kUseAfterFree, site, "the tensor's buffer has been freed");
    }
    return buffer;
}

void UnifiedBuffer::Poison(const Footprint& footprint) {
    footprint.ForEachRun([&](int64_t block) {
        const LocalRef run = {footprint.tensor.buffer, 0, block * kBlockBytes};
        std::memset(Data(run), kJunk, footprint.length * kBlockBytes);
        std::memset(Taint(run), 0xFF, footprint.length * kBlockBytes);
    });
}

void UnifiedBuffer::RequireValid(const Footprint& footprint, const char* operand, Site site) {
    const Buffer& buffer = Owner(footprint.tensor, site);
    const int64_t offset = footprint.tensor.offset;
    if (offset % kBlockBytes != 0) {
        Fail(rule::kMisaligned, site, operand, " starts at byte ", offset, " of its buffer, not on a block");
    }
    if (offset < 0 || offset + footprint.span() * kBlockBytes > buffer.bytes) {
        Fail(rule::kBufferBounds, site, operand, " covers ", footprint.span() * kBlockBytes,
             " bytes at offset ", offset, " of a buffer of ", buffer.bytes);
    }
}

void UnifiedBuffer::RequireOrdered(const Footprint& footprint, Use use, Pipe pipe, const Ordering& ordering,
                                   Site site) {
    const Buffer& buffer = buffers_[footprint.tensor.buffer];
    for (Use earlier : {kWrite, kRead}) {
        if (use == kRead && earlier == kRead) continue;
        for (Pipe other : kPipes) {
            const Tick finished = ordering.Finished(buffer.scope, pipe, other);
            if (buffer.latest[earlier][other] <= finished) continue;
            const Tick* ticks = Ticks(buffer, earlier, other);
            Tick last = 0;
            footprint.ForEachRun([&](int64_t block) {
                for (int64_t i = 0; i < footprint.length; ++i) last = std::max(last, ticks[block + i]);
            });
            if (last <= finished) continue;
            Fail(rule::kHazard, site, pipe, use == kRead ? " reads" : " writes", " buffer bytes that ", other,
                 earlier == kRead ? " reads at " : " writes at ", ordering.SiteOf(other, last),
                 ", and nothing orders the two");
        }
    }
}

void UnifiedBuffer::Record(const Footprint& footprint, Use use, Pipe pipe, Tick tick) {
    Buffer& buffer = buffers_[footprint.tensor.buffer];
    Tick* ticks = Ticks(buffer, use, pipe);
    // The ticks of an earlier core are cleared only here, as most pipes never touch most buffers.
    if (buffer.latest[use][pipe] == 0) std::fill_n(ticks, buffer.bytes / kBlockBytes, 0);
    buffer.latest[use][pipe] = tick;
    footprint.ForEachRun([&](int64_t block) { std::fill_n(ticks + block, footprint.length, tick); });
}

bool Intersect(const Footprint& a, const Footprint& b) {
    if (a.tensor.buffer != b.tensor.buffer) return false;
    if (a.first() + a.span() <= b.first() || b.first() + b.span() <= a.first()) return false;
    std::vector<bool> in_a(std::max(a.first() + a.span(), b.first() + b.span()));
    a.ForEachRun([&](int64_t block) { std::fill_n(in_a.begin() + block, a.length, true); });
    bool shared = false;
    b.ForEachRun([&](int64_t block) {
        for (int64_t i = 0; i < b.length; ++i) shared = shared || in_a[block + i];
    });
    return shared;
}

}  // namespace ak::sim
