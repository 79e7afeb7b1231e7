"""For each op, a private form that takes its numbers as 0-d tensors. Two compilers need it.

torch.jit.trace follows only tensors, and would freeze a number that was read from one. AOTInductor stores
numbers as JSON, which has no infinity, and cannot pass one that is computed from a size. It also turns an
empty list into None, which this form accepts.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, Overload
from ascend_kernels._torch import private_ops

_NAMESPACE = "_boxed_ascend_kernels"
_BOX_OF_TYPE = {"Scalar": "Tensor", "Scalar?": "Tensor?", "SymInt[]": "Tensor[]"}


def _declarations(op: Overload) -> list[tuple[str, str]]:
    """Return each argument's type and name."""
    declarations = (text.partition("=")[0].split() for text in private_ops.arguments(op) if text != "*")
    return [(kind.replace("[1]", "[]"), name) for kind, name in declarations]


def _given(op: Overload, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
    """Return each argument's type, and its value in this call."""
    rest = internals.schema(op).arguments[len(args) :]
    values = *args, *(kwargs.get(argument.name, argument.default_value) for argument in rest)
    return [(kind, value) for (kind, _), value in zip(_declarations(op), values, strict=True)]


def takes_numbers(op: Overload) -> bool:
    return any(kind in _BOX_OF_TYPE for kind, _ in _declarations(op))


def _suits_aot_inductor(kind: str, value: Any) -> bool:
    if kind in ("Scalar", "Scalar?") and value is not None:
        return type(value) in (int, float) and abs(value) < 2**63
    return kind != "int[]" or len(value) > 0


def suits_aot_inductor(op: Overload, args: Any, kwargs: Any) -> bool:
    """Tell whether AOTInductor can pass every argument of this call as it is."""
    return all(_suits_aot_inductor(kind, value) for kind, value in _given(op, args, kwargs))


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


def box(op: Overload, args: Any, kwargs: Any) -> list[Any]:
    """Turn the arguments of `op` into those of its boxed form."""
    return [_box(value) if kind in _BOX_OF_TYPE else value for kind, value in _given(op, args, kwargs)]


def follow_traced_numbers(op: Overload, entry: Kernel) -> Kernel:
    """Wrap `op`'s entry. Under torch.jit.trace, a call with a tensor for a number goes to the boxed form."""

    def follow(*args: Any, **kwargs: Any) -> Any:
        if internals.is_jit_tracing():
            numbers = [value for kind, value in _given(op, args, kwargs) if kind in _BOX_OF_TYPE]
            if any(isinstance(number, Tensor) for number in internals.tree_leaves(numbers)):
                return internals.find_overload(_NAMESPACE, private_ops.name(op))(*box(op, args, kwargs))
        return entry(*args, **kwargs)

    return internals.hide_from_dynamo(follow)


def define(op: Overload) -> Overload:
    """Define and return the boxed form of `op`. All its arguments are positional."""
    declarations = _declarations(op)
    types = _BOX_OF_TYPE | {"int[]": "int[]?"}

    def call(unbox: Any, *args: Any) -> Any:
        given = {
            name: internals.tree_map_only(Tensor, unbox, each) if kind in _BOX_OF_TYPE else each
            for (kind, name), each in zip(declarations, args, strict=True)
            if each is not None  # left to the default
        }
        return op(**given)

    return private_ops.define(
        _NAMESPACE,
        private_ops.name(op),
        [f"{types.get(kind, kind)} {name}" for kind, name in declarations],
        returns="Tensor" if internals.schema(op).returns else "()",
        kernel=functools.partial(call, _unbox),
        fake=functools.partial(call, lambda _: 0),  # no result's shape depends on a number
    )
