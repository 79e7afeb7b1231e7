// The proxy for a kernel's scalar code, since CANN's compiler is not at hand: the host compiler's build of
// the same source, counted as if every function were inlined. Each basic block, and each Ascend C call,
// stands for a fixed number of the chip's instructions. The host's own instructions are never counted, so
// neither its instruction set nor the plumbing inside our Ascend C changes the result.
#pragma once

#include <cstdint>

#include "ascendc/core.h"

namespace ak::sim::proxy {

constexpr uint32_t kBlockInstructions = 5;
constexpr uint32_t kCallInstructions = 5;
constexpr uint32_t kInstructionBytes = 4;

class Observer {
public:
    // `place` tells this piece of the kernel's code from every other.
    virtual void Execute(uint64_t place, uint32_t instructions) = 0;

protected:
    ~Observer() = default;
};

// Calls `kernel(argument)`, which was built as the proxy, and reports its code to `observer` as it runs.
void Run(void (*kernel)(const void*), const void* argument, Observer& observer);

// Counts one Ascend C call, and returns `current_core`.
extern "C" [[gnu::visibility("hidden")]] ascendc::Core* ak_count_call();

}  // namespace ak::sim::proxy
