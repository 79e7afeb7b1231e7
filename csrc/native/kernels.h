// The kernels of our own overloads in PyTorch's dispatcher.
#pragma once

#include "native/site.h"

namespace ak::native {

using Kernel = void(const Site& site, c10::DispatchKeySet keys, Stack& stack);

// Python's kernels stay registered under the alias keys, where these call them for what is unusual.
Kernel DifferentiateKernel;
Kernel VersionKernel;
Kernel BackendKernel;

}  // namespace ak::native
