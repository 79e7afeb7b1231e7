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

#define AK_POINTER(index) launch.pointers[index]
// The tiling is copied, as an entry takes it by value.
#define AK_DEFINE(entry, kernel, count, Tiling, ...)                                 \
    static void entry(const void* argument) {                                        \
        const Launch& launch = *static_cast<const Launch*>(argument);                \
        GM_ADDR pointers[] = {AK_POINTERS_##count(AK_POINTER)};                      \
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
