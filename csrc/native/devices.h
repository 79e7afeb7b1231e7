// The questions that a call must put to its device each time.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceType.h>

#include "npu/shared_library.h"
#include "npu/task_queue.h"

namespace ak::native {

// Whether this thread is under ak.simulate, where only Python can run a plan on CPU tensors.
inline thread_local bool simulating = false;

// Other devices use torch_npu's dispatch key too. Ask only about a tensor that has it.
inline bool IsNpuLoaded() {
    static const bool loaded = c10::get_privateuse1_backend() == "npu";
    return loaded;
}

// Null if this release lacks it, which costs speed alone.
template <typename Function>
Function* TorchNpuFunction(const char* symbol) {
    return npu::SharedLibrary("libtorch_npu.so").FindOptional<Function>(symbol);
}

// See _PLAIN_FORMATS in _runtime/npu.py.
inline bool HasPlainFormat(const at::Tensor& tensor) {
    static const auto format_of =
        TorchNpuFunction<int64_t(const at::Tensor&)>("_ZN6at_npu6native14get_npu_formatERKN2at6TensorE");
    const int64_t format = format_of ? format_of(tensor) : -1;
    return format == 0 || format == 1 || format == 2 || format == 30;
}

// The host's threads, or the NPU's limit on cores. A plan depends on this as well as on its chip.
inline int64_t Parallelism(c10::Device device) {
    if (device.is_cpu()) return at::get_num_threads();
    static const npu::TaskQueue queue;
    return queue.CoreLimit(device.index());
}

}  // namespace ak::native
