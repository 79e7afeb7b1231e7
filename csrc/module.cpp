// ascend_kernels._C: the five kernels, and the targets that run them. No torch headers, so one build
// serves every PyTorch release.
#include <pybind11/stl.h>

#include "binding.h"
#include "cpu/host_target.h"
#include "cpu/vector_math.h"
#include "plan.h"
#include "torch_attributes.h"

namespace py = pybind11;

namespace ak {
namespace {

// `tensors` holds each member's operands in turn. Later members travel as offsets from the first.
void Run(const KernelInfo& info, Target& target, const PackedPlan& plan, const py::sequence& tensors,
         const py::bytes& scalars) {
    Launch launch = plan.With(scalars);
    Tiling& tiling = launch.tiling;
    const size_t count = tiling.segments * info.operands;
    if (launch.kernel != info.kernel || tensors.size() != count) {
        throw py::value_error(std::string(info.name) + ": the plan and the tensors do not belong together");
    }
    for (size_t i = 0; i < count; ++i) {
        const uintptr_t address = torch->Address(py::object(tensors[i]));
        const size_t member = i / info.operands, operand = i % info.operands;
        if (member == 0) {
            launch.operands[operand] = reinterpret_cast<uint8_t*>(address);
        } else {
            tiling.table[tiling.rank * kDimWords + member * kSegmentWords + kSegmentOffsets + operand] =
                static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(launch.operands[operand]));
        }
    }
    const py::gil_scoped_release unlocked;
    target.Run(launch);
}

}  // namespace
}  // namespace ak

PYBIND11_MODULE(_C, module) {
    using namespace ak;
    static const Torch attributes;
    torch = &attributes;
    py::class_<PackedPlan>(module, "Plan").def(py::init<py::handle>());
    py::class_<Target>(module, "Target");
    py::class_<cpu::HostTarget, Target>(module, "HostTarget").def(py::init<int>());

    py::dict keys;
    for (const KernelInfo& info : Kernels()) {
        keys[info.name] = py::tuple(py::cast(info.keys));
        module.def(info.name,
                   [&info](Target& target, const PackedPlan& plan, const py::sequence& tensors,
                           const py::bytes& scalars) { Run(info, target, plan, tensors, scalars); });
    }
    module.attr("TILING_KEYS") = keys;
    module.attr("INSTRUCTION_SET") = cpu::InstructionSet();
    BindTensors(module);
    BindRepeats(module);
    BindSimulator(module);
}
