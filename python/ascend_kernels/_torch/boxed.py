"""For each op, a private form that takes its numbers as 0-d tensors. Two compilers need it.

torch.jit.trace follows only tensors, and would freeze a number that was read from one. AOTInductor stores
numbers as JSON, which has no infinity, and cannot pass one that is computed from a size. It also turns an
empty list into None, which this form accepts.
"""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._torch import forms
from ascend_kernels._torch.forms import Arguments, Form

_BOX_OF_TYPE = {"Scalar": "Tensor", "Scalar?": "Tensor?", "SymInt[1]": "Tensor[]"}
_DIMS = "int[1]"


@functools.cache
def numbers(form: Form) -> tuple[str, ...]:
    """Return the names of the arguments to box."""
    return tuple(each.name for each in form.parameters if each.types[0] in _BOX_OF_TYPE)


def _suits_aot_inductor(kind: str, value: Any) -> bool:
    if kind in ("Scalar", "Scalar?") and value is not None:
        return type(value) in (int, float) and abs(value) < 2**63
    return kind != _DIMS or len(value) > 0


def suits_aot_inductor(form: Form, arguments: Arguments) -> bool:
    """Tell whether AOTInductor can pass every argument of this call as it is."""
    return all(_suits_aot_inductor(each.types[0], arguments[each.name]) for each in form.parameters)


def _box(number: Any) -> Any:
    if isinstance(number, Tensor) and number.dim():
        raise TypeError(f"expected a number or a 0-d tensor, but got a tensor of {number.dim()} dimensions")
    if number is None or isinstance(number, Tensor):
        return number
    if isinstance(number, (list, tuple)):
        return [_box(each) for each in number]
    if isinstance(number, complex):  # AOTInductor cannot make a complex tensor from a number either
        return torch.stack([_box(number.real), _box(number.imag)])
    if isinstance(number, (bool, torch.SymBool)):
        dtype = torch.bool
    elif isinstance(number, (float, torch.SymFloat)):
        dtype = torch.float64
    else:
        dtype = torch.uint64 if type(number) is int and number >= 2**63 else torch.int64
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")


def _unbox(tensor: Tensor) -> Any:
    return complex(*tensor.tolist()) if tensor.dim() else tensor.item()


def box(form: Form, arguments: Arguments) -> Arguments:
    """Turn the arguments of `form` into those of its boxed form."""
    return arguments | {name: _box(arguments[name]) for name in numbers(form)}


def follow_traced_numbers(form: Form, boxed: Form, entry: DispatchKernel) -> DispatchKernel:
    """Wrap `form`'s entry. Under torch.jit.trace, a call with a tensor for a number goes to `boxed`."""

    def follow(*args: Any, **kwargs: Any) -> Any:
        if internals.is_jit_tracing():
            arguments = form.bind(args, kwargs)
            if forms.tensors_in(arguments[name] for name in numbers(form)):
                return boxed.call(box(form, arguments))
        return entry(*args, **kwargs)

    return internals.hide_from_dynamo(follow)


def define(form: Form) -> Form:
    """Define and return the boxed form. All its arguments are positional."""
    types = _BOX_OF_TYPE | {_DIMS: "int[]?"}
    parameters = [
        dataclasses.replace(
            each, types=(types.get(each.types[0], each.types[0]),), default_text="", keyword_only=False
        )
        for each in form.parameters
    ]

    def call(unbox: DispatchKernel, arguments: Arguments) -> Any:
        unboxed = {name: forms.map_tensors(unbox, arguments[name]) for name in numbers(form)}
        dims = {each.name: arguments[each.name] or [] for each in form.parameters if each.types[0] == _DIMS}
        return form.call(arguments | unboxed | dims)

    return forms.define_private(
        f"_boxed_{form.namespace}",
        form.name,
        parameters,
        form.returns,
        kernel=functools.partial(call, _unbox),
        fake=functools.partial(call, lambda _: 0),  # no result's shape depends on a number
    )
