#include "native/python.h"

#include <c10/util/strides.h>
#include <torch/csrc/autograd/python_variable.h>

#include <map>

#include "scalar_bytes.h"

namespace ak::native {
namespace {

// The GIL guards all of these, and nothing is removed from them.
struct Backend {
    py::handle chip;
    Target* target;
};
std::map<std::pair<int, int64_t>, Backend> backends;
std::map<c10::ScalarType, py::handle> blank_views;
std::map<std::tuple<c10::ScalarType, bool, bool>, py::handle> blank_scalars;
std::map<std::pair<const Site*, std::string>, Counter>& counters =
    *new std::remove_reference_t<decltype(counters)>;

template <typename Map, typename Make>
auto& Remembered(Map& map, const typename Map::key_type& key, Make make) {
    const auto known = map.find(key);
    return known != map.end() ? known->second : map.emplace(key, make()).first->second;
}

// Python's exception goes on in the form that PyTorch carries through any thread.
[[noreturn]] void Rethrow(py::error_already_set& error) {
    error.restore();
    python_error carried;
    carried.persist();
    throw carried;
}

// Runs `ask` with the GIL. A refusal gives an empty answer: the Python kernel then says what is wrong.
template <typename Ask>
auto WithPython(Ask ask) -> decltype(ask()) {
    const py::gil_scoped_acquire gil;
    try {
        return ask();
    } catch (py::error_already_set& error) {
        if (!error.matches(helpers.refusal)) Rethrow(error);
        return {};
    }
}

py::handle Field(py::handle named_tuple, Py_ssize_t index) {
    return PyTuple_GET_ITEM(named_tuple.ptr(), index);
}

py::handle DtypeObject(c10::ScalarType dtype) {
    return reinterpret_cast<PyObject*>(torch::getTHPDtype(dtype));
}

template <typename T>
T* ObjectAt(py::handle owner) {
    static const py::handle name = PyUnicode_InternFromString("address");
    return reinterpret_cast<T*>(py::getattr(owner, name).cast<uintptr_t>());
}

template <typename Range, typename Convert>
py::tuple TupleOf(const Range& range, Convert convert) {
    py::tuple tuple(range.size());
    Py_ssize_t index = 0;
    for (const auto& item : range) PyTuple_SET_ITEM(tuple.ptr(), index++, convert(item).release().ptr());
    return tuple;
}

template <typename Vector>
Vector IntegersOf(py::handle tuple) {
    Vector integers(PyTuple_GET_SIZE(tuple.ptr()));
    for (size_t i = 0; i < integers.size(); ++i) integers[i] = Field(tuple, i).cast<int64_t>();
    return integers;
}

// A copy of the dtype's blank View, with the tensor's shape and strides as its first two fields.
py::object ViewOf(const at::Tensor& tensor) {
    const py::handle blank = Remembered(blank_views, tensor.scalar_type(), [&] {
        return helpers.blank_view(DtypeObject(tensor.scalar_type())).release();
    });
    const Py_ssize_t fields = PyTuple_GET_SIZE(blank.ptr());
    PyObject* view = PyType_GenericAlloc(Py_TYPE(blank.ptr()), fields);
    if (view == nullptr) throw py::error_already_set();
    const auto integer = [](int64_t value) { return py::int_(value); };
    PyTuple_SET_ITEM(view, 0, TupleOf(tensor.sizes(), integer).release().ptr());
    PyTuple_SET_ITEM(view, 1, TupleOf(tensor.strides(), integer).release().ptr());
    for (Py_ssize_t i = 2; i < fields; ++i) PyTuple_SET_ITEM(view, i, Field(blank, i).inc_ref().ptr());
    return py::reinterpret_steal<py::object>(view);
}

// Not `item()`, which is an operator, and so could be traced or faked.
c10::Scalar Unwrap(const at::Tensor& number) {
    if (number.is_complex()) return *number.const_data_ptr<c10::complex<double>>();
    if (number.is_floating_point()) return *number.const_data_ptr<double>();
    if (number.scalar_type() == c10::kBool) return *number.const_data_ptr<bool>();
    if (number.scalar_type() == c10::kUInt64) return *number.const_data_ptr<uint64_t>();
    return *number.const_data_ptr<int64_t>();
}

py::object NumberToPython(const c10::Scalar& number) {
    if (number.isBoolean()) return py::bool_(number.toBool());
    if (number.isFloatingPoint()) return py::float_(number.toDouble());
    if (number.isComplex()) return py::cast(number.toComplexDouble());
    return number.type() == c10::kUInt64 ? py::int_(number.toUInt64()) : py::int_(number.toLong());
}

py::object ToPython(const c10::IValue& value) {
    if (value.isTensor()) {
        const at::Tensor& tensor = value.toTensor();
        if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return NumberToPython(Unwrap(tensor));
        return py::cast(tensor);
    }
    if (value.isList()) return py::list(TupleOf(value.toListRef(), ToPython));
    if (value.isNone()) return py::none();
    if (value.isString()) return py::str(value.toStringRef());
    return NumberToPython(value.toScalar());
}

// The arguments as `describe` in _calls/planning.py gives them.
py::tuple Describe(const Arguments& arguments) {
    return TupleOf(arguments.site.parameters, [&](const Parameter& parameter) -> py::object {
        const c10::IValue& argument = arguments[parameter];
        if (const std::optional<Number> number = NumberIn(argument, parameter, arguments.device)) {
            return py::reinterpret_borrow<py::object>(
                Remembered(blank_scalars, {number->dtype, number->is_one, number->in_tensor}, [&] {
                    return helpers.scalar(DtypeObject(number->dtype), number->is_one, number->in_tensor)
                        .release();
                }));
        }
        if (argument.isTensor()) return ViewOf(argument.toTensor());
        if (argument.isList()) {
            return TupleOf(argument.toListRef(), [](const c10::IValue& member) {
                return member.isTensor() ? ViewOf(member.toTensor()) : ToPython(member);
            });
        }
        if (!parameter.is_dtype) return ToPython(argument);
        return py::reinterpret_borrow<py::object>(DtypeObject(argument.toScalarType()));
    });
}

const Backend& BackendFor(const Arguments& arguments) {
    const int index = arguments.device.is_cpu() ? -1 : arguments.device.index();
    return Remembered(backends, {index, arguments.parallelism}, [&] {
        const py::handle backend =
            helpers.backend_for(arguments.site.name, index, arguments.parallelism).release();
        return Backend{backend.attr("chip").ptr(), ObjectAt<Target>(backend.attr("target"))};
    });
}

Result ResultOf(py::handle view) {
    static std::map<std::string, c10::ScalarType, std::less<>> dtypes;
    const auto name = Field(view, 2).cast<std::string>();
    Result result = {
        IntegersOf<c10::DimVector>(Field(view, 0)), IntegersOf<c10::DimVector>(Field(view, 1)),
        Remembered(dtypes, name,
                   [&] { return ToIValue(py::module_::import("torch").attr(name.c_str()))->toScalarType(); }),
        false};
    result.contiguous = result.strides == c10::contiguous_strides(result.sizes);
    return result;
}

TrimmedPlan PlanOf(py::handle prepared) { return TrimmedPlan(*ObjectAt<PackedPlan>(Field(prepared, 1))); }

// The fields of Call and PlannedLaunch in _calls/planning.py.
enum CallField { kLaunches, kEncoders, kResult, kWarning, kNeedsInspection, kResize };
enum LaunchField { kPrepared, kSlots, kEncoder, kOffsets };

Call CallOf(py::handle answer, Target* target) {
    Call call;
    if (PyObject_IsTrue(Field(answer, kWarning).ptr()) || Field(answer, kNeedsInspection).ptr() == Py_True)
        return call;
    call.target = target;
    if (const py::handle result = Field(answer, kResult); PyTuple_CheckExact(result.ptr())) {
        for (const py::handle each : result) call.results.push_back(ResultOf(each));
    } else if (!result.is_none()) {
        call.results.push_back(ResultOf(result));
    }
    // Python keeps every resizer and encoder alive.
    if (!Field(answer, kResize).is_none()) call.resize = Field(answer, kResize).ptr();
    for (const py::handle encoder : py::reinterpret_borrow<py::tuple>(Field(answer, kEncoders))) {
        call.encoders.push_back(encoder.is(helpers.no_numbers) ? nullptr : encoder.ptr());
    }
    const auto launches = py::reinterpret_borrow<py::tuple>(Field(answer, kLaunches));
    call.launches.reserve(launches.size());
    for (const py::handle launch : launches) {
        size_t encoder = 0;
        while (!Field(Field(answer, kEncoders), encoder).is(Field(launch, kEncoder))) ++encoder;
        call.launches.emplace_back(PlannedLaunch{
            PlanOf(Field(launch, kPrepared)), IntegersOf<std::vector<int64_t>>(Field(launch, kSlots)),
            IntegersOf<std::vector<int64_t>>(Field(launch, kOffsets)), encoder});
    }
    return call;
}

}  // namespace

Call AskToPrepare(const Arguments& arguments) {
    return WithPython([&] {
        const Backend& backend = BackendFor(arguments);
        const py::tuple clusters = TupleOf(arguments.clusters, [](const Cluster& cluster) {
            return TupleOf(cluster, [](const auto& member) { return py::cast(member); });
        });
        const py::object answer = arguments.site.prepare(backend.chip, Describe(arguments), clusters);
        if (!py::isinstance<py::str>(answer)) return CallOf(answer, backend.target);
        Call passed;
        passed.passes = &CounterFor(arguments.site, answer.cast<std::string>());
        return passed;
    });
}

void AskToResize(Call& call, int64_t count) {
    const bool resized = WithPython([&] {
        call.launches[0].plan = PlanOf(py::handle(call.resize)(count));
        return true;
    });
    if (!resized) call.target = nullptr;
}

std::optional<ScalarBytes> AskToEncode(PyObject* encoder, const Arguments& arguments) {
    return WithPython([&]() -> std::optional<ScalarBytes> {
        const py::tuple numbers = TupleOf(arguments.site.parameters, [&](const Parameter& parameter) {
            const bool by_value = NumberIn(arguments[parameter], parameter, arguments.device).has_value();
            return by_value ? ToPython(arguments[parameter]) : py::none();
        });
        return ScalarsFrom(arguments.site.encode(py::handle(encoder), numbers).cast<std::string>());
    });
}

Gradient AskForGradient(const Arguments& arguments) {
    return WithPython([&] {
        Gradient gradient;
        const py::object answer = arguments.site.gradient(Describe(arguments));
        if (answer.is_none()) return gradient;
        gradient.recordable = true;
        const auto [name, overload, rest, saved] =
            answer.cast<std::tuple<std::string, std::string, py::list, decltype(gradient.saved)>>();
        if (name.empty()) return gradient;
        gradient.op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
        gradient.saved = saved;
        for (const py::handle argument : rest) {
            const std::optional<c10::IValue> value = ToIValue(argument);
            gradient.arguments.push_back(value ? *value : c10::IValue(argument.cast<std::vector<int64_t>>()));
        }
        return gradient;
    });
}

std::optional<at::Tensor> CallPythonKernel(py::handle kernel, const Site& site, c10::DispatchKeySet keys,
                                           c10::ArrayRef<c10::IValue> values) {
    return WithPython([&]() -> std::optional<at::Tensor> {
        py::list args;
        py::dict kwargs;
        for (size_t i = 0; i < values.size(); ++i) {
            const c10::Argument& declared = site.op.schema().arguments()[i];
            if (declared.kwarg_only()) {
                kwargs[declared.name().c_str()] = ToPython(values[i]);
            } else {
                args.append(ToPython(values[i]));
            }
        }
        const py::object result = kernel(keys.raw_repr(), *args, **kwargs);
        if (result.ptr() == Py_NotImplemented) return std::nullopt;
        return result.is_none() ? at::Tensor() : result.cast<at::Tensor>();
    });
}

Counter& CounterFor(const Site& site, const std::string& reason) { return counters[{&site, reason}]; }

py::list TakeCounts() {
    py::list rows;
    for (auto& [key, count] : counters)
        rows.append(py::make_tuple(key.first->name, key.second, count.exchange(0)));
    return rows;
}

std::optional<c10::IValue> ToIValue(py::handle handle) {
    PyObject* object = handle.ptr();
    if (THPVariable_CheckExact(object)) return THPVariable_Unpack(object);
    if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
    if (PyBool_Check(object)) return object == Py_True;
    if (PyLong_CheckExact(object)) {
        int overflow = 0;
        const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow == 0) return value;
    }
    if (THPDtype_Check(object)) return reinterpret_cast<THPDtype*>(object)->scalar_type;
    if (object == Py_None) return c10::IValue();
    return std::nullopt;
}

}  // namespace ak::native
