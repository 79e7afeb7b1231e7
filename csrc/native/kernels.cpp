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

}  // namespace ak::native
