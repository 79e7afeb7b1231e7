// Replaces the device code when the stand-in compiles the kernel library: a launch goes to the simulator.
#pragma once

#include <algorithm>
#include <array>

#include "launch.h"

namespace stand_in {

void Submit(const ak::Launch& launch, int arch, void* stream);

// kernel<<<cores, dynamic_bytes, stream>>>
struct Launcher {
    ak::Kernel kernel;
    int arch;
    uint32_t cores;
    uint32_t dynamic_bytes;
    void* stream;

    void operator()(uint8_t* a, uint8_t* b, const ak::Tiling& tiling) const {
        (*this)(a, b, nullptr, nullptr, tiling);
    }
    void operator()(uint8_t* a, uint8_t* b, uint8_t* c, uint8_t* d, const ak::Tiling& tiling) const {
        ak::Launch launch{};
        launch.kernel = kernel;
        launch.cores = cores;
        std::copy_n(std::array{a, b, c, d}.data(), ak::kMaxOperands, launch.operands);
        launch.tiling = tiling;
        Submit(launch, arch, stream);
    }
};

}  // namespace stand_in
