#include "cpu/host_target.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <exception>

#include "cpu/entries.h"
#include "cpu/host_core.h"
#include "cpu/vector_math.h"

namespace ak::cpu {
namespace {

// A forked child inherits OpenMP's books but none of its threads, and would wait for them for ever.
bool forked = false;
const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// From this size, a result would push itself out of a typical last-level cache.
constexpr int64_t kStreamedBytes = 16 << 20;
constexpr int64_t kHugeBytes = 4 << 20;

// Faulting a new result in 4 KB at a time takes longer than any kernel, so ask for huge pages, as NumPy
// does. Returns whether its pages are still to be mapped.
bool MapInHugePages([[maybe_unused]] const Launch& launch) {
#ifdef MADV_HUGEPAGE
    if (!launch.gapless || launch.written_bytes < kHugeBytes) return false;
    const uintptr_t page = sysconf(_SC_PAGESIZE);
    const auto address = reinterpret_cast<uintptr_t>(launch.pointers[0]);
    const uintptr_t first = (address + page - 1) / page * page,
                    end = (address + launch.written_bytes) / page * page;
    unsigned char state = 1;
    mincore(reinterpret_cast<void*>((first + end) / 2 / page * page), page, &state);
    if (state & 1) return false;
    madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
    return true;
#else
    return false;
#endif
}

void RunCore(const Launch& launch, uint32_t index, bool streams) {
    thread_local HostCore core;
    core.block_index = index;
    core.block_count = launch.block_dim;
    core.streams = streams;
    current_core = &core;
    RunKernel3510(launch);
    core.Finish();
    if (streams) FinishStreaming();
}

}  // namespace

// OpenMP, because PyTorch's idle workers spin: a pool of our own would compete with them.
void HostTarget::Run(const Launch& launch) {
    // The system clears a new page through the cache, where ordinary stores then find it.
    const bool streams = !MapInHugePages(launch) && launch.written_bytes >= kStreamedBytes;
    if (launch.block_dim == 1 || forked) {
        for (uint32_t index = 0; index < launch.block_dim; ++index) RunCore(launch, index, streams);
        return;
    }
    std::exception_ptr failure;
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1) num_threads(threads_)
#endif
    for (uint32_t index = 0; index < launch.block_dim; ++index) {
        try {
            RunCore(launch, index, streams);
        } catch (...) {
#ifdef _OPENMP
#pragma omp critical(ak_failure)
#endif
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace ak::cpu
