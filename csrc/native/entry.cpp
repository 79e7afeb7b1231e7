#include "native/entry.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

#include "native/python.h"

namespace ak::native {
namespace {

enum class Form { kTensor, kTensors, kIntegers, kNumber, kInteger, kDtype, kBool, kString, kOther };

// How one overload takes one of Python's arguments.
struct Input {
    size_t position;
    Form form;
    bool optional;
    std::optional<c10::IValue> default_value;
};

Input InputFor(const c10::FunctionSchema& schema, const std::string& name) {
    const size_t position = schema.argumentIndexWithName(name).value();
    const c10::Argument& declared = schema.arguments()[position];
    const auto optional = declared.real_type()->cast<c10::OptionalType>();
    const c10::TypePtr type = optional ? optional->getElementType() : declared.real_type();
    Form form = Form::kOther;
    if (type->kind() == c10::TypeKind::TensorType) form = Form::kTensor;
    if (type->kind() == c10::TypeKind::NumberType) form = Form::kNumber;
    if (type->kind() == c10::TypeKind::ScalarTypeType) form = Form::kDtype;
    if (type->kind() == c10::TypeKind::IntType) form = Form::kInteger;
    if (type->kind() == c10::TypeKind::StringType) form = Form::kString;
    if (type->kind() == c10::TypeKind::BoolType) form = Form::kBool;
    if (type->kind() == c10::TypeKind::ListType) {
        form = type->containedType(0)->kind() == c10::TypeKind::TensorType ? Form::kTensors : Form::kIntegers;
    }
    return {position, form, optional != nullptr, declared.default_value()};
}

// A single integer stands for a list of one.
template <typename Member>
std::optional<c10::IValue> ListOf(PyObject* given) {
    constexpr bool kOfTensors = std::is_same_v<Member, at::Tensor>;
    const bool is_sequence = PyList_CheckExact(given) || PyTuple_Check(given);  // Such as a torch.Size.
    if (!is_sequence && kOfTensors) return std::nullopt;
    const c10::ArrayRef<PyObject*> members(is_sequence ? PySequence_Fast_ITEMS(given) : &given,
                                           is_sequence ? PySequence_Fast_GET_SIZE(given) : 1);
    c10::List<Member> list;
    list.reserve(members.size());
    for (PyObject* member : members) {
        if constexpr (kOfTensors) {
            if (!THPVariable_CheckExact(member)) return std::nullopt;
            list.push_back(THPVariable_Unpack(member));
        } else {
            const std::optional<c10::IValue> value =
                PyLong_CheckExact(member) ? ToIValue(member) : std::nullopt;
            if (!value) return std::nullopt;
            list.push_back(value->toInt());
        }
    }
    return list;
}

std::optional<c10::IValue> Convert(PyObject* given, const Input& input) {
    if (given == nullptr) return input.default_value;
    bool fits = given == Py_None && input.optional;
    switch (input.form) {
        case Form::kTensors:
            return ListOf<at::Tensor>(given);
        case Form::kIntegers:
            return ListOf<int64_t>(given);
        case Form::kTensor:
            fits |= THPVariable_CheckExact(given);
            break;
        case Form::kNumber:
            fits |= PyFloat_CheckExact(given) || PyLong_Check(given);
            break;
        case Form::kInteger:
            fits |= PyLong_CheckExact(given);
            break;
        case Form::kString:
            if (PyUnicode_CheckExact(given)) return py::handle(given).cast<std::string>();
            break;
        case Form::kDtype:
            fits |= THPDtype_Check(given);
            break;
        case Form::kBool:
            fits |= PyBool_Check(given);
            break;
        case Form::kOther:
            break;
    }
    return fits ? ToIValue(given) : std::nullopt;
}

struct Entry {
    struct Overload {
        const Site* site;
        std::vector<Input> inputs;
    };
    using Given = c10::SmallVector<PyObject*, 8>;  // In the order of `names`, and null where left out.

