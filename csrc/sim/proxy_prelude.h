// Include this first to compile device code as the proxy of sim/proxy.h. cmake/host.cmake has the options.
#pragma once

#include "sim/proxy.h"

// Names of its own keep the linker from mixing this build with the cpu back end's.
#define dav_2201 proxy_2201
#define dav_3510 proxy_3510

#include "ascendc/types.h"

namespace AscendC {
inline namespace AK_ARCH_NAMESPACE {
namespace host {

// Hides the plain pointer, through which every Ascend C call reaches its core.
constexpr struct CountedCore {
    [[gnu::always_inline]] Core* operator->() const { return ak::sim::proxy::ak_count_call(); }
} current_core;

}  // namespace host
}  // namespace AK_ARCH_NAMESPACE
}  // namespace AscendC
