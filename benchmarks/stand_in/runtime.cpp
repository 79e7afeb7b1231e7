// libascendcl.so: as much of the ACL runtime as the unmodified torch_npu needs, with two devices.
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include "acl/acl.h"
#include "device.h"

namespace stand_in {
namespace {

struct Event {
    Stream* stream = nullptr;
    uint64_t position = 0;
    std::chrono::steady_clock::time_point recorded_at = std::chrono::steady_clock::now();

    void Wait() const {
        if (stream) stream->RunUntil(position);
    }
};

thread_local int current_device = -1;
thread_local aclError last_error = ACL_SUCCESS;
std::string last_message;
std::atomic<int> waits = 0;
std::atomic<bool> holding = false;

Stream& AsStream(aclrtStream handle) { return *static_cast<Stream*>(handle); }
Event& AsEvent(aclrtEvent handle) { return *static_cast<Event*>(handle); }

void Synchronise(Stream& stream) {
    if (stream.capture) throw std::runtime_error("a stream was synchronised during its capture");
    ++waits;
    stream.RunUntil(stream.End());
}

void SynchroniseDevice() {
    for (Stream* stream : TheMachine().streams) {
        if (stream->device == current_device) Synchronise(*stream);
    }
}

template <typename T, typename Value>
aclError Give(T* out, Value value) {
    *out = static_cast<T>(value);
    return ACL_SUCCESS;
}

}  // namespace

Machine& TheMachine() {
    static Machine* machine = new Machine;  // torch_npu calls in after static destructors have run.
    return *machine;
}

int CurrentDevice() { return current_device; }

int Call(const std::function<void()>& body) {
    const std::lock_guard lock(TheMachine().mutex);
    try {
        body();
        return ACL_SUCCESS;
    } catch (const std::exception& error) {
        last_message = error.what();
        return last_error = ACL_ERROR_RT_FAILURE;
    }
}

}  // namespace stand_in

using namespace stand_in;

extern "C" {

// For tests. While held, an asynchronous copy blocks its caller, which is torch_npu's queue thread.
void stand_in_hold_copies(bool hold) { holding = hold; }
int stand_in_waits() { return waits; }

const char* aclGetRecentErrMsg() { return last_message.c_str(); }
aclError aclrtPeekAtLastError(aclrtLastErrLevel) { return last_error; }
aclError aclrtGetLastError(aclrtLastErrLevel) { return std::exchange(last_error, ACL_SUCCESS); }
const char* aclrtGetSocName() { return std::getenv("STAND_IN_SOC"); }
aclError aclsysGetCANNVersion(aclCANNPackageName, aclCANNPackageVersion* version) {
    *version = {};
    std::strcpy(version->version, std::getenv("STAND_IN_CANN"));
    return ACL_SUCCESS;
}
aclError aclGetDeviceCapability(uint32_t, aclDeviceInfo, int64_t* value) {
    return Give(value, std::atoi(std::getenv("STAND_IN_CORES")));
}

aclError aclrtGetSysParamOpt(aclSysParamOpt, int64_t* value) { return Give(value, 0); }

aclError aclrtGetDeviceCount(uint32_t* count) { return Give(count, 2); }
aclError aclrtSetDevice(int32_t device) { return Give(&current_device, device); }
aclError aclrtGetDevice(int32_t* device) {
    return current_device < 0 ? ACL_ERROR_RT_CONTEXT_NULL : Give(device, current_device);
}
aclError aclrtGetCurrentContext(aclrtContext* context) {
    return Give(context, reinterpret_cast<void*>(intptr_t{current_device + 1}));
}
aclError aclrtSetCurrentContext(aclrtContext context) {
    return Give(&current_device, reinterpret_cast<intptr_t>(context) - 1);
}
aclError aclrtSynchronizeDevice() { return Call(SynchroniseDevice); }

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
    return Give(free, *total = Capacity());
}
aclError aclrtMalloc(void** pointer, size_t bytes, aclrtMemMallocPolicy) {
    return Call([&] {
        *pointer = Allocate(bytes);
        TheMachine().memory[static_cast<uint8_t*>(*pointer)] = {bytes, current_device};
    });
}
aclError aclrtFree(void* pointer) {
    return Call([&] {
        Release(pointer, TheMachine().memory.at(static_cast<uint8_t*>(pointer)).bytes);
        TheMachine().memory.erase(static_cast<uint8_t*>(pointer));
    });
}
aclError aclrtMallocHost(void** pointer, size_t bytes) { return Give(pointer, std::malloc(bytes)); }
aclError aclrtFreeHost(void* pointer) {
    return Call([&] { std::free(pointer); });
}
aclError aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    return Call([&] { CopyBytes(to, from, bytes, kind == ACL_MEMCPY_DEVICE_TO_HOST); });
}
aclError aclrtMemcpyAsync(void* to, size_t, const void* from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream) {
    while (holding) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return Call([&] {
        AsStream(stream).Submit([=] { CopyBytes(to, from, bytes, kind == ACL_MEMCPY_DEVICE_TO_HOST); });
    });
}

