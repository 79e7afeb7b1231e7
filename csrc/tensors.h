// What every call reads from its tensors, through their Python attributes so that no torch header is needed.
#pragma once

#include <pybind11/pybind11.h>

namespace ak {

// 0 for None.
uintptr_t AddressOf(pybind11::handle tensor);

void BindTensors(pybind11::module_& module);

}  // namespace ak
