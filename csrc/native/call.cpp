#include "native/call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/DeviceGuard.h>

#include "native/devices.h"
#include "native/python.h"

namespace ak::native {
namespace {

// Never freed: other threads may still make calls while the process exits.
Cache<Call>& calls = *new Cache<Call>(8 << 20, 256 << 20);
Cache<Call>& resizable_calls = *new Cache<Call>(1 << 20);
Cache<ScalarBytes>& encodings = *new Cache<ScalarBytes>(1 << 20);

size_t HeapBytes(const Call& call) {
    size_t bytes = 0;
    for (const PlannedLaunch& launch : call.launches) {
        bytes += sizeof(launch) + launch.plan.HeapBytes();
        bytes += (launch.slots.size() + launch.offsets.size()) * sizeof(int64_t);
    }
    return bytes;
}

// A changing sequence length makes calls that differ only in their count of elements. Once Python has said so
// of one, by giving it a `resize`, it is asked for nothing but the tiling of the others.
std::optional<Call> Prepare(const Arguments& arguments, MayPlan may_plan) {
    const at::Tensor* layout = arguments.clusters.empty() ? arguments.CommonDenseLayout() : nullptr;
    if (layout == nullptr) return may_plan(arguments) ? AskToPrepare(arguments) : std::optional<Call>();
    Key kind = Arguments(arguments.site, arguments.values, /*with_shapes=*/false).key;
    kind.append({arguments.device.index(), arguments.parallelism, layout->is_contiguous()});
    if (const std::shared_ptr<const Call> similar = resizable_calls.Find(kind)) {
        Call call = *similar;
        AskToResize(call, layout->numel());
        for (Result& result : call.results) {
            result.sizes.assign(layout->sizes().begin(), layout->sizes().end());
            result.strides.assign(layout->strides().begin(), layout->strides().end());
        }
        return call;
    }
    if (!may_plan(arguments)) return std::nullopt;
    Call call = AskToPrepare(arguments);
    if (call.resize != nullptr) resizable_calls.Insert(kind, call, HeapBytes(call));
    return call;
}

std::shared_ptr<const Call> FindOrPrepare(const Arguments& arguments, MayPlan may_plan = Always) {
    if (std::shared_ptr<const Call> known = calls.Find(arguments.key)) return known;
    std::optional<Call> call = Prepare(arguments, may_plan);
    if (!call) return nullptr;
    const size_t bytes = HeapBytes(*call);
    return calls.Insert(arguments.key, std::move(*call), bytes);
}

// Numbers have a cache of their own, so that a new learning rate costs one short call of Python.
std::optional<ScalarBytes> Encode(PyObject* encoder, const Arguments& arguments) {
    if (encoder == nullptr) return ScalarBytes{};
    Key key = {reinterpret_cast<intptr_t>(&arguments.site), reinterpret_cast<intptr_t>(encoder)};
    for (const Number& number : arguments.numbers) {
        key.append({number.position, static_cast<int64_t>(number.dtype), number.bits[0], number.bits[1]});
    }
    if (const std::shared_ptr<const ScalarBytes> known = encodings.Find(key)) return *known;
    const std::optional<ScalarBytes> scalars = AskToEncode(encoder, arguments);
    if (scalars) encodings.Insert(key, *scalars, 0);
    return scalars;
}

at::Tensor Allocate(const Result& result, c10::Device device) {
    if (device.is_cpu()) return at::detail::empty_strided_cpu(result.sizes, result.strides, result.dtype);
    const auto options = at::TensorOptions(device).dtype(result.dtype);
    // torch_npu's own operators allocate with this. Its empty_strided adds a dispatch and a resize.
    static const auto empty = TorchNpuFunction<at::Tensor(c10::IntArrayRef, const at::TensorOptions&)>(
        "_ZN6at_npu6native13OpPreparation27apply_tensor_without_formatEN3c108ArrayRefIlEERKNS2_"
        "13TensorOptionsE");
    if (result.contiguous && empty != nullptr) return empty(result.sizes, options);
    return at::empty_strided(result.sizes, result.strides, options);
}

}  // namespace

std::shared_ptr<const Call> FindCall(Arguments& arguments, MayPlan may_plan) {
    arguments.parallelism = Parallelism(arguments.device);
    arguments.key.append({arguments.device.index(), arguments.parallelism});
    return FindOrPrepare(arguments, may_plan);
}

bool Run(std::shared_ptr<const Call> call, Arguments& arguments, Results& results) {
    if (call->target == nullptr || !arguments.Locate()) return false;
    if (!arguments.clusters.empty()) {
        call = FindOrPrepare(arguments);
        if (call->target == nullptr) return false;
    }
    c10::SmallVector<ScalarBytes, 1> scalars;
    for (PyObject* encoder : call->encoders) {
        const std::optional<ScalarBytes> encoded = Encode(encoder, arguments);
        if (!encoded) return false;
        scalars.push_back(*encoded);
    }

    c10::OptionalDeviceGuard guard;
    if (!arguments.device.is_cpu()) guard.reset_device(arguments.device);
    for (const Result& result : call->results) results.push_back(Allocate(result, arguments.device));
    const auto address_of = [&](int64_t slot) -> uintptr_t {
        if (slot <= kResultSlot)
            return reinterpret_cast<uintptr_t>(results[kResultSlot - slot].mutable_data_ptr());
        return static_cast<size_t>(slot) < arguments.addresses.size() ? arguments.addresses[slot] : 0;
    };
    c10::SmallVector<uintptr_t, kMaxPointers> addresses;
    for (const PlannedLaunch& planned : call->launches) {
        PackedPlan plan;
        planned.plan.Restore(plan);
        TORCH_CHECK(planned.slots.size() <= plan.AddressCount(),
                    "the plan and the slots do not belong together");
        addresses.assign(plan.AddressCount(), 0);
        for (size_t i = 0; i < planned.slots.size(); ++i) addresses[i] = address_of(planned.slots[i]);
        for (size_t i = 0; i < planned.offsets.size(); ++i) addresses[i] += planned.offsets[i];
        Launch launch;
        plan.Bind(addresses.data(), scalars[planned.encoder], launch);
        call->target->Run(launch);
    }
    return true;
}

size_t CachedBytes() { return calls.Bytes(); }

}  // namespace ak::native
