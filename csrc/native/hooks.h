// The drop-in's hooks on ATen's overloads, which sit at BackendSelect. See _drop_in/kernels.py.
#pragma once

#include <torch/library.h>

#include "native/call.h"

namespace ak::native {

// The calls that a hook passes on without asking Python. See Shortcuts in _drop_in/choice.py.
struct Shortcuts {
    Counter* every_call;  // Each counter is null unless the hook takes that shortcut.
    Counter* contiguous;
    size_t most_contiguous_parts;
    Counter* rare;
};

// A hook, like a site, is never freed.
struct Hook {
    const Site& site;
    c10::DeviceType device;
    std::string profiled_name;
    // Takes the calls that C++ cannot run. It keeps its own counts, and gives NotImplemented to pass one on.
    pybind11::handle python_kernel;
    Counter& served;
    Counter& on_other_device;
    Counter& unsupported;
    Shortcuts shortcuts;
    bool bumps_versions;  // The built-in bumps version counters in the kernel that we replace.
    bool rounds;          // Python takes every call that writes bfloat16. See _drop_in/rounding.py.
};

// Null if the overload is not among those whose C++ signatures hooks.cpp knows.
std::optional<torch::CppFunction> HookKernel(const Hook& hook);

}  // namespace ak::native
