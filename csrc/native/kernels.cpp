#include "native/kernels.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "native/call.h"
#include "native/devices.h"

namespace ak::native {

void BackendKernel(const Site& site, c10::DispatchKeySet, Stack& stack) {
    Arguments arguments(site, site.ArgumentsOn(stack));
    const bool simulated = arguments.device.is_cpu() && simulating;
    at::Tensor result;
    if (arguments.kind != Arguments::Kind::kPlain || simulated ||
        !Run(FindCall(arguments), arguments, result)) {
        return site.op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
    }
    stack.resize(stack.size() - site.parameters.size());
    if (!site.writes) stack.emplace_back(std::move(result));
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
            TORCH_CHECK(!tensor.defined() || !tensor.is_inference(), site.name,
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
