#include "native/kernels.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/record_function.h>

#include "native/devices.h"
#include "native/python.h"

namespace ak::native {
namespace {

bool IsSimulated(c10::Device device) { return device.is_cpu() && simulating; }

void Return(const Site& site, Stack& stack, at::Tensor result) {
    stack.resize(stack.size() - site.parameters.size());
    if (result.defined()) stack.emplace_back(std::move(result));
}

void RunHook(const Site& site, const Hook& hook, c10::DispatchKeySet keys, Stack& stack) {
    Arguments arguments(site, stack);
    Counter* passes = nullptr;
    if (hook.device == c10::kCPU && simulating) {
        // Python chooses as the chip would.
    } else if (arguments.device.type() != hook.device ||
               arguments.kind == Arguments::Kind::kOnSeveralDevices) {
        passes = hook.on_other_device;
    } else if (arguments.kind == Arguments::Kind::kPlain) {
        const std::shared_ptr<const Call> call = FindCall(arguments);
        passes = call->passes;
        if (call->target != nullptr) {
            RECORD_FUNCTION(hook.profiled_name.c_str(), c10::ArrayRef<const c10::IValue>());
            at::Tensor result;
            if (Run(call, arguments, result)) {
                hook.served->fetch_add(1, std::memory_order_relaxed);
                return Return(site, stack,
                              site.writes ? site.ArgumentsOn(stack)[0].toTensor() : std::move(result));
            }
        }
    }
    if (passes == nullptr)
        return Return(site, stack, CallPythonKernel(hook.python_kernel, site, keys, stack));
    passes->fetch_add(1, std::memory_order_relaxed);
    site.op.redispatchBoxed(keys.remove(c10::DispatchKey::BackendSelect), &stack);
}

}  // namespace

void BackendKernel(const Site& site, c10::DispatchKeySet, Stack& stack) {
    Arguments arguments(site, stack);
    at::Tensor result;
    if (arguments.kind == Arguments::Kind::kPlain && !IsSimulated(arguments.device) &&
        Run(FindCall(arguments), arguments, result)) {
        return Return(site, stack, std::move(result));
    }
    site.op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
}

void VersionKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack) {
    const c10::IValue written = site.ArgumentsOn(stack)[0];
    if (!c10::InferenceMode::is_enabled()) {
        ForEachTensor(written, [&](const at::Tensor& tensor) {
            TORCH_CHECK(!tensor.defined() || !tensor.is_inference(), site.name,
                        ": Inplace update to inference tensor outside InferenceMode is not allowed. "
                        "Clone it to get a normal tensor.");
        });
    }
    {
        const at::AutoDispatchBelowADInplaceOrView below;
        site.op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, &stack);
    }
    ForEachTensor(written, [](const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); });
}

torch::CppFunction HookKernel(const Site& site, const Hook& hook) {
    return Boxed(site, [&hook](const Site& site, c10::DispatchKeySet keys, Stack& stack) {
        RunHook(site, hook, keys, stack);
    });
}

}  // namespace ak::native
