#include "sim/simulator.h"

#include "cpu/entries.h"
#include "sim/checked_core.h"

namespace ak::sim {
namespace {

class CurrentCore {
public:
    explicit CurrentCore(Core* core) : previous_(std::exchange(current_core, core)) {}
    ~CurrentCore() { current_core = previous_; }

private:
    Core* previous_;
};

}  // namespace

Simulator::Simulator(const Chip& chip) : chip_(chip) {
    if (chip.arch != kA2 && chip.arch != kAscend950) {
        throw std::invalid_argument("the simulator knows the architectures 2201 and 3510");
    }
}

Report Simulator::Run(const Launch& launch, const std::vector<Region>& memory) const {
    const auto entry = chip_.arch == kA2 ? RunKernel2201 : RunKernel3510;
    return Run(launch.kernel, launch.block_dim, memory, [&](Core&) { entry(launch); });
}

Report Simulator::Run(const std::string& name, uint32_t cores, const std::vector<Region>& memory,
                      const std::function<void(Core&)>& kernel) const {
    if (cores < 1 || cores > chip_.cores) {
        throw KernelFault(name + ": " + rule::kResourceLimit + ": launched on " + std::to_string(cores) +
                          " cores, and the chip has " + std::to_string(chip_.cores));
    }
    thread_local UnifiedBuffer local;
    GlobalMemory global(memory);
    Report report;
    report.launch_us = LaunchMicroseconds(chip_, cores);
    for (uint32_t index = 0; index < cores; ++index) {
        CheckedCore core(chip_, index, cores, global, local);
        const CurrentCore current(&core);
        try {
            kernel(core);
            report.cores.push_back(core.Finish());
        } catch (const Violation& thrown) {
            const Violation violation = core.deferred().value_or(thrown);
            throw KernelFault(name + ", core " + std::to_string(index) + ", " + Describe(violation.site) +
                              ": " + violation.rule + ": " + violation.what);
        }
        report.modelled_us = std::max(report.modelled_us, report.launch_us + report.cores.back().elapsed_us);
    }
    return report;
}

}  // namespace ak::sim
