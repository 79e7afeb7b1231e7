// ascend_kernels._npu: the target that sends launches through torch_npu's task queue.
#include <pybind11/pybind11.h>

#include <cstring>
#include <string>
#include <string_view>

#include "launch.h"
#include "npu/kernel_library.h"
#include "npu/shared_library.h"
#include "npu/task_queue.h"

namespace ak::npu {
namespace {

class NpuTarget final : public Target {
public:
    explicit NpuTarget(const std::string& kernel_library) : kernels_(kernel_library.c_str()) {}

    int Arch() const { return kernels_.Find<decltype(ak_npu_arch)>("ak_npu_arch")(); }

    uint32_t CoreLimit(int8_t device) const { return queue_.CoreLimit(device); }

    // The caller has made the operands' device current.
    void Run(const Launch& launch) override {
        thread_local std::string name;
        name.assign("ascend_kernels_").append(launch.kernel);
        // The queue copies the task, and a dense entry uses a small part of the room for tiling data.
        const std::string_view used(reinterpret_cast<const char*>(&launch),
                                    offsetof(Launch, tiling) + launch.tiling_bytes);
        // Asking for the stream inside the task can hang. Holding a tensor there can deadlock on the GIL.
        queue_.Enqueue(name, [bytes = std::string(used), start = launch_, stream = queue_.CurrentStream()] {
            Launch queued;
            std::memcpy(&queued, bytes.data(), bytes.size());
            return start(&queued, stream);
        });
    }

private:
    SharedLibrary kernels_;
    decltype(ak_npu_launch)* launch_ = kernels_.Find<decltype(ak_npu_launch)>("ak_npu_launch");
    TaskQueue queue_;
};

}  // namespace
}  // namespace ak::npu

PYBIND11_MODULE(_npu, module) {
    using ak::npu::NpuTarget;
    pybind11::module_::import("ascend_kernels._C");  // Registers Target.
    pybind11::class_<NpuTarget, ak::Target>(module, "NpuTarget")
        .def(pybind11::init<const std::string&>())
        .def_property_readonly("arch", &NpuTarget::Arch)
        .def("core_limit", &NpuTarget::CoreLimit);
}
