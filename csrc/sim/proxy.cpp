#include "sim/proxy.h"

namespace ak::sim::proxy {
namespace {

// The record at a frame pointer, on x86-64 and on aarch64.
struct Frame {
    const Frame* caller;
    uint64_t return_address;
};

constexpr uint32_t kMaxDepth = 32;

struct Trace {
    Observer& observer;
    const Frame* top;
    uint32_t depth = 0;
    uint64_t chains[kMaxDepth] = {};  // By depth: the chain of calls that led there last.
};

thread_local Trace* current_trace = nullptr;

uint64_t Mix(uint64_t hash, uint64_t address) { return (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + address; }

// Inlining would give a function one copy for each chain of calls that reaches it, and no block to enter by.
[[gnu::no_sanitize_address]] void Count(const void* hook_frame, uint32_t instructions) {
    Trace* trace = current_trace;
    if (trace == nullptr) return;
    const auto* hook = static_cast<const Frame*>(hook_frame);
    uint64_t chain = 0;
    uint32_t depth = 0;
    for (const Frame* frame = hook->caller; frame > hook && frame < trace->top && depth + 1 < kMaxDepth;
         frame = frame->caller) {
        chain = Mix(chain, frame->return_address);
        ++depth;
    }
    const bool enters = depth > trace->depth || chain != trace->chains[depth];
    trace->depth = depth;
    trace->chains[depth] = chain;
    if (!enters) trace->observer.Execute(Mix(chain, hook->return_address), instructions);
}

}  // namespace

// -fsanitize-coverage=trace-pc calls this from each basic block. It is hidden, so that a sanitizer's runtime
// cannot take its place.
extern "C" [[gnu::visibility("hidden"), gnu::noinline]] void __sanitizer_cov_trace_pc() {
    Count(__builtin_frame_address(0), kBlockInstructions);
}

extern "C" [[gnu::noinline]] ascendc::Core* ak_count_call() {
    Count(__builtin_frame_address(0), kCallInstructions);
    return ascendc::current_core;
}

void Run(void (*kernel)(const void*), const void* argument, Observer& observer) {
    Trace trace{observer, static_cast<const Frame*>(__builtin_frame_address(0))};
    struct Scope {
        ~Scope() { current_trace = nullptr; }
    } scope;
    current_trace = &trace;
    kernel(argument);
}

}  // namespace ak::sim::proxy
