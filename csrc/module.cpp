// ascend_kernels._C: the kernels, and the targets that run them. No torch headers, so one build
// serves every PyTorch release.
#include <pybind11/stl.h>

#include "binding.h"
#include "cpu/entries.h"
#include "cpu/host_target.h"
#include "cpu/vector_math.h"
#include "plan.h"
#include "scalar_bytes.h"

namespace py = pybind11;

namespace ak {
namespace {

// `addresses` holds each member's operands in turn, and then any device scalars.
void Run(Target& target, const PackedPlan& plan, std::vector<uintptr_t> addresses, const py::bytes& scalars) {
    if (addresses.size() < plan.members * plan.operands || addresses.size() > plan.AddressCount()) {
        throw py::value_error("the plan and the addresses do not belong together");
    }
    addresses.resize(plan.AddressCount());
    Launch launch;
    plan.Bind(addresses.data(), ScalarsFrom(scalars), launch);
    const py::gil_scoped_release unlocked;
    target.Run(launch);
}

// For the native module, which may be built with another release of pybind11.
template <typename T>
uintptr_t AddressOf(const T& object) {
    return reinterpret_cast<uintptr_t>(&object);
}

}  // namespace
}  // namespace ak

PYBIND11_MODULE(_C, module) {
    using namespace ak;
    py::class_<PackedPlan>(module, "Plan")
        .def(py::init(&PackPlan))
        .def_property_readonly("address", AddressOf<PackedPlan>);
    py::class_<Target>(module, "Target").def_property_readonly("address", AddressOf<Target>);
    py::class_<cpu::HostTarget, Target>(module, "HostTarget").def(py::init<int>());

    py::dict entries;
    for (const cpu::Entry& entry : cpu::Entries()) {
        const uint32_t argument_bytes = entry.pointers * sizeof(void*) + entry.tiling_bytes;
        entries[entry.name] = py::make_tuple(entry.kernel, py::tuple(py::cast(entry.keys)), argument_bytes);
    }
    module.attr("ENTRIES") = entries;
    ExportLayout(module);
    module.def("launch", Run);
    module.attr("INSTRUCTION_SET") = cpu::InstructionSet();
    BindSimulator(module);
}
