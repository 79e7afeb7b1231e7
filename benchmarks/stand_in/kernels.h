// The stand-in's replacement for `<<<>>>`: the launch goes to the simulator.
#pragma once

#include <cstring>
#include <type_traits>

#include "launch.h"

// Only the list of entries is wanted. Nothing calls the device code, so none of it is compiled.
#define __NPU_ARCH__ AK_NPU_ARCH
#define __aicore__
#define __global__ [[maybe_unused]] static
#define __vector__
#define __gm__
#include "../../ascend_kernels/kernels.h"

namespace stand_in {

void Submit(const ak::Launch& launch, int arch, void* stream);

template <typename Signature>
struct Launcher;

// entry<<<block_dim, dynamic_bytes, stream>>>
template <typename... Arguments>
struct Launcher<void(Arguments...)> {
    uint32_t entry;
    const char* name;
    int arch;
    uint32_t block_dim;
    decltype(AK_DYNAMIC_UB) dynamic_bytes;
    void* stream;

    void operator()(const Arguments&... arguments) const {
        ak::Launch launch{};
        launch.entry = entry;
        launch.kernel = name;
        launch.block_dim = block_dim;
        uint8_t** pointer = launch.pointers;
        const auto take = [&](const auto& argument) {
            if constexpr (std::is_pointer_v<std::decay_t<decltype(argument)>>) {
                *pointer++ = argument;
            } else {
                std::memcpy(launch.tiling, &argument, launch.tiling_bytes = sizeof(argument));
            }
        };
        (take(arguments), ...);
        Submit(launch, arch, stream);
    }
};

}  // namespace stand_in