aclError aclrtCreateStream(aclrtStream* stream) {
    return Call([&] { *stream = TheMachine().streams.emplace_back(new Stream{current_device}); });
}
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) {
    return aclrtCreateStream(stream);
}
static std::atomic<uint32_t> device_core_limits[2];  // 0 for none.
aclError aclrtSetDeviceResLimit(int32_t device, aclrtDevResLimitType type, uint32_t cores) {
    if (type == ACL_RT_DEV_RES_VECTOR_CORE) device_core_limits[device] = cores;
    return ACL_SUCCESS;
}
aclError aclrtGetDeviceResLimit(int32_t device, aclrtDevResLimitType, uint32_t* cores) {
    static const uint32_t all = std::atoi(std::getenv("STAND_IN_CORES"));
    const uint32_t limit = device_core_limits[device];
    return Give(cores, limit ? limit : all);
}
aclError aclrtSetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t cores) {
    return type == ACL_RT_DEV_RES_VECTOR_CORE ? Give(&AsStream(stream).core_limit, cores) : ACL_SUCCESS;
}
aclError aclrtResetStreamResLimit(aclrtStream stream) { return Give(&AsStream(stream).core_limit, 0); }
aclError aclrtGetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t* cores) {
    const int limit = AsStream(stream).core_limit;
    return limit ? Give(cores, limit) : aclrtGetDeviceResLimit(AsStream(stream).device, type, cores);
}
aclError aclrtSynchronizeStream(aclrtStream stream) {
    return Call([&] { Synchronise(AsStream(stream)); });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return Give(event, new Event); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return Give(event, new Event); }
aclError aclrtDestroyEvent(aclrtEvent event) {
    return Call([&] { delete &AsEvent(event); });
}
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    return Call([&] { AsEvent(event) = {&AsStream(stream), AsStream(stream).End()}; });
}
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
    return Call([&] { AsStream(stream).Submit([recorded = AsEvent(event)] { recorded.Wait(); }); });
}
aclError aclrtSynchronizeEvent(aclrtEvent event) {
    return Call([&] { ++waits, AsEvent(event).Wait(); });
}
// By the host's clock, since nothing here takes a chip's time.
aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end) {
    return Give(
        ms, std::chrono::duration<float, std::milli>(AsEvent(end).recorded_at - AsEvent(start).recorded_at)
                .count());
}
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
    return Call([&] {
        Give(status, !AsEvent(event).stream || AsEvent(event).stream->finished >= AsEvent(event).position);
    });
}

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode) {
    return Call([&] { AsStream(stream).capture = new Graph; });
}
aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* graph) {
    return Call([&] { Give(status, (*graph = AsStream(stream).capture) != nullptr); });
}
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph) {
    return Call([&] { *graph = std::exchange(AsStream(stream).capture, nullptr); });
}
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
    return Call([&] {
        for (const Work& work : *static_cast<Graph*>(graph)) AsStream(stream).Submit(work);
    });
}
aclError aclmdlRIDestroy(aclmdlRI graph) {
    return Call([&] { delete static_cast<Graph*>(graph); });
}

}  // extern "C"
