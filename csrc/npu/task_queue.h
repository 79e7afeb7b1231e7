// The functions that we need from torch_npu. They are looked up at run time, so the build needs
// neither torch nor torch_npu, and one binary serves every release from 2.7.1 on.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "npu/shared_library.h"

namespace ak::npu {

// Room for a c10_npu::NPUStream. The destructor makes it travel through memory, as that class does.
struct StreamObject {
    ~StreamObject() {}
    uint64_t opaque[8];
};

class TaskQueue {
public:
    // The ACL handle of the current device's current stream. Python's ways to get it drain the queue.
    void* CurrentStream() const {
        const StreamObject stream = current_stream_(/*device=*/-1);
        return stream_handle_(&stream, /*drain=*/false);
    }

    // The vector cores that torch.npu.set_stream_limit and set_device_limit leave to a device's current
    // stream. 0 if the release cannot say.
    uint32_t CoreLimit(int8_t device) const {
        // For a stream without a limit of its own, the runtime gives its device's.
        if (any_stream_limit_ && stream_limit_ && any_stream_limit_()) {
            const StreamObject stream = current_stream_(device);
            return stream_limit_(stream, kVectorCores);
        }
        uint32_t cores = 0;
        return device_limit_ && device_limit_(device, kVectorCores, &cores) == 0 ? cores : 0;
    }

    // Runs `task` after everything that torch_npu has queued, usually on the queue's own thread.
    void Enqueue(const std::string& name, const std::function<int()>& task) const {
        run_op_api_v2_(name, task, /*synchronise=*/false);
    }

private:
    using GetCurrentStream = StreamObject(int8_t);
    using GetStreamHandle = void*(const StreamObject*, bool);
    using AnyStreamLimit = bool();
    using GetStreamLimit = uint32_t(const StreamObject&, int32_t);
    using GetDeviceLimit = int(int32_t, int32_t, uint32_t*);
    using RunOpApiV2 = void(const std::string&, const std::function<int()>&, bool);

    static constexpr int32_t kVectorCores = 1;  // ACL_RT_DEV_RES_VECTOR_CORE

    SharedLibrary library_{"libtorch_npu.so"};
    GetCurrentStream* current_stream_ = library_.Find<GetCurrentStream>("_ZN7c10_npu19getCurrentNPUStreamEa");
    GetStreamHandle* stream_handle_ = library_.Find<GetStreamHandle>("_ZNK7c10_npu9NPUStream6streamEb");
    RunOpApiV2* run_op_api_v2_ = library_.Find<RunOpApiV2>(
        "_ZN6at_npu6native9OpCommand10RunOpApiV2"
        "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8functionIFivEEb");
    // Older releases have no limits.
    AnyStreamLimit* any_stream_limit_ =
        library_.FindOptional<AnyStreamLimit>("_ZN7c10_npu23is_core_control_enabledEv");
    GetStreamLimit* stream_limit_ =
        library_.FindOptional<GetStreamLimit>("_ZN7c10_npu17GetStreamResLimitENS_9NPUStreamEi");
    // CANN's own function, which torch_npu links. Its wrapper there throws for a device that is not open yet.
    GetDeviceLimit* device_limit_ = library_.FindOptional<GetDeviceLimit>("aclrtGetDeviceResLimit");
};

}  // namespace ak::npu
