// The event flags between two pipes, and the pool that hands out their ids.
#pragma once

#include <optional>

#include "sim/ordering.h"
#include "sim/timeline.h"

namespace ak::sim {

class Flags {
public:
    Flags(Ordering& ordering, Timeline& timeline) : ordering_(ordering), timeline_(timeline) {}

    void Set(Pipe from, Pipe to, int32_t id, Site site);
    void Wait(Pipe from, Pipe to, int32_t id, Site site);
    // Returns the lowest id that is not reserved.
    int32_t Take(Pipe from, Pipe to, bool reserve, Site site);
    void Release(Pipe from, Pipe to, int32_t id, Site site);
    // A flag that is still set, or an id that is still reserved.
    void RequireNoneLeft() const;

private:
    // The hardware has eight ids, and the last two belong to the system.
    static constexpr int32_t kIds = 6;

    struct Flag {
        std::optional<Site> reserved;
        std::optional<Site> set;
        std::vector<Clock> signal;  // By scope.
        double arrival = 0;
    };
    Flag& Find(Pipe from, Pipe to, int32_t id, Site site);

    Ordering& ordering_;
    Timeline& timeline_;
    PerPipe<PerPipe<std::array<Flag, kIds>>> flags_;
};

}  // namespace ak::sim
