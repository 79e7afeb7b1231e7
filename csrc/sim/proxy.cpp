#include "sim/proxy.h"

#include <unwind.h>

#include <cstring>
#include <map>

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

namespace {

// The unwinder knows where each function lies, even in a stripped library.
bool Encloses(uintptr_t function, uintptr_t return_address) {
    return _Unwind_FindEnclosingFunction(reinterpret_cast<void*>(return_address)) ==
           reinterpret_cast<void*>(function);
}

uintptr_t EndOf(uintptr_t function) {
    uintptr_t end = function;
    for (uintptr_t step = 1 << 22; step > 0; step /= 2) {
        if (Encloses(function, end + step)) end += step;
    }
    return end;
}

// Where a direct call at `address` leads, or 0 if there is none.
uintptr_t CalleeAt([[maybe_unused]] uintptr_t address, [[maybe_unused]] uintptr_t end) {
    [[maybe_unused]] const auto* code = reinterpret_cast<const uint8_t*>(address);
#if defined(__x86_64__)
    constexpr uint8_t kCall = 0xE8;
    int32_t distance;
    if (*code != kCall || address + 1 + sizeof(distance) > end) return 0;
    std::memcpy(&distance, code + 1, sizeof(distance));
    return address + 1 + sizeof(distance) + distance;
#elif defined(__aarch64__)
    constexpr uint32_t kBranchWithLink = 0x25;
    uint32_t word;
    if (address % sizeof(word) != 0) return 0;
    std::memcpy(&word, code, sizeof(word));
    return word >> 26 == kBranchWithLink ? address + (static_cast<int32_t>(word << 6) >> 4) : 0;
#else
    return 0;
#endif
}

// `known` starts with the two hooks.
int64_t Instructions(uintptr_t function, std::map<uintptr_t, int64_t>& known) {
    const auto [entry, is_new] = known.try_emplace(function, 0);
    if (!is_new || !Encloses(function, function + 1)) return entry->second;
    int64_t total = 0;
    for (uintptr_t address = function, end = EndOf(function); address < end; ++address) {
        if (const uintptr_t callee = CalleeAt(address, end)) total += Instructions(callee, known);
    }
    return entry->second = total == 0 ? 0 : total - kBlockInstructions;
}

}  // namespace

int64_t CodeBytes(const void* function) {
    std::map<uintptr_t, int64_t> known = {
        {reinterpret_cast<uintptr_t>(&__sanitizer_cov_trace_pc), kBlockInstructions},
        {reinterpret_cast<uintptr_t>(&ak_count_call), kCallInstructions}};
    return Instructions(reinterpret_cast<uintptr_t>(function), known) * kInstructionBytes;
}

}  // namespace ak::sim::proxy
