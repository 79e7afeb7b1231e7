// The simulator as a Target, for `_runtime/simulate.py`.
#include "binding.h"

#include <pybind11/stl.h>

#include "sim/timeline.h"

namespace ak {
namespace {

namespace py = pybind11;

// A tensor: address, element bytes, whether it is written, sizes, strides and storage offset in elements.
using Operand = std::tuple<uintptr_t, int64_t, bool, std::vector<int64_t>, std::vector<int64_t>, int64_t>;

// Holds the operands of the next launch and the report of the last, so each thread needs its own.
class SimulatedTarget final : public Target {
public:
    explicit SimulatedTarget(const sim::Chip& described) : chip(described), simulator_(chip) {}

    void SetOperands(const std::vector<Operand>& operands) {
        regions_.clear();
        for (const auto& [address, width, written, sizes, strides, offset] : operands) {
            sim::Region region{reinterpret_cast<uint8_t*>(address), width, written, {}, offset * width};
            for (size_t i = 0; i < sizes.size(); ++i)
                region.dims.emplace_back(sizes[i], strides.at(i) * width);
            regions_.push_back(std::move(region));
        }
    }

    void Run(const Launch& launch) override { report = simulator_.Run(launch, std::exchange(regions_, {})); }

    // Operands start `offsets` bytes into their allocations, which are given addresses far apart.
    void Estimate(const PackedPlan& plan, const std::vector<uintptr_t>& offsets) {
        std::vector<uintptr_t> addresses(plan.members * plan.operands);
        for (size_t i = 0; i < addresses.size(); ++i) {
            addresses[i] = ((i + 1) << 44) + (i < offsets.size() ? offsets[i] : 0);
        }
        addresses.resize(plan.AddressCount());
        Launch launch;
        plan.Bind(addresses.data(), {}, launch);
        report = simulator_.Estimate(launch);
    }

    // For kernels that are built outside the module: the faulty ones in the tests, and the cost model's.
    // Without operands, the kernel is only timed.
    void RunExternal(const std::string& name, uintptr_t function, uint32_t cores,
                     const std::vector<int64_t>& arguments) {
        const auto kernel = [&](ascendc::Core& core, sim::proxy::Observer& observer) {
            using Function = void (*)(ascendc::Core*, sim::proxy::Observer*, const int64_t*);
            reinterpret_cast<Function>(function)(&core, &observer, arguments.data());
        };
        const uint32_t bytes = arguments.size() * sizeof(int64_t);
        report = regions_.empty() ? simulator_.Estimate(name, cores, bytes, 0, kernel)
                                  : simulator_.Run(name, cores, bytes, std::exchange(regions_, {}), kernel);
    }

    const sim::Chip chip;
    sim::Report report;

private:
    sim::Simulator simulator_;
    std::vector<sim::Region> regions_;
};

}  // namespace

void BindSimulator(py::module_& module) {
    auto& fault = py::register_exception<sim::KernelFault>(module, "KernelFault", PyExc_RuntimeError);
    fault.attr("__module__") = "ascend_kernels";
    fault.attr("__doc__") = "A kernel broke a rule of the simulated chip. The message says where, and which.";

    py::class_<SimulatedTarget, Target>(module, "SimulatedTarget")
        .def(py::init([](int arch, uint32_t cores, uint32_t buffer_bytes, double clock_mhz, double l2_bytes,
                         double hbm_bytes_per_us) {
            return new SimulatedTarget({arch, cores, buffer_bytes, clock_mhz, l2_bytes, hbm_bytes_per_us});
        }))
        .def("mixed_rate", [](const SimulatedTarget& target) { return sim::MixedRate(target.chip); })
        .def("plain_launch_us", [](const SimulatedTarget& target,
                                   double bytes) { return sim::PlainLaunchMicroseconds(target.chip, bytes); })
        .def("set_operands", &SimulatedTarget::SetOperands)
        .def("estimate", &SimulatedTarget::Estimate)
        .def("run_external", &SimulatedTarget::RunExternal, py::call_guard<py::gil_scoped_release>())
        .def("report", [](const SimulatedTarget& target) {
            py::list cores;
            for (const sim::CoreReport& core : target.report.cores) {
                cores.append(py::make_tuple(core.bytes_read, core.bytes_written, core.copies,
                                            core.vector_instructions, core.scalar_instructions,
                                            core.code_bytes, core.elapsed_us, core.scalar_us, core.load_us,
                                            core.vector_us, core.store_us, core.sustained_us));
            }
            return py::make_tuple(target.report.argument_bytes, target.report.launch_us, cores);
        });
}

}  // namespace ak
