// The native module's kernels in PyTorch's dispatcher.
#pragma once

#include <torch/library.h>

#include "native/site.h"

namespace ak::native {

// Wraps `kernel(site, keys, stack)` for `torch::Library::impl`.
template <typename Kernel>
torch::CppFunction Boxed(const Site& site, Kernel kernel) {
    struct Functor final : c10::OperatorKernel {
        Functor(const Site& site, Kernel kernel) : site(site), kernel(kernel) {}
        void operator()(const c10::OperatorHandle&, c10::DispatchKeySet keys, Stack* stack) {
            kernel(site, keys, *stack);
        }
        const Site& site;
        Kernel kernel;
    };
    return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Functor>(site, kernel));
}

// Of our own overloads. Python's kernels are registered under the alias keys, where these can still call
// them.
void DifferentiateKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack);
void VersionKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack);
void BackendKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack);

// The drop-in's hook on one of ATen's overloads.
struct Hook {
    c10::DeviceType device;
    std::string profiled_name;
    pybind11::handle python_kernel;
    std::atomic<int64_t>* served;
    std::atomic<int64_t>* on_other_device;
};
torch::CppFunction HookKernel(const Site& site, const Hook& hook);

}  // namespace ak::native
