// The questions that a miss puts to Python, and their answers as plain C++ values. Each takes the GIL.
#pragma once

#include "native/call.h"

namespace ak::native {

// The Python objects that every site shares. _torch/native.py describes each.
struct Helpers {
    pybind11::handle backend_for, blank_view, scalar, refusal, no_numbers;
};
inline Helpers helpers;

// See Gradient in _calls/record.py.
struct Gradient {
    bool recordable = false;                       // Otherwise the Python rule must see such calls.
    std::optional<c10::OperatorHandle> op;         // Without one, the gradient passes through unchanged.
    Stack arguments;                               // With None for the gradient and the saved tensors.
    std::vector<std::pair<size_t, size_t>> saved;  // A position in the forward call, and one in `arguments`.
};

Call AskToPrepare(const Arguments& arguments);
// Gives its one launch the plan for `count` elements.
void AskToResize(Call& call, int64_t count);
// Null if Python refuses the numbers.
std::optional<ScalarBytes> AskToEncode(PyObject* encoder, const Arguments& arguments);
Gradient AskForGradient(const Arguments& arguments);

// Calls a kernel that takes the key set's bits first. Its None becomes an undefined tensor, and its
// NotImplemented null.
std::optional<at::Tensor> CallPythonKernel(pybind11::handle kernel, const Site& site,
                                           c10::DispatchKeySet keys, c10::ArrayRef<c10::IValue> values);

// A drop-in site's calls, by the reason for passing them on. "" counts those served. Needs the GIL.
Counter& CounterFor(const Site& site, const std::string& reason);
// Returns each site's name, reason and count, and starts again from zero.
pybind11::list TakeCounts();

// Null unless `object` is exactly a tensor, number, dtype or None. Needs the GIL.
std::optional<c10::IValue> ToIValue(pybind11::handle object);

}  // namespace ak::native
