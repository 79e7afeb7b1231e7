// The cpu back end: a launch's cores on the host's threads.
#pragma once

#include "launch.h"

namespace ak::cpu {

class HostTarget final : public Target {
public:
    explicit HostTarget(int threads) : threads_(threads) {}
    void Run(const Launch& launch) override;

private:
    // The team keeps PyTorch's size even when a launch has fewer cores: resizing it restarts threads.
    [[maybe_unused]] int threads_;
};

}  // namespace ak::cpu
