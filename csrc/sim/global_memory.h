// Global memory during one launch: which bytes belong to an operand, and who has touched them.
#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "sim/ordering.h"
#include "sim/simulator.h"

namespace ak::sim {

// One copy instruction.
struct Access {
    int64_t core;
    Tick tick;
    Site site;
};

// The latest access to each byte. A byte that an earlier core touched keeps that record.
class AccessMap {
public:
    void Record(uintptr_t begin, uintptr_t end, const Access& access);
    // An access to these bytes by another core, or by this one later than `finished`.
    const Access* FindUnordered(uintptr_t begin, uintptr_t end, int64_t core, Tick finished) const;

private:
    struct Extent {
        uintptr_t end;
        Access access;
    };
    std::pmr::monotonic_buffer_resource arena_;
    std::pmr::map<uintptr_t, Extent> extents_{&arena_};
};

class GlobalMemory {
public:
    explicit GlobalMemory(const std::vector<Region>& regions);

    // Both take the start of the transfer's data and taint in the buffer, and return where its first byte
    // lies in its allocation. Load leaves alone the bytes that fall into an operand's gaps.
    int64_t Load(const Transfer& transfer, uint8_t* data, uint8_t* taint, const Access& access,
                 const Ordering& ordering);
    int64_t Store(const Transfer& transfer, const uint8_t* data, const Access& access,
                  const Ordering& ordering);

private:
    // A region as runs of contiguous bytes, repeated along dims of rising stride.
    struct View {
        struct Dim {
            int64_t size;
            int64_t stride;
            int64_t inner_span;  // Bytes from the first to the last one of a single step.
        };
        explicit View(const Region& region);
        template <typename Visit>
        void ForEachRun(size_t rank, int64_t origin, int64_t begin, int64_t end, const Visit& visit) const;

        uintptr_t base;
        int64_t run;
        int64_t span;
        std::vector<Dim> dims;
        int64_t storage_offset;
        bool writable;
        bool may_change = false;  // Shares addresses with a destination, so reading it can race.
    };

    // Fills `candidates_` with the operands that start at the transfer's pointer and span all its bursts.
    // Returns the offset of the first burst in them.
    int64_t Resolve(const Transfer& transfer, const char* verb, Site site);
    void RequireOrdered(Pipe pipe, Pipe earlier, uintptr_t begin, uintptr_t end, const Access& access,
                        const Ordering& ordering) const;

    std::vector<View> views_;  // By address.
    std::vector<const View*> candidates_;
    AccessMap reads_;
    AccessMap writes_;
};

// Bytes from the start of one burst to the start of the next, on either side.
inline int64_t GlobalPitch(const Transfer& transfer) { return transfer.burst_bytes + transfer.global_gap; }
inline int64_t LocalPitch(const Transfer& transfer) {
    return ((int64_t{transfer.burst_bytes} + kBlockBytes - 1) / kBlockBytes + transfer.local_gap_blocks) *
           kBlockBytes;
}

}  // namespace ak::sim
