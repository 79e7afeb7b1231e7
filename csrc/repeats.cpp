// Repeats an in-place call on CPU tensors without going through its Python again, which on a small tensor
// takes far longer than the kernel. Only calls that Python has accepted are remembered, and anything
// unusual about a call's memory sends it back there.
#include <pybind11/stl.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "binding.h"
#include "cpu/host_target.h"
#include "plan.h"
#include "torch_attributes.h"

namespace py = pybind11;

namespace ak {
namespace {

constexpr size_t kRemembered = 1024;

// See Span in _ops/memory.py. They are in the order of the arguments, so the first is written.
using Spans = std::vector<std::tuple<size_t, uint64_t, uint64_t, bool>>;

// Guarded by the GIL.
std::unordered_map<std::string, std::pair<Launch, Spans>> remembered;

template <typename T>
void Append(std::string& key, T value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

bool AppendTensor(std::string& key, py::handle tensor) {
    if (torch->is_cpu.Get(tensor).ptr() != Py_True || !torch->IsStrided(tensor)) return false;
    const py::object dtype = torch->dtype.Get(tensor);
    Append(key, dtype.ptr());
    Append(key, torch->IsConjugate(tensor, dtype));
    Append(key, torch->is_neg.Call(tensor).ptr());
    for (const py::object& numbers : {torch->shape.Get(tensor), torch->stride.Call(tensor)}) {
        const Py_ssize_t rank = PyTuple_GET_SIZE(numbers.ptr());
        Append(key, rank);
        for (Py_ssize_t dim = 0; dim < rank; ++dim)
            Append(key, Unsigned(PyTuple_GET_ITEM(numbers.ptr(), dim)));
    }
    return true;
}

// By type and bits, so that 0, 0.0, -0.0 and False all differ.
bool AppendNumber(std::string& key, PyObject* number) {
    int overflow = 0;
    Append(key, Py_TYPE(number));
    if (PyFloat_CheckExact(number)) {
        Append(key, PyFloat_AS_DOUBLE(number));
    } else if (PyLong_Check(number)) {
        Append(key, PyLong_AsLongLongAndOverflow(number, &overflow));
    } else {
        return false;
    }
    return overflow == 0;
}

// (kernel, threads, *arguments). Returns None if it ran the call. Otherwise it returns the key to remember
// the call by, which is empty if there is none: for one, when `threads` is not a number.
py::object Repeat(PyObject* const* arguments, Py_ssize_t count) {
    const char* kernel = PyUnicode_AsUTF8(arguments[0]);
    if (kernel == nullptr) throw py::error_already_set();
    std::string key;
    key.reserve(256);
    key.append(kernel).push_back('\0');
    py::handle tensors[kMaxOperands];
    size_t found = 0;
    for (Py_ssize_t index = 1; index < count; ++index) {
        PyObject* argument = arguments[index];
        const bool is_tensor =
            PyObject_TypeCheck(argument, reinterpret_cast<PyTypeObject*>(torch->tensor_class.ptr()));
        if (is_tensor && found < kMaxOperands) tensors[found++] = argument;
        if (!(is_tensor ? AppendTensor(key, argument) : AppendNumber(key, argument))) return py::bytes();
    }
    const auto entry = remembered.find(key);
    if (entry == remembered.end()) return py::bytes(key);

    // Copies, because reading a tensor may let another thread in.
    auto [launch, spans] = entry->second;
    if (spans.size() != found) return py::bytes();
    uintptr_t written = 0, written_end = 0;
    for (size_t index = 0; index < found; ++index) {
        const auto [position, width, bytes, is_written] = spans[index];
        const uintptr_t start = torch->Address(tensors[index]);
        const bool meets = start < written_end && written < start + bytes;
        if (meets || !torch->Holds(tensors[index], width, bytes)) return py::bytes();
        if (is_written) written = start, written_end = start + bytes;
        launch.pointers[position] = reinterpret_cast<uint8_t*>(start);
    }
    launch.pointers[0] = reinterpret_cast<uint8_t*>(written);
    cpu::HostTarget target(static_cast<int>(Unsigned(arguments[1])));
    {
        const py::gil_scoped_release unlocked;
        target.Run(launch);
    }
    return py::none();
}

void Remember(const py::bytes& key, const PackedPlan& plan, const Spans& spans, const py::bytes& scalars) {
    if (remembered.size() == kRemembered) remembered.clear();
    const uintptr_t addresses[kMaxPointers] = {};
    Launch launch;
    plan.Bind(addresses, ScalarsFrom(scalars), launch);
    remembered.insert_or_assign(key, std::pair(launch, spans));
}

}  // namespace

void BindRepeats(py::module_& module) {
    BindDirectly<Repeat, 3>(module, "repeat");
    module.def("remember", Remember);
}

}  // namespace ak
