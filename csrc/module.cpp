// ascend_kernels._C: the five kernels, and the targets that run them. No torch headers, so one build
// serves every PyTorch release.
#include <pybind11/stl.h>

#include "binding.h"
#include "cpu/entries.h"
#include "cpu/host_target.h"
#include "cpu/vector_math.h"
#include "plan.h"
#include "torch_attributes.h"

namespace py = pybind11;

namespace ak {
namespace {

// `tensors` holds each member's operands in turn, and then any device scalars.
void Run(Target& target, const PackedPlan& plan, const py::sequence& tensors, const py::bytes& scalars) {
    if (tensors.size() < plan.members * plan.operands || tensors.size() > plan.AddressCount()) {
        throw py::value_error("the plan and the tensors do not belong together");
    }
    std::vector<uintptr_t> addresses(plan.AddressCount());
    for (size_t i = 0; i < tensors.size(); ++i) addresses[i] = torch->Address(py::object(tensors[i]));
    Launch launch;
    plan.Bind(addresses.data(), ScalarsFrom(scalars), launch);
    const py::gil_scoped_release unlocked;
    target.Run(launch);
}

}  // namespace
}  // namespace ak

PYBIND11_MODULE(_C, module) {
    using namespace ak;
    static const Torch attributes;
    torch = &attributes;
    py::class_<PackedPlan>(module, "Plan").def(py::init(&PackPlan));
    py::class_<Target>(module, "Target");
    py::class_<cpu::HostTarget, Target>(module, "HostTarget").def(py::init<int>());

    py::dict entries;
    for (const cpu::Entry& entry : cpu::Entries()) {
        const uint32_t argument_bytes = entry.pointers * sizeof(void*) + entry.tiling_bytes;
        entries[entry.name] = py::make_tuple(entry.kernel, py::tuple(py::cast(entry.keys)), argument_bytes);
    }
    module.attr("ENTRIES") = entries;
    module.def("launch", Run);
    module.attr("INSTRUCTION_SET") = cpu::InstructionSet();
    BindTensors(module);
    BindRepeats(module);
    BindSimulator(module);
}
