// ascend_kernels._C: the five kernels, and the targets that run them. No torch headers, so one build
// serves every PyTorch release.
#include <pybind11/stl.h>

#include <cstring>

#include "binding.h"
#include "cpu/host_target.h"
#include "cpu/vector_math.h"
#include "plan.h"

namespace py = pybind11;

namespace ak {
namespace {

// `addresses` holds each member's operands in turn. Later members travel as offsets from the first.
// `scalars` is the constant and then alpha.
void Run(const KernelInfo& info, Target& target, const PackedPlan& plan, const py::list& addresses,
         std::string_view scalars) {
    Launch launch = plan.launch;
    Tiling& tiling = launch.tiling;
    if (launch.kernel != info.kernel || addresses.size() != tiling.segments * info.operands ||
        scalars.size() != sizeof(tiling.constant) + sizeof(tiling.alpha)) {
        throw py::value_error(std::string(info.name) +
                              ": the plan, addresses and scalars do not belong together");
    }
    std::memcpy(tiling.constant, scalars.data(), sizeof(tiling.constant));
    std::memcpy(tiling.alpha, scalars.data() + sizeof(tiling.constant), sizeof(tiling.alpha));
    for (size_t i = 0; i < addresses.size(); ++i) {
        const auto address = addresses[i].cast<uintptr_t>();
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
    py::class_<PackedPlan>(module, "Plan").def(py::init<py::handle>());
    py::class_<Target>(module, "Target");
    py::class_<cpu::HostTarget, Target>(module, "HostTarget").def(py::init<int>());

    py::dict keys;
    for (const KernelInfo& info : Kernels()) {
        keys[info.name] = py::tuple(py::cast(info.keys));
        module.def(info.name,
                   [&info](Target& target, const PackedPlan& plan, const py::list& addresses,
                           std::string_view scalars) { Run(info, target, plan, addresses, scalars); });
    }
    module.attr("TILING_KEYS") = keys;
    module.attr("INSTRUCTION_SET") = cpu::InstructionSet();
    BindSimulator(module);
}
