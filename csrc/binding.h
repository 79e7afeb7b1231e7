// The parts of the Python module, each defined beside what it binds.
#pragma once

#include <pybind11/pybind11.h>

namespace ak {

void BindTensors(pybind11::module_& module);
void BindRepeats(pybind11::module_& module);
void BindSimulator(pybind11::module_& module);

// For functions on every call's path, which pybind11's dispatcher would make twice as slow.
template <pybind11::object (*kFunction)(PyObject* const*, Py_ssize_t), Py_ssize_t kLeastArguments>
void BindDirectly(pybind11::module_& module, const char* name) {
    PyObject* (*call)(PyObject*, PyObject* const*, Py_ssize_t) = [](PyObject*, PyObject* const* arguments,
                                                                    Py_ssize_t count) {
        try {
            if (count >= kLeastArguments) return kFunction(arguments, count).release().ptr();
            PyErr_SetString(PyExc_TypeError, "too few arguments");
        } catch (pybind11::error_already_set& error) {
            error.restore();
        } catch (const std::exception& error) {
            PyErr_SetString(PyExc_RuntimeError, error.what());
        }
        return static_cast<PyObject*>(nullptr);
    };
    static PyMethodDef methods[] = {
        {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)), METH_FASTCALL, nullptr},
        {}};
    if (PyModule_AddFunctions(module.ptr(), methods) != 0) throw pybind11::error_already_set();
}

}  // namespace ak
