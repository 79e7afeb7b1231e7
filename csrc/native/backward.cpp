// This file alone uses the headers of autograd's nodes and of Dynamo, which change most between releases.
// setup.py builds the module without it if they defeat it.
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include "native/kernels.h"
#include "native/python.h"

namespace ak::native {
namespace {

namespace autograd = torch::autograd;
namespace compiled = torch::dynamo::autograd;

Cache<Gradient>& gradients = *new Cache<Gradient>(1 << 20);

// The backward call goes through the dispatcher, so higher orders are recorded like any call.
autograd::variable_list Apply(const Gradient& gradient, const autograd::variable_list& of_result,
                              const Stack& saved) {
    if (!gradient.op || !of_result[0].defined()) return of_result;
    Stack stack = gradient.arguments;
    stack[0] = of_result[0];
    for (size_t i = 0; i < saved.size(); ++i) stack[gradient.saved[i].second] = saved[i];
    gradient.op->callBoxed(stack);
    return {std::move(stack[0]).toTensor()};
}

class Backward final : public autograd::Node {
public:
    Backward(const Site& site, std::shared_ptr<const Gradient> gradient, c10::ArrayRef<c10::IValue> arguments)
        : Node(autograd::collect_next_edges(arguments[0].toTensor())),
          site_(site),
          gradient_(std::move(gradient)) {
        for (const auto& place : gradient_->saved)
            saved_.emplace_back(arguments[place.first].toTensor(), false);
    }

    std::string name() const override { return site_.backward_name; }

    void release_variables() override {
        const std::lock_guard lock(mutex_);
        for (autograd::SavedVariable& each : saved_) each.reset_data();
    }

    // These two are for compiled autograd: what its graph depends on, and this node's part of the graph.
    void compiled_args(compiled::CompiledNodeArgs& args) const override {
        args.collect(c10::str(site_.name, gradient_->op.has_value(), c10::ArrayRef(gradient_->arguments)));
        args.collect(saved_, false);
    }

    autograd::variable_list apply_with_saved(const autograd::variable_list& inputs,
                                             compiled::SwapSavedVariables& swap) override {
        swap.before(saved_);
        const auto& compiler = compiled::getPyCompilerInterface();
        const std::string function = compiler->bind_function(
            swap.get_py_compiler(), name(),
            [gradient = gradient_](const auto& of_result, const auto& saved) {
                return Apply(*gradient, of_result, saved);
            },
            std::vector<c10::TypePtr>(saved_.size(), c10::TensorType::get()), /*is_custom_function=*/true);
        using Metadata = std::vector<std::optional<autograd::InputMetadata>>;
        autograd::variable_list outputs = compiler->call_function(
            swap.get_py_compiler(), "apply_functional", function, inputs, Unpack(),
            compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
        swap.after(saved_);
        return outputs;
    }

private:
    autograd::variable_list apply(autograd::variable_list&& inputs) override {
        return Apply(*gradient_, inputs, Unpack());
    }

    Stack Unpack() {
        const std::lock_guard lock(mutex_);
        Stack tensors;
        for (const autograd::SavedVariable& each : saved_) tensors.emplace_back(each.unpack());
        return tensors;
    }

    const Site& site_;
    std::shared_ptr<const Gradient> gradient_;
    std::vector<autograd::SavedVariable> saved_;
};

// Releases of PyTorch differ in the smart pointer that holds a node.
template <typename Pointer = decltype(autograd::Edge::function), typename... Args>
Pointer MakeBackward(Args&&... args) {
    if constexpr (std::is_same_v<Pointer, std::shared_ptr<autograd::Node>>) {
        // Only those releases declare this deleter, so it is looked up by its argument.
        return Pointer(new Backward(args...), [](auto* node) { deleteNode(node); });
    } else {
        return c10::make_intrusive<std::conditional_t<true, Backward, Pointer>>(args...);
    }
}

// Whether autograd can record a write to it. For any other, the Python rule says why not.
bool IsRewritable(const at::Tensor& tensor) {
    if (!tensor.is_view()) return !tensor.is_leaf();
    return !tensor._base().is_leaf() && autograd::impl::get_view_autograd_meta(tensor)->get_creation_meta() ==
                                            autograd::CreationMeta::DEFAULT;
}

std::shared_ptr<const Gradient> FindGradient(const Site& site, c10::ArrayRef<c10::IValue> values) {
    const Arguments arguments(site, values, /*with_shapes=*/false);
    if (arguments.kind != Arguments::Kind::kPlain) return nullptr;
    std::shared_ptr<const Gradient> gradient = gradients.Find(arguments.key);
    if (!gradient) gradient = gradients.Insert(arguments.key, AskForGradient(arguments), 512);
    return gradient->recordable ? gradient : nullptr;
}

}  // namespace

bool CallWithBackward(const Site& site, c10::DispatchKeySet keys, Stack& stack) {
    const c10::ArrayRef<c10::IValue> values = site.ArgumentsOn(stack);
    if (site.writes && !IsRewritable(values[0].toTensor())) return false;
    const std::shared_ptr<const Gradient> gradient = FindGradient(site, values);
    if (!gradient) return false;

    auto node = MakeBackward(site, gradient, values);
    if (site.writes) {
        const at::Tensor written = values[0].toTensor();
        CallBelowAutograd(site, keys, stack);
        node->add_input_metadata(written);
        autograd::impl::rebase_history(written, {std::move(node), 0});
    } else {
        CallBelowAutograd(site, keys, stack);
        autograd::set_history(stack.back().toTensor(), node);
    }
    return true;
}

}  // namespace ak::native
