#include "cpu/host_target.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <exception>

#include "cpu/entries.h"
#include "cpu/host_core.h"

namespace ak::cpu {
namespace {

// A forked child inherits OpenMP's books but none of its threads, and would wait for them for ever.
bool forked = false;
const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

void RunCore(const Launch& launch, uint32_t index) {
    thread_local HostCore core;
    core.block_index = index;
    core.block_count = launch.cores;
    current_core = &core;
    RunKernel3510(launch);
}

}  // namespace

// OpenMP, because PyTorch's idle workers spin: a pool of our own would compete with them.
void HostTarget::Run(const Launch& launch) {
    if (launch.cores == 1 || forked) {
        for (uint32_t index = 0; index < launch.cores; ++index) RunCore(launch, index);
        return;
    }
    std::exception_ptr failure;
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1) num_threads(threads_)
#endif
    for (uint32_t index = 0; index < launch.cores; ++index) {
        try {
            RunCore(launch, index);
        } catch (...) {
#ifdef _OPENMP
#pragma omp critical(ak_failure)
#endif
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

void UseHugePages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
    const uintptr_t page = sysconf(_SC_PAGESIZE);
    const uintptr_t first = (address + page - 1) / page * page, end = (address + bytes) / page * page;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

}  // namespace ak::cpu
