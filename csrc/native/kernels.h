// The kernels of our own overloads in PyTorch's dispatcher.
#pragma once

#include "native/site.h"

namespace ak::native {

using DispatchKernel = void(const Site& site, c10::DispatchKeySet keys, Stack& stack);

// Python's kernels stay registered under the alias keys, where these call them for what is unusual.
DispatchKernel DifferentiateKernel;
DispatchKernel VersionKernel;
DispatchKernel BackendKernel;

DispatchKernel CallBelowAutograd;

// Runs a call and records its backward. False, with nothing done, if the Python rule must see the call.
bool CallWithBackward(const Site& site, c10::DispatchKeySet keys, Stack& stack);
constexpr bool kRecordsBackward = AK_NATIVE_BACKWARD;  // Whether the build has that function.

}  // namespace ak::native
