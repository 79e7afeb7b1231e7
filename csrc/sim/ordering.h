// Which instructions of a core are certain to have finished before which others: vector clocks.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "sim/simulator.h"
#include "sim/violation.h"

namespace ak::sim {

constexpr Pipe kPipes[] = {Pipe::kScalar, Pipe::kLoad, Pipe::kVector, Pipe::kStore};

template <typename T>
struct PerPipe {
    T& operator[](Pipe pipe) { return values[static_cast<size_t>(pipe)]; }
    const T& operator[](Pipe pipe) const { return values[static_cast<size_t>(pipe)]; }
    std::array<T, 4> values = {};
};

// Each pipe numbers its instructions from 1. A clock holds the last finished one of each pipe.
using Tick = uint32_t;
using Clock = PerPipe<Tick>;

// A scope is a set of memory with its own clocks. Scope 0 hears of every synchronisation. On the 950 a
// queue orders only the buffer that passes through it, so there each buffer has a scope of its own.
class Ordering {
public:
    using Scope = size_t;
    static constexpr Scope kWholeCore = 0;

    explicit Ordering(int arch) : a2_(arch == kA2), finished_(1) {}

    Scope ScopeForBuffer() {
        if (a2_) return kWholeCore;
        finished_.emplace_back();
        return finished_.size() - 1;
    }
    size_t scopes() const { return finished_.size(); }

    Tick Issue(Pipe pipe, Site site) {
        sites_[pipe].push_back(site);
        return Issued(pipe);
    }
    Site SiteOf(Pipe pipe, Tick tick) const { return sites_[pipe][tick - 1]; }

    // The last instruction of `other` that is certain to finish before the next one of `pipe` starts.
    Tick Finished(Scope scope, Pipe pipe, Pipe other) const {
        const bool in_order = pipe == Pipe::kScalar || (pipe == Pipe::kVector && !a2_);
        return pipe == other && in_order ? std::numeric_limits<Tick>::max() : finished_[scope][pipe][other];
    }

    // The instructions that have finished when a signal that `pipe` sends now arrives.
    Clock Signal(Scope scope, Pipe pipe) const {
        Clock clock = finished_[scope][pipe];
        clock[pipe] = Issued(pipe);
        return clock;
    }

    void Wait(Scope scope, Pipe pipe, const Clock& signal) {
        for (Pipe waiter : kPipes) {
            // The scalar pipe issues every instruction, so what it waits for holds up all the pipes.
            if (waiter != pipe && pipe != Pipe::kScalar) continue;
            Clock& clock = finished_[scope][waiter];
            for (Pipe other : kPipes) clock[other] = std::max(clock[other], signal[other]);
        }
    }

    void Barrier(Pipe pipe) {
        for (Scope scope = 0; scope < scopes(); ++scope) {
            if (pipe != Pipe::kAll) {
                finished_[scope][pipe][pipe] = Issued(pipe);
                continue;
            }
            for (Pipe other : kPipes) Wait(scope, Pipe::kScalar, Signal(scope, other));
        }
    }

private:
    Tick Issued(Pipe pipe) const { return static_cast<Tick>(sites_[pipe].size()); }

    bool a2_;
    PerPipe<std::vector<Site>> sites_;
    std::vector<PerPipe<Clock>> finished_;
};

}  // namespace ak::sim
