#include "native/kernels.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "native/call.h"
#include "native/devices.h"

namespace ak::native {

void CallBelowAutograd(const Site& site, c10::DispatchKeySet keys, Stack& stack) {
    const at::AutoDispatchBelowAutograd below;
    site.op.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
}

void DifferentiateKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack) {
    const c10::ArrayRef<c10::IValue> values = site.ArgumentsOn(stack);
    const bool grad_mode = c10::GradMode::is_enabled();
    int requiring_grad = 0;
    bool has_tangent = false, has_inference = false;
    for (const c10::IValue& value : values) {
        ForEachTensor(value, [&](const at::Tensor& tensor) {
            has_inference |= tensor.is_inference();
            if (tensor.unsafeGetTensorImpl()->autograd_meta() == nullptr) return;
            requiring_grad += grad_mode && tensor.requires_grad();
            has_tangent |= tensor._fw_grad(/*level=*/0).defined();
        });
    }
    if (requiring_grad == 0 && !has_tangent) return CallBelowAutograd(site, keys, stack);

    // Only first-order backward is recorded here. Transforms and forward mode go to the Python rules.
    if constexpr (kRecordsBackward) {
        const bool usual = !site.gradient.is_none() && requiring_grad == 1 && !has_tangent &&
                           !has_inference && values[0].toTensor().requires_grad();
        if (usual && CallWithBackward(site, keys, stack)) return;
    }
    site.op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, stack);
}

void BackendKernel(const Site& site, c10::DispatchKeySet, Stack& stack) {
    Arguments arguments(site, site.ArgumentsOn(stack));
    const bool simulated = arguments.device.is_cpu() && simulating;
    Results results;
    if (arguments.kind != Arguments::Kind::kPlain || simulated ||
        !Run(FindCall(arguments), arguments, results)) {
        return site.op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
    }
    stack.resize(stack.size() - site.parameters.size());
    for (at::Tensor& result : results) stack.emplace_back(std::move(result));
}

void VersionKernel(const Site& site, c10::DispatchKeySet keys, Stack& stack) {
    c10::SmallVector<c10::IValue, 3> written;  // The call takes its arguments off the stack.
    for (const Parameter& parameter : site.parameters) {
        if (parameter.written) written.push_back(site.ArgumentsOn(stack)[parameter.position]);
    }
    const auto for_each_written = [&](auto visit) {
        for (const c10::IValue& argument : written) ForEachTensor(argument, visit);
    };
    if (!c10::InferenceMode::is_enabled()) {
        for_each_written([&](const at::Tensor& tensor) {
            TORCH_CHECK(!tensor.is_inference(), site.name,
                        ": Inplace update to inference tensor outside InferenceMode is not allowed. "
                        "Clone it to get a normal tensor.");
        });
    }
    {
        const at::AutoDispatchBelowADInplaceOrView below;
        site.op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, &stack);
    }
    for_each_written([](const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); });
}

}  // namespace ak::native
