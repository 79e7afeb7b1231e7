// A device that holds nothing and computes nothing, and the log of what it was asked to run.
#include "../device.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "dry.h"
#include "npu/kernel_library.h"

namespace dry {
namespace {
std::mutex log_mutex;
std::string log_text;
}  // namespace

std::atomic<bool> logging = false;
std::atomic<bool> all_ran_last = false;

void Log(const std::string& line) {
    const std::lock_guard lock(log_mutex);
    log_text.append(line).push_back('\n');
}

extern "C" void dry_open_log() { logging = true; }

extern "C" const char* dry_close_log() {
    static std::string closed;
    const std::lock_guard lock(log_mutex);
    logging = false;
    return (closed = std::exchange(log_text, {})).c_str();
}

}  // namespace dry

int ak_npu_launch(const ak::Launch* launch, void*) {
    if (dry::logging) {
        dry::Log(R"({"kernel":")" + std::string(launch->kernel) + R"(","entry":)" +
                 std::to_string(launch->entry) + R"(,"cores":)" + std::to_string(launch->block_dim) + "}");
    }
    return 0;
}

int ak_npu_arch() { return std::atoi(std::getenv("STAND_IN_ARCH")); }

namespace stand_in {

size_t Capacity() { return size_t{1} << 40; }

// Only addresses, with no memory behind them.
void* Allocate(size_t bytes) {
    void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::runtime_error("out of addresses");
    return memory;
}

void Release(void* memory, size_t bytes) { munmap(memory, bytes); }

// Every value reads as zero, but `x.all()` as true. So checks such as `isnan(x).any()` and `(x >= 0).all()`
// come out as they do in a healthy run.
void CopyBytes(void* to, const void*, size_t bytes, bool to_host) {
    if (to_host) std::memset(to, bytes == 1 && dry::all_ran_last, bytes);
}

}  // namespace stand_in