    std::vector<Overload> overloads;
    std::vector<py::handle> names;  // Interned, as the keywords in source code are.
    size_t positional;
    py::handle otherwise;
    std::string name, doc;
    PyMethodDef definition;

    bool Gather(PyObject* const* args, size_t count, PyObject* keywords, Given& given) const {
        if (count > positional) return false;
        given.assign(args, args + count);
        given.resize(names.size());
        for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
            size_t index = count;
            while (index < names.size() && names[index].ptr() != PyTuple_GET_ITEM(keywords, i)) ++index;
            if (index == names.size()) return false;
            given[index] = args[count + i];
        }
        return true;
    }

    // Overloads differ only in which arguments are tensors.
    const Overload* Choose(const Given& given) const {
        const auto suits = [](const Input& input, PyObject* argument) {
            if (argument != nullptr && THPVariable_CheckExact(argument)) return input.form == Form::kTensor;
            return input.form != Form::kTensor || input.optional;
        };
        for (const Overload& overload : overloads) {
            if (std::equal(overload.inputs.begin(), overload.inputs.end(), given.begin(), suits))
                return &overload;
        }
        return nullptr;
    }

    // Returns the overload that `stack` is now ready for, or null.
    const Site* Parse(PyObject* const* args, size_t count, PyObject* keywords, Stack& stack) const {
        Given given;
        if (at::impl::torch_function_mode_enabled() || !Gather(args, count, keywords, given)) return nullptr;
        const Overload* overload = Choose(given);
        if (overload == nullptr) return nullptr;
        stack.resize(given.size());
        for (size_t i = 0; i < given.size(); ++i) {
            std::optional<c10::IValue> value = Convert(given[i], overload->inputs[i]);
            if (!value) return nullptr;
            stack[overload->inputs[i].position] = std::move(*value);
        }
        return overload->site;
    }
};

PyObject* Enter(PyObject* capsule, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
    HANDLE_TH_ERRORS
    const Entry& entry = *static_cast<const Entry*>(PyCapsule_GetPointer(capsule, nullptr));
    Stack stack;
    const Site* site = entry.Parse(args, count, keywords, stack);
    if (site == nullptr) return PyObject_Vectorcall(entry.otherwise.ptr(), args, count, keywords);
    // Dropping the last C++ reference to a Python tensor takes the GIL, so these are held until it is back.
    const c10::SmallVector<c10::IValue, 8> held(stack.begin(), stack.end());
    {
        const py::gil_scoped_release unlocked;
        site->op.callBoxed(stack);
    }
    if (site->writes) Py_RETURN_NONE;
    if (stack.size() == 1) return THPVariable_Wrap(std::move(stack[0]).toTensor());
    py::tuple results(stack.size());
    for (size_t i = 0; i < stack.size(); ++i) results[i] = std::move(stack[i]).toTensor();
    return results.release().ptr();
    END_HANDLE_TH_ERRORS
}

}  // namespace

py::object MakeEntry(std::vector<const Site*> overloads, std::vector<std::string> names, size_t positional,
                     py::object otherwise) {
    Entry& entry = *new Entry;  // It stays in torch.ops for the life of the process.
    for (const Site* site : overloads) {
        Entry::Overload& overload = entry.overloads.emplace_back(Entry::Overload{site, {}});
        for (const std::string& name : names) overload.inputs.push_back(InputFor(site->op.schema(), name));
    }
    for (const std::string& name : names) entry.names.emplace_back(PyUnicode_InternFromString(name.c_str()));
    entry.positional = positional;
    entry.name = py::str(otherwise.attr("__name__"));
    entry.doc = py::str(otherwise.attr("__doc__"));
    entry.otherwise = otherwise.release();
    entry.definition = {entry.name.c_str(),
                        reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Enter)),
                        METH_FASTCALL | METH_KEYWORDS, entry.doc.c_str()};
    return py::reinterpret_steal<py::object>(PyCFunction_New(&entry.definition, py::capsule(&entry).ptr()));
}

}  // namespace ak::native
