#include "sim/simulator.h"

#include <set>

#include "cpu/entries.h"
#include "sim/checked_core.h"
#include "sim/dry_core.h"
#include "sim/proxy_entries.h"

namespace ak::sim {
namespace {

class CurrentCore {
public:
    explicit CurrentCore(Core* core) : previous_(std::exchange(current_core, core)) {}
    ~CurrentCore() { current_core = previous_; }

private:
    Core* previous_;
};

proxy::Entry EntryOf(int arch, uint32_t entry) {
    return (arch == kA2 ? proxy::kEntries2201 : proxy::kEntries3510)[entry];
}

CoreProgram ProgramOf(const Chip& chip, const Launch& launch) {
    return [&](Core&, proxy::Observer& observer) {
        proxy::Run(EntryOf(chip.arch, launch.entry), &launch, observer);
    };
}

uint32_t ArgumentBytes(const Launch& launch) {
    return cpu::Entries()[launch.entry].pointers * sizeof(void*) + launch.tiling_bytes;
}

Report Start(const Chip& chip, const std::string& name, uint32_t cores, uint32_t argument_bytes) {
    if (cores < 1 || cores > chip.cores) {
        throw KernelFault(name + ": " + rule::kResourceLimit + ": launched on " + std::to_string(cores) +
                          " cores, and the chip has " + std::to_string(chip.cores));
    }
    return {{}, argument_bytes, LaunchMicroseconds(chip, cores, argument_bytes)};
}

KernelFault Fault(const std::string& name, uint32_t core, const Violation& violation) {
    return KernelFault(name + ", core " + std::to_string(core) + ", " + Describe(violation.site) + ": " +
                       violation.rule + ": " + violation.what);
}

thread_local UnifiedBuffer local_memory;

}  // namespace

Simulator::Simulator(const Chip& chip) : chip_(chip) {
    if (chip.arch != kA2 && chip.arch != kAscend950) {
        throw std::invalid_argument("the simulator knows the architectures 2201 and 3510");
    }
}

Report Simulator::Run(const Launch& launch, const std::vector<Region>& memory) const {
    return Run(launch.kernel, launch.block_dim, ArgumentBytes(launch), memory, ProgramOf(chip_, launch));
}

Report Simulator::Run(const std::string& name, uint32_t cores, uint32_t argument_bytes,
                      const std::vector<Region>& memory, const CoreProgram& kernel) const {
    Report report = Start(chip_, name, cores, argument_bytes);
    GlobalMemory global(memory);
    for (uint32_t index = 0; index < cores; ++index) {
        CheckedCore core(chip_, index, cores, global, local_memory);
        const CurrentCore current(&core);
        try {
            kernel(core, core.timeline());
            report.cores.push_back(core.Finish());
        } catch (const Violation& thrown) {
            throw Fault(name, index, core.deferred().value_or(thrown));
        }
    }
    return report;
}

Report Simulator::Estimate(const Launch& launch) const {
    return Estimate(launch.kernel, launch.block_dim, ArgumentBytes(launch), launch.written_bytes,
                    ProgramOf(chip_, launch));
}

Report Simulator::Estimate(const std::string& name, uint32_t cores, uint32_t argument_bytes,
                           int64_t written_bytes, const CoreProgram& kernel) const {
    Report report = Start(chip_, name, cores, argument_bytes);
    // The first core has the largest share, and the last has the odd end.
    for (const uint32_t index : std::set<uint32_t>{0, cores / 2, cores - 1}) {
        DryCore core(chip_, index, cores, written_bytes / cores, local_memory);
        const CurrentCore current(&core);
        try {
            kernel(core, core.timeline());
            report.cores.push_back(core.timeline().Report());
        } catch (const DryCore::Extrapolated& cut_short) {
            // The odd end's pace says nothing of a long run.
            if (index == 0 || index != cores - 1) report.cores.push_back(cut_short.report);
        } catch (const Violation& thrown) {
            throw Fault(name, index, thrown);
        }
    }
    return report;
}

}  // namespace ak::sim
