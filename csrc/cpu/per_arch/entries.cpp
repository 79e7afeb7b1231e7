#include "cpu/entries.h"

#include "ascendc/types.h"
#include "common/steps.h"
#include "cpu/host_core.h"

// This build runs only on a HostCore. Calling it as one compiles barriers, flags and checks to nothing.
namespace AscendC::host {
struct CurrentHostCore {
    ak::cpu::HostCore* operator->() const { return &ak::cpu::HostCore::Current(); }
};
constexpr CurrentHostCore current_core;
}  // namespace AscendC::host

#include "kernel_operator.h"

// Each build of the device code gets its own namespace.
namespace AK_ARCH_NAMESPACE {
namespace ak {
using namespace ::ak;
}
#include "kernels.h"
}  // namespace AK_ARCH_NAMESPACE

namespace ak::cpu {

const std::vector<Entry>& Entries() {
#define AK_BRACED(...) {__VA_ARGS__}
#define AK_DESCRIBE(entry, kernel, pointers, OwnTiling, keys, ...) \
    {#entry, #kernel, pointers, sizeof(AK_ARCH_NAMESPACE::entry::Tiling), AK_BRACED keys},
    static const std::vector<Entry> entries = {AK_ENTRIES(AK_DESCRIBE)};
    return entries;
}

void RunKernel3510(const Launch& launch) {
#define AK_CALL(entry, kernel, count, ...)                                                           \
    [](const Launch& bound) {                                                                        \
        using Entry = AK_ARCH_NAMESPACE::entry;                                                      \
        static_assert(count <= kMaxPointers);                                                        \
        GM_ADDR pointers[count];                                                                     \
        std::memcpy(pointers, bound.pointers, sizeof(pointers));                                     \
        AK_ARCH_NAMESPACE::ak::Run<Entry>(pointers, Entry::Tiling(bound.TilingAs<Entry::Tiling>())); \
    },
    static constexpr void (*calls[])(const Launch&) = {AK_ENTRIES(AK_CALL)};
    calls[launch.entry](launch);
}

}  // namespace ak::cpu
