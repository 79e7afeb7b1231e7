// Most calls are passed on, and a built-in may take under a microsecond. So these kernels are typed: boxing
// a call and unboxing it again would cost more than the choice.
#include "native/hooks.h"

#include <ATen/ops/_foreach_add_ops.h>
#include <ATen/ops/_foreach_mul_ops.h>
#include <ATen/ops/_fused_adamw_ops.h>
#include <ATen/ops/cat_ops.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/ops/fill_ops.h>
#include <ATen/ops/masked_fill_ops.h>
#include <ATen/ops/roll_ops.h>
#include <ATen/ops/sub_ops.h>
#include <ATen/ops/zero_ops.h>
#include <ATen/record_function.h>

#include <array>

#include "native/allowance.h"
#include "native/devices.h"
#include "native/python.h"

namespace ak::native {
namespace {

using Outcome = std::optional<at::Tensor>;  // Null to pass the call on. Undefined if the op makes no tensor.

Outcome Pass(Counter& reason) {
    reason.fetch_add(1, std::memory_order_relaxed);
    return std::nullopt;
}

void BumpVersions(const c10::IValue& written) {
    if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView)) return;
    ForEachTensor(written, [](const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); });
}

// A reason to pass the call on that the key set alone gives, or null.
Counter* ReasonFromKeys(const Hook& hook, c10::DispatchKeySet keys) {
    // A fake tensor names a real device, but is dispatched as a meta one.
    if (keys.has_backend(c10::BackendComponent::MetaBit)) return &hook.on_other_device;
    const bool is_dense_cpu =
        keys.remove(c10::DispatchKey::BackendSelect).highestPriorityTypeId() == c10::DispatchKey::CPU;
    if (!is_dense_cpu) return nullptr;
    if (hook.device != c10::kCPU) return &hook.on_other_device;
    return simulating ? nullptr : hook.shortcuts.every_call;
}

// Contiguous casts and joins are most of the calls that a hook sees, so they skip even Arguments.
bool AreContiguous(at::_ops::copy_, const Hook&, const at::Tensor& to, const at::Tensor& from, bool) {
    return to.device() == from.device() && to.is_contiguous() && from.is_contiguous() &&
           to.numel() == from.numel();
}
bool AreContiguous(at::_ops::cat, const Hook& hook, const at::ITensorListRef& parts, int64_t) {
    return parts.size() <= hook.shortcuts.most_contiguous_parts &&
           std::all_of(parts.begin(), parts.end(),
                       [](const at::Tensor& part) { return part.is_contiguous(); });
}
template <typename Op, typename... Args>
bool AreContiguous(Op, const Hook&, const Args&...) {
    return false;
}

// torch 2.7 cannot box an integer of 2^63 or more.
template <typename T>
bool IsPastInt64(const T& argument) {
    if constexpr (std::is_same_v<T, at::Scalar>) return argument.type() == c10::kUInt64;
    return false;
}

template <typename T>
bool HasBfloat16(const T& written) {
    if constexpr (std::is_same_v<T, at::TensorList>) {
        return std::any_of(written.begin(), written.end(),
                           [](const at::Tensor& each) { return each.scalar_type() == c10::kBFloat16; });
    }
    return false;
}

Outcome Serve(const Hook& hook, c10::DispatchKeySet keys, c10::ArrayRef<c10::IValue> values, bool rounds) {
    // Under ak.simulate, Python chooses as it would on that chip.
    if (rounds || (hook.device == c10::kCPU && simulating))
        return CallPythonKernel(hook.python_kernel, hook.site, keys, values);

    Arguments arguments(hook.site, values);
    if (arguments.device.type() != hook.device || arguments.kind == Arguments::Kind::kOnSeveralDevices) {
        return Pass(hook.on_other_device);
    }
    if (arguments.kind == Arguments::Kind::kPlain) {
        const Shortcuts& shortcuts = hook.shortcuts;
        const size_t parts = values[0].isList() ? values[0].toListRef().size() : 1;
        if (parts <= shortcuts.most_contiguous_parts && arguments.AreContiguous())
            return Pass(*shortcuts.contiguous);

        std::shared_ptr<const Call> call = FindCall(arguments, shortcuts.rare ? IsWorthAPlan : Always);
        if (call == nullptr) return Pass(*shortcuts.rare);
        if (call->passes != nullptr) return Pass(*call->passes);
        RECORD_FUNCTION(hook.profiled_name.c_str(), c10::ArrayRef<const c10::IValue>());
        if (Results results; Run(std::move(call), arguments, results)) {
            hook.served.fetch_add(1, std::memory_order_relaxed);
            if (hook.bumps_versions) BumpVersions(values[0]);
            return results.empty() ? at::Tensor() : std::move(results[0]);
        }
    }
    return CallPythonKernel(hook.python_kernel, hook.site, keys, values);
}

// A typed call's arguments, without references of their own to its tensors: a second one takes the GIL.
template <size_t kCount>
class BorrowedValues {
public:
    template <typename... Args>
    explicit BorrowedValues(const Args&... args) : values_{Borrow(args)...} {}

    ~BorrowedValues() {
        for (const c10::IValue& value : values_) {
            ForEachTensor(value, [](const at::Tensor& each) {
                const_cast<at::Tensor&>(each).unsafeReleaseTensorImpl();
            });
        }
    }

    operator c10::ArrayRef<c10::IValue>() const { return values_; }

private:
    static at::Tensor Unowned(const at::Tensor& tensor) {
        using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
        return at::Tensor(Pointer::reclaim(tensor.unsafeGetTensorImpl()));
    }
    static c10::IValue Borrow(const at::Tensor& tensor) { return Unowned(tensor); }
    static c10::IValue Borrow(const at::TensorList& tensors) { return Borrow(at::ITensorListRef(tensors)); }
    static c10::IValue Borrow(const at::ITensorListRef& tensors) {
        c10::List<at::Tensor> list;
        list.reserve(tensors.size());
        for (const at::Tensor& each : tensors) list.push_back(Unowned(each));
        return list;
    }
    static c10::IValue Borrow(const std::optional<at::Tensor>& tensor) {
        return tensor && tensor->defined() ? Borrow(*tensor) : c10::IValue();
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
        constexpr c10::DispatchKeySet kNpu({c10::DispatchKey::BackendSelect, c10::DispatchKey::PrivateUse1});
        const bool saves_nothing = keys == kNpu && hook.device == c10::kPrivateUse1 &&
                                   hook.shortcuts.contiguous && AreContiguous(Op(), hook, first, rest...);
        const bool rounds = hook.rounds && HasBfloat16(first);
        Counter* reason = saves_nothing ? hook.shortcuts.contiguous
                          : rounds      ? nullptr
                                        : ReasonFromKeys(hook, keys);
        if (reason == nullptr && (IsPastInt64(rest) || ...)) reason = &hook.unsupported;
        Outcome outcome =
            reason ? Pass(*reason)
                   : Serve(hook, keys, BorrowedValues<1 + sizeof...(Rest)>(first, rest...), rounds);
        if (!outcome) return Op::redispatch(keys.remove(c10::DispatchKey::BackendSelect), first, rest...);
        if constexpr (std::is_reference_v<Returned>) {
            return first;
        } else if constexpr (!std::is_void_v<Returned>) {
            return std::move(*outcome);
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
                       masked_fill__Scalar, masked_fill__Tensor, roll, sub__Tensor, zero_,
                       _foreach_add__Scalar, _foreach_mul__Tensor, _fused_adamw_, _fused_adamw__tensor_lr>(
        hook);
}

}  // namespace ak::native
