#include "sim/proxy_prelude.h"
// The prelude comes first.
#include "common/steps.h"
#include "kernel_operator.h"
#include "launch.h"
#include "sim/proxy_entries.h"

// Each architecture's build of the device code stays in its own object file.
namespace {
namespace device {
namespace ak {
using namespace ::ak;
}
#include "kernels.h"
}  // namespace device
}  // namespace

namespace ak::sim::proxy {

// The arguments are copied, as an entry takes them by value.
#define AK_DEFINE(entry, kernel, count, ...)                                         \
    static void entry(const void* argument) {                                        \
        using Tiling = device::entry::Tiling;                                        \
        const Launch& launch = *static_cast<const Launch*>(argument);                \
        GM_ADDR pointers[count];                                                     \
        std::memcpy(pointers, launch.pointers, sizeof(pointers));                    \
        device::ak::Run<device::entry>(pointers, Tiling(launch.TilingAs<Tiling>())); \
    }
AK_ENTRIES(AK_DEFINE)

#define AK_NAME(entry, ...) entry,
#if __NPU_ARCH__ == 2201
const Entry kEntries2201[] = {AK_ENTRIES(AK_NAME)};
#else
const Entry kEntries3510[] = {AK_ENTRIES(AK_NAME)};
#endif

}  // namespace ak::sim::proxy
