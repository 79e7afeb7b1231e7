// The drop-in's hooks on ATen's overloads, which sit at BackendSelect. See _drop_in/switch.py.
#pragma once

#include <torch/library.h>

#include "native/call.h"

namespace ak::native {

// Like a site, it is never freed.
struct Hook {
    const Site& site;
    c10::DeviceType device;
    std::string profiled_name;
    pybind11::handle
        python_kernel;  // For what is unusual. It keeps its own counts, and gives None to pass a call on.
    Counter& served;
    Counter& on_other_device;
};

// Null if the overload is not among those whose C++ signatures hooks.cpp knows.
std::optional<torch::CppFunction> HookKernel(const Hook& hook);

}  // namespace ak::native
