// Gives Ascend C's keywords a meaning that clang enforces. CUDA mode separates device functions from the
// host's, as CANN's compiler does, and an address space separates global pointers from the rest.
#pragma once

#define __aicore__ __attribute__((device))
#define __global__ __attribute__((global))
#define __vector__ __attribute__((annotate("vector")))
// Not a number that the GPU target knows: newer clangs convert those to plain pointers implicitly.
#define __gm__ __attribute__((address_space(100)))

#include <stddef.h>
#include <stdint.h>

// Our Ascend C runs on the host, so it is declared fit for the device, together with what it uses.
namespace std {
__aicore__ void* memcpy(void*, const void*, size_t);
}
#include <cstdint>
#include <cstring>
#include <type_traits>

#pragma clang force_cuda_host_device begin
#define thread_local __aicore__
#include "kernel_operator.h"
#undef thread_local
#pragma clang force_cuda_host_device end

// The C++ that device code lacks, and the insides of our Ascend C, which Huawei's does not have.
#pragma GCC poison std double virtual new typeid dynamic_cast throw try host cpu
