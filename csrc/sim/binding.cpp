// The simulator as a Target, for `_runtime/simulate.py`.
#include "binding.h"

#include <pybind11/stl.h>

#include "sim/simulator.h"

namespace ak {
namespace {

namespace py = pybind11;

// A tensor: address, element bytes, whether it is written, sizes, strides and storage offset in elements.
using Operand = std::tuple<uintptr_t, int64_t, bool, std::vector<int64_t>, std::vector<int64_t>, int64_t>;

// Holds the operands of the next launch and the report of the last, so each thread needs its own.
class SimulatedTarget final : public Target {
public:
    explicit SimulatedTarget(const sim::Chip& chip) : simulator_(chip) {}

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

    // For kernels that are built outside the module: the faulty ones in the tests, and the cost model's.
    void RunExternal(const std::string& name, uintptr_t function, uint32_t cores,
                     const std::vector<int64_t>& arguments) {
        const auto kernel = reinterpret_cast<void (*)(cpu::Core*, const int64_t*)>(function);
        report = simulator_.Run(name, cores, std::exchange(regions_, {}),
                                [&](cpu::Core& core) { kernel(&core, arguments.data()); });
    }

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
        .def("set_operands", &SimulatedTarget::SetOperands)
        .def("run_external", &SimulatedTarget::RunExternal, py::call_guard<py::gil_scoped_release>())
        .def("report", [](const SimulatedTarget& target) {
            py::list cores;
            for (const sim::CoreReport& core : target.report.cores) {
                cores.append(py::make_tuple(core.bytes_read, core.bytes_written, core.copies,
                                            core.vector_instructions, core.elapsed_us, core.scalar_us,
                                            core.load_us, core.vector_us, core.store_us));
            }
            return py::make_tuple(target.report.modelled_us, target.report.launch_us, cores);
        });
}

}  // namespace ak
