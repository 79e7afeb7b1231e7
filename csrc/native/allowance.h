// When the drop-in may plan a new layout. A plan takes the host hundreds of microseconds, and a served call
// saves it one or two at best, so a model whose shapes change at every step must not plan them all.
#pragma once

#include "native/call.h"

namespace ak::native {

// A process plans its first layouts at once, so that a model with fixed shapes gains from its first step.
// Planning takes time for each argument and list member, so the allowance counts those.
constexpr int64_t kAllowedSlots = 256;
// Any later layout is planned at this call of it.
constexpr int64_t kCallsForAPlan = 256;

inline Counter allowance = kAllowedSlots;

inline bool IsWorthAPlan(const Arguments& arguments) {
    const int64_t slots = arguments.SlotCount();
    if (allowance.load(std::memory_order_relaxed) >= slots) {
        allowance.fetch_sub(slots, std::memory_order_relaxed);
        return true;
    }
    // By hash, so that a long list takes no more room than any other call. A collision only plans early.
    static Cache<std::unique_ptr<Counter>>& calls_seen =
        *new std::remove_reference_t<decltype(calls_seen)>(2 << 20);
    const int64_t hash = Hash()(arguments.key);
    auto seen = calls_seen.Find(hash);
    if (!seen) seen = calls_seen.Insert(hash, std::make_unique<Counter>(0), sizeof(Counter));
    return ++**seen % kCallsForAPlan == 0;
}

}  // namespace ak::native
