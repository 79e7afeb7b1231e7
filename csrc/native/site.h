// An overload whose calls the native module serves: one of ours, or one of ATen's under the drop-in.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/utils/pybind.h>

#include <string>
#include <vector>

namespace ak::native {

using Stack = std::vector<c10::IValue>;

struct Parameter {
    size_t position;    // Among the overload's arguments.
    bool takes_number;  // A number here reaches the kernel by value, and is no part of the layout.
    bool is_dtype;
    bool written;  // As the schema says. For a list, every member is.
};

// Sites are never freed, so their Python objects can be held, and their addresses compared, without the GIL.
// _torch/native.py makes them, and describes the functions.
struct Site {
    c10::OperatorHandle op;
    std::string name;
    std::string backward_name;
    std::vector<Parameter> parameters;  // In the order in which the Python functions take them.
    bool writes;                        // Some argument. Otherwise it returns new tensors.
    pybind11::handle prepare;
    pybind11::handle encode;
    pybind11::handle gradient;

    c10::ArrayRef<c10::IValue> ArgumentsOn(const Stack& stack) const {
        return c10::ArrayRef(stack).slice(stack.size() - parameters.size());
    }
};

// Calls `visit` with each defined tensor of an argument, which may be a list.
template <typename Visitor>
void ForEachTensor(const c10::IValue& argument, Visitor&& visit) {
    if (argument.isTensor()) {
        if (argument.toTensor().defined()) visit(argument.toTensor());
    } else if (argument.isList()) {
        for (const c10::IValue& member : argument.toListRef()) {
            if (member.isTensor() && member.toTensor().defined()) visit(member.toTensor());
        }
    }
}

}  // namespace ak::native
