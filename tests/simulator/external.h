// Kernels that are built outside the extension module, and run on its simulator by kernel_library.py.
#pragma once

#include "common/control.h"
#include "sim/proxy.h"

using namespace AscendC;

// Runs the block that follows as a member of a new `Fixture(arguments)`.
#define KERNEL(Fixture, name)                                                                                \
    namespace {                                                                                              \
    struct name##_kernel : Fixture {                                                                         \
        using Fixture::Fixture;                                                                              \
        void Run();                                                                                          \
    };                                                                                                       \
    }                                                                                                        \
    extern "C" [[gnu::visibility("default")]] void name(                                                     \
        ak::ascendc::Core* core, ak::sim::proxy::Observer* observer, const int64_t* arguments) {             \
        ak::ascendc::current_core = core;                                                                    \
        const auto run = [](const void* words) { name##_kernel(static_cast<const int64_t*>(words)).Run(); }; \
        ak::sim::proxy::Run(run, arguments, *observer);                                                      \
    }                                                                                                        \
    void name##_kernel::Run()

template <typename T>
GlobalTensor<T> Global(int64_t address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<T*>(address));
    return tensor;
}

template <HardEvent event>
void Sync() {
    SetFlag<event>(5);
    WaitFlag<event>(5);
}
