#include "tensors.h"

#include <algorithm>
#include <vector>

namespace py = pybind11;

namespace ak {
namespace {

py::object Checked(PyObject* result) {
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
}

uint64_t Unsigned(py::handle number) {
    const uint64_t value = PyLong_AsUnsignedLongLong(number.ptr());
    if (value == ~uint64_t{0} && PyErr_Occurred()) throw py::error_already_set();
    return value;
}

// An attribute of one of torch's classes, found once. Looking it up by name would double its cost.
class Attribute {
public:
    void Find(py::handle owner, const char* name) {
        descriptor_ = py::object(owner.attr(name)).release().ptr();
    }
    py::object Get(py::handle self) const {
        return Checked(Py_TYPE(descriptor_)->tp_descr_get(descriptor_, self.ptr(), nullptr));
    }
    py::object Call(py::handle self) const {
        return Checked(PyObject_Vectorcall(descriptor_, &self.ptr(), 1, nullptr));
    }

private:
    PyObject* descriptor_ = nullptr;
};

// clang-format off
#define AK_TENSOR_ATTRIBUTES(X)                                                    \
    X(layout) X(is_nested) X(shape) X(stride) X(dtype) X(device) X(is_conj) X(is_neg) \
    X(untyped_storage) X(storage_offset) X(data_ptr)
// clang-format on

struct {
#define AK_MEMBER(name) Attribute name;
    AK_TENSOR_ATTRIBUTES(AK_MEMBER)
#undef AK_MEMBER
    Attribute nbytes;
    py::handle strided;
} torch;

// (op, name, tensor): see Description in _ops/operands.py.
py::object Describe(PyObject* const* arguments) {
    const py::handle op = arguments[0], name = arguments[1], tensor = arguments[2];
    const py::object layout = torch.layout.Get(tensor);
    const bool nested = torch.is_nested.Get(tensor).ptr() == Py_True;
    if (nested || !layout.is(torch.strided)) {
        py::set_error(PyExc_NotImplementedError,
                      py::str("{}: {} is a {} tensor, and only strided ones are supported")
                          .format(op, name, nested ? py::str("nested") : py::str(layout)));
        throw py::error_already_set();
    }
    return Checked(PyTuple_Pack(6, torch.shape.Get(tensor).ptr(), torch.stride.Call(tensor).ptr(),
                                torch.dtype.Get(tensor).ptr(), torch.device.Get(tensor).ptr(),
                                torch.is_conj.Call(tensor).ptr(), torch.is_neg.Call(tensor).ptr()));
}

// (spans, tensors): see Span in _ops/memory.py. True if each span is inside its tensor's storage, and no
// written one meets another.
py::object LieClear(PyObject* const* arguments) {
    struct Range {
        uintptr_t start, end;
        bool written;
    };
    const py::tuple spans = py::reinterpret_borrow<py::object>(arguments[0]);
    const py::tuple tensors = py::reinterpret_borrow<py::object>(arguments[1]);
    std::vector<Range> ranges;
    ranges.reserve(spans.size());
    for (const py::handle entry : spans) {
        const auto field = [&](int index) {
            PyObject* number = PyTuple_GetItem(entry.ptr(), index);
            return number ? Unsigned(number) : throw py::error_already_set();
        };
        const py::object tensor = tensors[field(0)];
        const uint64_t width = field(1), bytes = field(2);
        const uint64_t held = Unsigned(torch.nbytes.Call(torch.untyped_storage.Call(tensor)));
        if (bytes > held || Unsigned(torch.storage_offset.Call(tensor)) > (held - bytes) / width) {
            return py::bool_(false);
        }
        const uintptr_t start = AddressOf(tensor);
        ranges.push_back({start, start + bytes, field(3) != 0});
    }
    std::sort(ranges.begin(), ranges.end(), [](auto& a, auto& b) { return a.start < b.start; });
    uintptr_t end_of_any = 0, end_of_written = 0;
    for (const Range& range : ranges) {
        if (range.start < (range.written ? end_of_any : end_of_written)) return py::bool_(false);
        end_of_any = std::max(end_of_any, range.end);
        if (range.written) end_of_written = std::max(end_of_written, range.end);
    }
    return py::bool_(true);
}

// pybind11's dispatcher would cost as much as these functions do.
template <py::object (*kFunction)(PyObject* const*), Py_ssize_t kArguments>
PyObject* Direct(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    try {
        if (count == kArguments) return kFunction(arguments).release().ptr();
        return PyErr_Format(PyExc_TypeError, "expected %zd arguments", kArguments);
    } catch (py::error_already_set& error) {
        error.restore();
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

template <typename Function>
PyCFunction AsMethod(Function* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

uintptr_t AddressOf(py::handle tensor) {
    return tensor.is_none() ? 0 : Unsigned(torch.data_ptr.Call(tensor));
}

void BindTensors(py::module_& module) {
    const py::module_ library = py::module_::import("torch");
#define AK_FIND(name) torch.name.Find(library.attr("Tensor"), #name);
    AK_TENSOR_ATTRIBUTES(AK_FIND)
#undef AK_FIND
    torch.nbytes.Find(library.attr("UntypedStorage"), "nbytes");
    torch.strided = py::object(library.attr("strided")).release();
    static PyMethodDef methods[] = {
        {"describe", AsMethod(Direct<Describe, 3>), METH_FASTCALL, nullptr},
        {"lie_clear", AsMethod(Direct<LieClear, 2>), METH_FASTCALL, nullptr},
        {},
    };
    if (PyModule_AddFunctions(module.ptr(), methods) != 0) throw py::error_already_set();
}

}  // namespace ak
