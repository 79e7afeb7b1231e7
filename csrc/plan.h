// A Python plan, packed into the struct that its entry receives.
#pragma once

#include <pybind11/pybind11.h>

#include "launch.h"

namespace ak {

// Reads the plan's fields by name. Raises ValueError for an unknown entry, key or step, and for anything
// that does not fit its field.
PackedPlan PackPlan(pybind11::handle plan);

// Tells Python what it must know of common/tiling.h, such as each entry's capacities.
void ExportLayout(pybind11::module_& module);

}  // namespace ak
