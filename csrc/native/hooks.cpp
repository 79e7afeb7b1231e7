// Most calls are passed on, and a built-in may take under a microsecond. So these kernels are typed: boxing
// a call and unboxing it again would cost more than the choice.
#include "native/hooks.h"

#include <ATen/ops/cat_ops.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/ops/fill_ops.h>
#include <ATen/ops/masked_fill_ops.h>
#include <ATen/ops/roll_ops.h>
#include <ATen/ops/sub_ops.h>
#include <ATen/ops/zero_ops.h>
#include <ATen/record_function.h>

#include <array>

#include "native/devices.h"
#include "native/python.h"

namespace ak::native {
namespace {

// Returns whether the call is done, with `result` if it makes one. Otherwise it is the built-in's.
bool Serve(const Hook& hook, c10::DispatchKeySet keys, c10::ArrayRef<c10::IValue> values,
           at::Tensor& result) {
    Arguments arguments(hook.site, values);
    const auto pass = [](Counter& counter) {
        counter.fetch_add(1, std::memory_order_relaxed);
        return false;
    };
    // A fake tensor names a real device, but is dispatched as a meta one.
    if (keys.has_backend(c10::BackendComponent::MetaBit)) return pass(hook.on_other_device);
    // Under ak.simulate, Python chooses as it would on that chip.
    if (hook.device != c10::kCPU || !simulating) {
        if (arguments.device.type() != hook.device || arguments.kind == Arguments::Kind::kOnSeveralDevices) {
            return pass(hook.on_other_device);
        }
        if (arguments.kind == Arguments::Kind::kPlain) {
            std::shared_ptr<const Call> call = FindCall(arguments);
            if (call->passes != nullptr) return pass(*call->passes);
            RECORD_FUNCTION(hook.profiled_name.c_str(), c10::ArrayRef<const c10::IValue>());
            if (Run(std::move(call), arguments, result)) {
                hook.served.fetch_add(1, std::memory_order_relaxed);
                return true;
            }
        }
    }
    result = CallPythonKernel(hook.python_kernel, hook.site, keys, values);
    return result.defined();
}

// A typed call's arguments, without references of their own to its tensors: a second one takes the GIL.
template <size_t kCount>
class BorrowedValues {
public:
    template <typename... Args>
    explicit BorrowedValues(const Args&... args) : values_{Borrow(args)...} {}

    ~BorrowedValues() {
        for (c10::IValue& value : values_) {
            if (value.isTensor()) value.toTensor().unsafeReleaseTensorImpl();
        }
    }

    operator c10::ArrayRef<c10::IValue>() const { return values_; }

private:
    static c10::IValue Borrow(const at::Tensor& tensor) {
        using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
        return at::Tensor(Pointer::reclaim(tensor.unsafeGetTensorImpl()));
    }
    template <typename T>
    static c10::IValue Borrow(const T& value) {
        return value;
    }

    std::array<c10::IValue, kCount> values_;
};

template <typename Op, typename Signature = typename Op::schema>
struct TypedKernel;

template <typename Op, typename Returned, typename First, typename... Rest>
struct TypedKernel<Op, Returned(First, Rest...)> {
    Returned operator()(c10::DispatchKeySet keys, First first, Rest... rest) {
        at::Tensor result;
        if (!Serve(hook, keys, BorrowedValues<1 + sizeof...(Rest)>(first, rest...), result)) {
            return Op::redispatch(keys.remove(c10::DispatchKey::BackendSelect), first, rest...);
        }
        if constexpr (std::is_reference_v<Returned>) {
            return first;
        } else {
            return result;
        }
    }

    const Hook& hook;
};

template <typename Op, typename... Others>
std::optional<torch::CppFunction> KernelAmong(const Hook& hook) {
    if (hook.site.op.operator_name() == c10::OperatorName(Op::name, Op::overload_name)) {
        return torch::CppFunction(TypedKernel<Op>{hook});
    }
    if constexpr (sizeof...(Others) > 0) return KernelAmong<Others...>(hook);
    return std::nullopt;
}

}  // namespace

std::optional<torch::CppFunction> HookKernel(const Hook& hook) {
    using namespace at::_ops;
    return KernelAmong<cat, copy_, fill__Scalar, fill__Tensor, masked_fill_Scalar, masked_fill_Tensor,
                       masked_fill__Scalar, masked_fill__Tensor, roll, sub__Tensor, zero_>(hook);
}

}  // namespace ak::native
