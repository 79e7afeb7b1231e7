// What every call reads from its tensors: their layouts, and whether their memory needs a closer look.
#include <algorithm>
#include <vector>

#include "binding.h"
#include "torch_attributes.h"

namespace py = pybind11;

namespace ak {
namespace {

// (op, name, tensor): see Description in _ops/operands.py.
py::object Describe(PyObject* const* arguments, Py_ssize_t) {
    const py::handle op = arguments[0], name = arguments[1], tensor = arguments[2];
    // The dispatcher lets None through wherever a schema says Tensor.
    if (tensor.is_none()) {
        py::set_error(PyExc_TypeError, py::str("{}: {} is None").format(op, name));
        throw py::error_already_set();
    }
    if (!torch->IsStrided(tensor)) {
        const bool nested = torch->is_nested.Get(tensor).ptr() == Py_True;
        py::set_error(PyExc_NotImplementedError,
                      py::str("{}: {} is a {} tensor, and only strided ones are supported")
                          .format(op, name, nested ? py::str("nested") : py::str(torch->layout.Get(tensor))));
        throw py::error_already_set();
    }
    const py::object dtype = torch->dtype.Get(tensor);
    return Checked(PyTuple_Pack(6, torch->shape.Get(tensor).ptr(), torch->stride.Call(tensor).ptr(),
                                dtype.ptr(), torch->device.Get(tensor).ptr(),
                                torch->IsConjugate(tensor, dtype) ? Py_True : Py_False,
                                torch->is_neg.Call(tensor).ptr()));
}

// (spans, tensors): see Span in _ops/memory.py. True if each span is inside its tensor's storage, and no
// written one meets another.
py::object LieClear(PyObject* const* arguments, Py_ssize_t) {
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
        if (!torch->Holds(tensor, field(1), field(2))) return py::bool_(false);
        const uintptr_t start = torch->Address(tensor);
        ranges.push_back({start, start + field(2), field(3) != 0});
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

}  // namespace

void BindTensors(py::module_& module) {
    BindDirectly<Describe, 3>(module, "describe");
    BindDirectly<LieClear, 2>(module, "lie_clear");
}

}  // namespace ak
