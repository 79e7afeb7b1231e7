// A Python plan, packed into the struct that kernels receive.
#pragma once

#include <pybind11/pybind11.h>

#include "launch.h"

namespace ak {

struct KernelInfo {
    const char* name;
    Kernel kernel;
    uint32_t operands;
    std::vector<uint32_t> keys;
};

const std::vector<KernelInfo>& Kernels();

struct PackedPlan {
    // Reads the plan's fields by name. Raises ValueError for an unknown kernel, key or step, and for
    // anything that does not fit its field.
    explicit PackedPlan(pybind11::handle plan);

    // The launch, but for its addresses. `scalars` is the constant and then alpha.
    Launch With(std::string_view scalars) const;

    Launch launch = {};
};

}  // namespace ak
