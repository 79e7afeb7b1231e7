"""assign_sub(var, value, *, alpha=1)."""

import functools

import torch
from torch import Tensor

from ascend_kernels import _C
from ascend_kernels._ops import memory, numbers
from ascend_kernels._ops.assign import Names
from ascend_kernels._ops.call import Call, cached
from ascend_kernels._ops.operands import (
    Description,
    Number,
    describe,
    describe_value,
    dtype_name,
    host_number,
    is_host_scalar,
    require_broadcast,
    require_dtype,
    view_of,
)
from ascend_kernels._runtime.backend import select, thread_state
from ascend_kernels._tiling import assign_sub as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import CASTABLE, FLOATS, INTEGERS, WIDTH
from ascend_kernels._tiling.job import Job, View

_NAMES = "assign_sub", "var", "value"
_DTYPE_OF_NUMBER = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def _require_subtractable(op: str, name: str, dtype: str, var: str) -> None:
    if dtype == "bool":
        raise RuntimeError(f"{op}: subtraction with a bool is not supported, and {name} is one")
    if dtype not in INTEGERS and not (dtype in FLOATS and var in FLOATS):
        raise RuntimeError(f"{op}: {name} is {dtype}, so the result can't be cast to var's type {var}")


def check(names: Names, var: Description, value: Description | None) -> tuple[View, View | None]:
    op, var_name, value_name = names
    target = view_of(op, var_name, var)
    require_dtype(op, var_name, target.dtype, tiling.KEY_OF_DTYPE)
    if value is None:
        return target, None
    source = view_of(op, value_name, value, var[3])
    require_dtype(op, value_name, source.dtype, CASTABLE)
    _require_subtractable(op, value_name, source.dtype, target.dtype)
    require_broadcast(op, value_name, source.shape, var_name, target.shape)
    return target, source


def job_for(names: Names, chip: Chip, target: View, source: View | None, scaled: bool) -> Job | None:
    memory.require_distinct_elements(names[0], names[1], target)
    return None if 0 in target.shape else tiling.job(target, source, scaled, chip)


def alpha_dtype(target: View, source: View | None) -> str:
    """The type that alpha must fit: fp32 for floats, and the wider of two integer types."""
    if target.dtype in FLOATS:
        return "float32"
    if source is None or not source.shape or source.dtype == target.dtype:
        return target.dtype
    width = max(target.width, source.width)
    return "int16" if width == 1 else f"int{8 * width}"


@functools.lru_cache(256, typed=True)
def alpha_bytes(op: str, alpha: Number, dtype: str, _sign: str = "") -> bytes:
    _require_subtractable(op, "alpha", _DTYPE_OF_NUMBER[type(alpha)], dtype)
    # PyTorch adds -alpha * value, so that is what must fit.
    numbers.require_in_range(op, "alpha", alpha, dtype, negated=WIDTH[dtype] < 8)
    return numbers.alpha(alpha, dtype)


def encode_alpha(op: str, alpha: Number, dtype: str) -> bytes:
    # A cache cannot tell -0.0 from 0.0.
    return alpha_bytes(op, alpha, dtype) if alpha else alpha_bytes(op, alpha, dtype, repr(alpha))


@cached
def _prepare(chip: Chip, var: Description, value: Description | None, scaled: bool) -> tuple[Call, str]:
    target, source = check(_NAMES, var, value)
    job = job_for(_NAMES, chip, target, source, scaled)
    call = Call("assign_sub", chip, job, [(0, "var", target), (1, "value", source)], in_place=True)
    return call, alpha_dtype(target, source)


@functools.cache
def _require_number_type(number: str, var: torch.dtype) -> None:
    _require_subtractable("assign_sub", "value", number, dtype_name(var))


def run(var: Tensor, value: Tensor | Number, *, alpha: Number = 1) -> None:
    key = _C.repeat("assign_sub", thread_state.simulation or torch.get_num_threads(), var, value, alpha)
    if key is None:
        return
    target = describe("assign_sub", "var", var)
    if not isinstance(value, Number):
        source = describe("assign_sub", "value", value)
        if not is_host_scalar(source, target):
            backend = select("assign_sub", (var, value))
            call, dtype = _prepare(backend.chip, target, source, alpha != 1)
            scalars = numbers.NO_CONSTANT + encode_alpha("assign_sub", alpha, dtype)
            return call.run(backend, (var, value), scalars, key)
        value = host_number("assign_sub", value)
    backend = select("assign_sub", (var,))
    call, dtype = _prepare(backend.chip, target, None, alpha != 1)
    _require_number_type(_DTYPE_OF_NUMBER[type(value)], target[2])
    constant = numbers.constant("assign_sub", "value", value, target[2], checked=False)
    return call.run(backend, (var, None), constant + encode_alpha("assign_sub", alpha, dtype), key)


def fake(var: Tensor, value: Tensor | Number, *, alpha: Number = 1) -> None:
    target = describe("assign_sub", "var", var)
    check(_NAMES, target, describe_value("assign_sub", value, target))
