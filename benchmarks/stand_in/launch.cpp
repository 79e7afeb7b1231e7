// On the stand-in, a launch by `<<<>>>` waits on its stream, and then runs in the simulator.
#include <atomic>
#include <cstdlib>

#include "device.h"
#include "sim/simulator.h"

static std::atomic<int> launches = 0;
static std::atomic<int> last_block_dim = 0;
static std::atomic<bool> failing = false;
static const bool registering_fails = std::getenv("STAND_IN_FAIL_REGISTRATION");

// For tests: how many have run, on how many cores the last was put, and whether the runtime refuses them.
extern "C" int stand_in_launches() { return launches; }
extern "C" int stand_in_last_block_dim() { return last_block_dim; }
extern "C" void stand_in_fail_launches(bool fail) { failing = fail; }

namespace stand_in {

void Submit(const ak::Launch& launch, int arch, void* handle) {
    // As in CANN 8.5: the first launch registers the kernels, and after a failure the others do nothing.
    static std::atomic<bool> tried = false;
    if (registering_fails && tried.exchange(true)) return;
    Call([&] {
        if (registering_fails) throw std::runtime_error("the kernels failed to register");
        Stream& stream = *static_cast<Stream*>(handle);
        if (stream.device != CurrentDevice()) throw std::runtime_error("launch on another device's stream");
        if (failing) throw std::runtime_error("the stand-in refuses this launch");
        last_block_dim = launch.block_dim;
        stream.Submit([launch, arch, device = stream.device] {
            ak::sim::Chip chip;
            chip.arch = arch;
            chip.cores = std::atoi(std::getenv("STAND_IN_CORES"));
            if (arch == ak::sim::kAscend950) chip.buffer_bytes = 253952;
            // Only this device's memory, so an operand on the other one is a fault.
            std::vector<ak::sim::Region> memory;
            for (const auto& [base, allocation] : TheMachine().memory) {
                if (allocation.device == device)
                    memory.push_back({base, static_cast<int64_t>(allocation.bytes), true});
            }
            ak::sim::Simulator(chip).Run(launch, memory);
            ++launches;
        });
    });
}

}  // namespace stand_in
