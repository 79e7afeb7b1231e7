"""Converts the arguments of `torch.ops.ascend_kernels.NAME` before the dispatcher sees them.

PyTorch's own parser refuses some ordinary forms, takes an integer for a dtype, and finds an overload by
trying each in turn. That formats an error for each miss, which for a tensor reads its elements: on an NPU, a
host synchronisation.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from ascend_kernels._calls.operands import DTYPE_OF_NUMBER
from ascend_kernels._calls.schema import Parameter
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel

_NUMBERS = tuple(DTYPE_OF_NUMBER)
_INTEGERS = (int, torch.SymInt, numpy.integer)


def _members(op: str, name: str, given: Any) -> Any:
    if isinstance(given, torch.fx.Proxy):
        return given
    if isinstance(given, Tensor) or not isinstance(given, Iterable):
        raise TypeError(f"{op}: {name} must be a list of tensors, not {type(given).__name__}")
    members = list(given)
    if all(issubclass(kind, Tensor) for kind in set(map(type, members))):
        return members
    for index, member in enumerate(members):
        if not isinstance(member, (Tensor, torch.fx.Proxy)):
            found = "None" if member is None else f"of type {type(member).__name__}, and not a tensor"
            raise TypeError(f"{op}: {name}[{index}] is {found}")
    return members


def _convert(op: str, parameter: Parameter, given: Any) -> Any:
    name = parameter.name
    if parameter.is_integer_list:
        if isinstance(given, Tensor) and given.dim() == 0:
            return (given if internals.is_jit_tracing() else given.item(),)
        return (given,) if isinstance(given, _INTEGERS) else given
    if given is None and not parameter.types[0].endswith("?"):
        raise TypeError(f"{op}: {name} is None")
    if parameter.is_list:
        return _members(op, name, given)
    if parameter.types == ("ScalarType",) and not isinstance(given, (torch.dtype, torch.fx.Proxy)):
        raise TypeError(f"{op}: {name} must be a torch.dtype, not {given!r}")
    if parameter.takes_number and type(given) is int and not -(2**63) <= given < 2**64:
        raise OverflowError(f"{op}: {name} must fit in 64 bits, but is {given}")
    return given.item() if parameter.takes_number and isinstance(given, numpy.generic) else given


def make(
    op: str,
    parameters: Sequence[Parameter],
    by_tensors: Mapping[frozenset[str], DispatchKernel],
    otherwise: DispatchKernel,
) -> DispatchKernel:
    """Return an entry that converts the arguments, and calls the overload that they select.

    `by_tensors` has each overload under the names of the number-or-tensor arguments that it takes as tensors.
    `otherwise` is PyTorch's own entry, which explains arguments that fit none.
    """
    by_name = {parameter.name: parameter for parameter in parameters}
    positional = [parameter.name for parameter in parameters if not parameter.keyword_only]
    either = {parameter.name for parameter in parameters if len(parameter.types) > 1}
    defaults = {name: by_name[name].default for name in either if by_name[name].default_text}

    def entry(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(positional) or not kwargs.keys() <= by_name.keys():
            return otherwise(*args, **kwargs)
        leading = {
            name: _convert(op, by_name[name], each) for name, each in zip(positional, args, strict=False)
        }
        named = defaults | {name: _convert(op, by_name[name], each) for name, each in kwargs.items()}
        given = leading | named
        tensors = frozenset(name for name in either & given.keys() if isinstance(given[name], Tensor))
        rest = [given[name] for name in either & given.keys() - tensors]
        known = all(each is None or isinstance(each, _NUMBERS) for each in rest)
        return (by_tensors.get(tensors, otherwise) if known else otherwise)(*leading.values(), **named)

    return internals.hide_from_dynamo(entry)
