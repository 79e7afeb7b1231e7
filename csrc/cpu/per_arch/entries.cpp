#include "cpu/entries.h"

#include "common/steps.h"
#include "kernel_operator.h"

// Each architecture's build of the device code gets its own namespace.
namespace AK_ARCH_NAMESPACE {
namespace ak {
using namespace ::ak;
}
#include "kernels.h"
}  // namespace AK_ARCH_NAMESPACE

namespace ak::cpu {
namespace {

void Call(void (*entry)(uint8_t*, uint8_t*, Tiling), const Launch& launch) {
    entry(launch.operands[0], launch.operands[1], launch.tiling);
}

void Call(void (*entry)(uint8_t*, uint8_t*, uint8_t*, uint8_t*, Tiling), const Launch& launch) {
    entry(launch.operands[0], launch.operands[1], launch.operands[2], launch.operands[3], launch.tiling);
}

}  // namespace

#if __NPU_ARCH__ == 2201
void RunKernel2201(const Launch& launch) {
#else
void RunKernel3510(const Launch& launch) {
#endif
    switch (launch.kernel) {
#define AK_CASE(name, ...) \
    case Kernel::name:     \
        return Call(AK_ARCH_NAMESPACE::name, launch);
        AK_KERNELS(AK_CASE)
#undef AK_CASE
    }
}

}  // namespace ak::cpu
