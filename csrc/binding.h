// The parts of the Python module, each defined beside what it binds.
#pragma once

#include <pybind11/pybind11.h>

namespace ak {

void BindSimulator(pybind11::module_& module);

}  // namespace ak
