"""Puts the native module's cache in front of an overload, and answers what it asks on a miss.

For a new layout it calls the site's `prepare(chip, described, clusters)`, which returns a `Call` or, for the
drop-in, the reason for passing the call on. For new numbers it calls `encode(encoder, numbers)`, where every
other argument is None. After a Refusal it leaves the call to the Python kernel, which raises the error.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import encoding, operands, planning, schema
from ascend_kernels._calls.record import Operator, Saved
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel, Overload
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import devices, npu
from ascend_kernels._runtime.backend import Backend
from ascend_kernels._runtime.extension import native
from ascend_kernels._tiling.job import View

AVAILABLE = native is not None


@internals.hide_from_dynamo
def _backend_for(op: str, npu_index: int, parallelism: int) -> Backend:
    if npu_index < 0:
        return devices.host(parallelism)
    with devices.naming(op):
        return npu.limited_backend(npu_index, parallelism)


@internals.hide_from_dynamo
def _blank_view(dtype: torch.dtype) -> View:
    return View((), (), operands.dtype_name(dtype), dtype.itemsize)


@internals.hide_from_dynamo
def _scalar(dtype: torch.dtype, is_one: bool, in_tensor: bool) -> operands.Scalar:
    return operands.Scalar(operands.dtype_name(dtype), is_one, in_tensor)


if AVAILABLE:
    native.configure(_backend_for, _blank_view, _scalar, Refusal, encoding.NO_NUMBERS)


@internals.hide_from_dynamo
def encode(operator: Operator, encoder: encoding.Encoder, by_value: Sequence[Any]) -> bytes:
    given = zip(operator.parameters, by_value, strict=True)
    named = {parameter.name: each for parameter, each in given if parameter.takes_number and each is not None}
    return encoder(
        **{name: each.tolist() if isinstance(each, Tensor) else each for name, each in named.items()}
    )


@internals.hide_from_dynamo
def _gradient(operator: Operator, names: Sequence[str], described: tuple[Any, ...]) -> Any:
    """Return the backward call's op and overload, its arguments, and where its saved tensors come from."""
    gradient = operator.gradient and operator.gradient(*described)
    if gradient is None:
        return None
    arguments = [None, *gradient.arguments]
    saved = [
        (names.index(each.name), position)
        for position, each in enumerate(arguments)
        if isinstance(each, Saved)
    ]
    op, _, overload = (gradient.op.name() if gradient.op else "").partition(".")
    return op, overload, [None if isinstance(each, Saved) else each for each in arguments], saved


def make_site(
    op: Overload,
    name: str,
    parameters: Sequence[tuple[str, bool]],
    prepare: DispatchKernel,
    encode: DispatchKernel,
    gradient: DispatchKernel | None = None,
) -> Any:
    """`parameters` has each one's name, and whether it takes a number, in the functions' order."""
    qualified, _, overload = op.name().partition(".")
    backward_name = name.title().replace("_", "") + "Backward"
    return native.make_site(qualified, overload, name, backward_name, parameters, prepare, encode, gradient)


def implement(operator: Operator, overload: schema.Overload, packet: Any) -> Any:
    """Register the C++ kernels of one of our overloads, and return its site."""
    names = [parameter.name for parameter in overload.parameters]
    site = make_site(
        getattr(packet, overload.name),
        operator.name,
        [(parameter.name, parameter.takes_number) for parameter in operator.parameters],
        functools.partial(internals.hide_from_dynamo(planning.prepare), operator),
        functools.partial(encode, operator),
        functools.partial(_gradient, operator, names) if operator.gradient else None,
    )
    native.implement(site)
    return site


def parse_arguments(
    operator: Operator, overloads: Sequence[schema.Overload], sites: Sequence[Any], packet: Any
) -> None:
    """Put a C++ parser of the ordinary calling forms in front of the op's entries in `torch.ops`."""

    def put(op: Any, own_sites: Sequence[Any], parameters: Sequence[schema.Parameter]) -> None:
        names = [parameter.name for parameter in parameters]
        positional = sum(not parameter.keyword_only for parameter in parameters)
        internals.replace_entry(op, functools.partial(native.make_entry, own_sites, names, positional))

    for overload, site in zip(overloads, sites, strict=True):
        put(getattr(packet, overload.name), [site], overload.parameters)
    put(packet, sites, operator.parameters)
