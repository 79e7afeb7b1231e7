// ascend_kernels._native: a cache in front of Python, so that a repeated call never enters it. It is the
// only code that is built against torch. Python still checks and plans each new layout.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "native/allowance.h"
#include "native/devices.h"
#include "native/entry.h"
#include "native/hooks.h"
#include "native/kernels.h"
#include "native/python.h"

namespace ak::native {
namespace {

// `parameters` has each one's name, and whether it takes a number.
const Site* MakeSite(const std::string& op, const std::string& overload, std::string name,
                     std::string backward_name, const std::vector<std::pair<std::string, bool>>& parameters,
                     py::object prepare, py::object encode, py::object gradient) {
    const c10::OperatorHandle handle =
        c10::Dispatcher::singleton().findSchemaOrThrow(op.c_str(), overload.c_str());
    const c10::FunctionSchema& schema = handle.schema();
    auto* site = new Site{handle,
                          std::move(name),
                          std::move(backward_name),
                          {},
                          schema.is_mutable(),
                          prepare.release(),
                          encode.release(),
                          gradient.release()};
    for (const auto& [parameter, takes_number] : parameters) {
        const size_t position = schema.argumentIndexWithName(parameter).value();
        const c10::Argument& declared = schema.arguments()[position];
        const bool is_dtype = declared.real_type()->kind() == c10::TypeKind::ScalarTypeType;
        const bool written = declared.alias_info() != nullptr && declared.alias_info()->isWrite();
        site->parameters.push_back({position, takes_number, is_dtype, written});
    }
    return site;
}

// Kernels stay registered for as long as this lives.
class Registration {
public:
    explicit Registration(const Site& site)
        : name_(c10::toString(site.op.operator_name())),
          library_(torch::Library::IMPL, name_.substr(0, name_.find(':')), std::nullopt, __FILE__, __LINE__) {
    }

    void Add(c10::DispatchKey key, torch::CppFunction kernel) {
        library_.impl(name_.c_str(), torch::dispatch(key, std::move(kernel)));
    }

private:
    std::string name_;
    torch::Library library_;
};

class BoxedKernel final : public c10::OperatorKernel {
public:
    BoxedKernel(const Site& site, DispatchKernel* kernel) : site_(site), kernel_(kernel) {}
    void operator()(const c10::OperatorHandle&, c10::DispatchKeySet keys, Stack* stack) {
        kernel_(site_, keys, *stack);
    }

private:
    const Site& site_;
    DispatchKernel* kernel_;
};

void Implement(const Site& site) {
    using c10::DispatchKey;
    Registration& registration = *new Registration(site);  // For the life of the process.
    const auto add = [&](DispatchKey key, DispatchKernel* kernel) {
        registration.Add(
            key, torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(site, kernel)));
    };
    add(DispatchKey::AutogradCPU, DifferentiateKernel);
    add(DispatchKey::AutogradPrivateUse1, DifferentiateKernel);
    if (site.writes) add(DispatchKey::ADInplaceOrView, VersionKernel);
    add(DispatchKey::CPU, BackendKernel);
    add(DispatchKey::PrivateUse1, BackendKernel);
}

const Hook* MakeHook(const Site& site, bool on_npu, std::string profiled_name, py::object python_kernel,
                     const std::string& other_device, const std::string& unsupported, py::handle shortcuts,
                     bool bumps_versions, bool rounds) {
    const auto counter = [&](const char* field) {
        const py::object reason = shortcuts.attr(field);
        return reason.is_none() ? nullptr : &CounterFor(site, reason.cast<std::string>());
    };
    return new Hook{site,
                    on_npu ? c10::kPrivateUse1 : c10::kCPU,
                    std::move(profiled_name),
                    python_kernel.release(),
                    CounterFor(site, ""),
                    CounterFor(site, other_device),
                    CounterFor(site, unsupported),
                    {counter("every_call"), counter("contiguous"),
                     shortcuts.attr("most_contiguous_parts").cast<size_t>(), counter("rare")},
                    bumps_versions,
                    rounds};
}

// Equal for two lists of tensors with the same classes, dtypes, devices, shapes and strides.
py::bytes Layouts(const py::list& tensors) {
    Key words;
    for (const py::handle each : tensors) {
        words.push_back(reinterpret_cast<intptr_t>(Py_TYPE(each.ptr())));
        if (!THPVariable_Check(each.ptr())) continue;
        const at::Tensor& tensor = THPVariable_Unpack(each.ptr());
        words.append({static_cast<int64_t>(tensor.key_set().raw_repr()),
                      static_cast<int64_t>(tensor.scalar_type()), tensor.device().index(), tensor.dim()});
        if (tensor.layout() != c10::kStrided || tensor.is_nested()) continue;
        for (const c10::IntArrayRef numbers : {tensor.sizes(), tensor.strides()}) {
            for (const int64_t number : numbers) words.push_back(number);
        }
    }
    return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

// Null if there is no C++ kernel for that overload.
std::unique_ptr<Registration> Install(const Hook& hook) {
    std::optional<torch::CppFunction> kernel = HookKernel(hook);
    if (!kernel) return nullptr;
    auto registration = std::make_unique<Registration>(hook.site);
    registration->Add(c10::DispatchKey::BackendSelect, std::move(*kernel));
    return registration;
}

}  // namespace
}  // namespace ak::native

PYBIND11_MODULE(_native, module) {
    using namespace ak::native;
    constexpr auto kNeverFreed = py::return_value_policy::reference;
    py::class_<Site>(module, "Site");
    py::class_<Hook>(module, "Hook");
    py::class_<Registration>(module, "Registration");
    module.def("configure", [](py::object backend_for, py::object blank_view, py::object scalar,
                               py::object refusal, py::object no_numbers) {
        helpers = {backend_for.release(), blank_view.release(), scalar.release(), refusal.release(),
                   no_numbers.release()};
    });
    module.def("make_site", MakeSite, kNeverFreed);
    module.def("implement", Implement);
    module.def("make_entry", MakeEntry);
    module.def("make_hook", MakeHook, kNeverFreed);
    module.def("install", Install);
    module.def("renew_allowance", [] { allowance = kAllowedSlots; });
    module.def("layouts", Layouts);
    module.def("take_counts", TakeCounts);
    module.def("set_simulating", [](bool on) { simulating = on; });
    module.def("cached_bytes", CachedBytes);
}
