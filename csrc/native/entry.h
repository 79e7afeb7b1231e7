// From Python's arguments to the dispatcher, for calls in their ordinary forms.
#pragma once

#include "native/site.h"

namespace ak::native {

// Returns a function to stand in `torch.ops` for `overloads`, which are one op's. It leaves any call that is
// not plainly one of theirs to `otherwise`, the entry in _torch/entry.py, whose name and docstring it takes.
// `names` are the parameters in Python's order, and the first `positional` of them may come without a name.
pybind11::object MakeEntry(std::vector<const Site*> overloads, std::vector<std::string> names,
                           size_t positional, pybind11::object otherwise);

}  // namespace ak::native
