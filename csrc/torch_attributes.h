// PyTorch's tensors, read through their Python attributes so that no torch header is needed.
#pragma once

#include <pybind11/pybind11.h>

namespace ak {

inline pybind11::object Checked(PyObject* result) {
    if (result == nullptr) throw pybind11::error_already_set();
    return pybind11::reinterpret_steal<pybind11::object>(result);
}

inline uint64_t Unsigned(pybind11::handle number) {
    const uint64_t value = PyLong_AsUnsignedLongLong(number.ptr());
    if (value == ~uint64_t{0} && PyErr_Occurred()) throw pybind11::error_already_set();
    return value;
}

// Found once. That is quicker than by name, and a subclass cannot override it.
class Attribute {
public:
    Attribute(const char* owner, const char* name)
        : descriptor_(
              pybind11::getattr(pybind11::module_::import("torch").attr(owner), name).release().ptr()) {}

    pybind11::object Get(pybind11::handle self) const {
        return Checked(Py_TYPE(descriptor_)->tp_descr_get(descriptor_, self.ptr(), nullptr));
    }
    pybind11::object Call(pybind11::handle self) const {
        return Checked(PyObject_Vectorcall(descriptor_, &self.ptr(), 1, nullptr));
    }

private:
    PyObject* descriptor_;
};

struct Torch {
    pybind11::handle tensor_class = pybind11::getattr(pybind11::module_::import("torch"), "Tensor").release();
    pybind11::handle strided = pybind11::getattr(pybind11::module_::import("torch"), "strided").release();
    Attribute layout{"Tensor", "layout"};
    Attribute is_nested{"Tensor", "is_nested"};
    Attribute is_cpu{"Tensor", "is_cpu"};
    Attribute shape{"Tensor", "shape"};
    Attribute stride{"Tensor", "stride"};
    Attribute dtype{"Tensor", "dtype"};
    Attribute device{"Tensor", "device"};
    Attribute is_conj{"Tensor", "is_conj"};
    Attribute is_neg{"Tensor", "is_neg"};
    Attribute untyped_storage{"Tensor", "untyped_storage"};
    Attribute storage_offset{"Tensor", "storage_offset"};
    Attribute data_ptr{"Tensor", "data_ptr"};
    Attribute storage_bytes{"UntypedStorage", "nbytes"};
    Attribute is_complex{"dtype", "is_complex"};

    bool IsStrided(pybind11::handle tensor) const {
        return layout.Get(tensor).is(strided) && is_nested.Get(tensor).ptr() == Py_False;
    }
    bool IsConjugate(pybind11::handle tensor, pybind11::handle its_dtype) const {
        return is_complex.Get(its_dtype).ptr() == Py_True && is_conj.Call(tensor).ptr() == Py_True;
    }
    // 0 for None.
    uintptr_t Address(pybind11::handle tensor) const {
        return tensor.is_none() ? 0 : Unsigned(data_ptr.Call(tensor));
    }
    // Whether its storage has `bytes` from its first element on.
    bool Holds(pybind11::handle tensor, uint64_t width, uint64_t bytes) const {
        const uint64_t held = Unsigned(storage_bytes.Call(untyped_storage.Call(tensor)));
        return bytes <= held && Unsigned(storage_offset.Call(tensor)) <= (held - bytes) / width;
    }
};

// Set when the module loads.
inline const Torch* torch = nullptr;

}  // namespace ak
