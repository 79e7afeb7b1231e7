// One kernel launch, and the places where it can run.
#pragma once

#include <cstdint>

#include "common/kernel_list.h"
#include "common/tiling.h"

namespace ak {

enum class Kernel : uint8_t {
#define AK_ENUMERATOR(name, ...) name,
    AK_KERNELS(AK_ENUMERATOR)
#undef AK_ENUMERATOR
};

// Plain data, so that a task queue can keep a copy without holding a tensor.
struct Launch {
    Kernel kernel;
    uint32_t cores;
    uint8_t* operands[kMaxOperands];  // In the entry's order; null where a constant stands in.
    Tiling tiling;
    // For the cpu back end's choice of stores and pages.
    uint32_t destination;
    int64_t written_bytes;
    bool dense;  // The destination is one tensor without gaps.
};

class Target {
public:
    virtual ~Target() = default;
    // Called without the GIL, possibly from several threads at once.
    virtual void Run(const Launch& launch) = 0;
};

}  // namespace ak
