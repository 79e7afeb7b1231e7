"""Describing tensors without their addresses, and the checks that need no more than that."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from ascend_kernels import _C
from ascend_kernels._ops import memory
from ascend_kernels._tiling.dtypes import CASTABLE, COMPLEX_PART, FLOATS
from ascend_kernels._tiling.job import View

Number: TypeAlias = bool | int | float | complex
# A plain tuple, because every call builds one for each operand to look its plan up.
Description: TypeAlias = tuple[torch.Size, tuple[int, ...], torch.dtype, torch.device, bool, bool]

_NUMBERS = int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool

# Refuses any tensor that is not strided.
describe = _C.describe


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def view_of(op: str, name: str, description: Description, device: torch.device | None = None) -> View:
    """`device` is where the tensor must be."""
    shape, strides, torch_dtype, own_device, conjugate, negate = description
    dtype = dtype_name(torch_dtype)
    if device is not None and own_device != device:
        raise RuntimeError(
            f"{op}: Expected all tensors to be on the same device, but {name} is on "
            f"{own_device}, not {device}"
        )
    if dtype.startswith("q"):
        raise NotImplementedError(f"{op}: {name} is a quantized tensor ({dtype}), which is not supported")
    if negate and (COMPLEX_PART.get(dtype, dtype) not in FLOATS or torch_dtype.itemsize == 1):
        raise NotImplementedError(f"{op}: {name} is a negated view of {dtype}; call resolve_neg() first")
    return View(tuple(shape), strides, dtype, torch_dtype.itemsize, conjugate, negate)


def is_host_scalar(value: Description, beside: Description) -> bool:
    """A 0-d CPU tensor may stand beside NPU tensors. It is read on the host, where that costs no wait."""
    return not value[0] and value[3].type == "cpu" != beside[3].type


def describe_value(op: str, value: Tensor | Number, beside: Description) -> Description | None:
    """None for what the kernel gets as a number."""
    if isinstance(value, _NUMBERS):
        return None
    description = describe(op, "value", value)
    return None if is_host_scalar(description, beside) else description


def host_number(op: str, value: Tensor) -> Number:
    memory.place(op, "value", view_of(op, "value", describe(op, "value", value)), value)
    return value.tolist()  # type: ignore[return-value]


def require_dtype(op: str, name: str, dtype: str, supported: Collection[str]) -> None:
    if dtype not in supported:
        raise NotImplementedError(
            f"{op}: {name} has dtype {dtype}, which is not supported; use one of {', '.join(supported)}"
        )


def require_castable(op: str, name: str, dtype: str, target_name: str, target: str) -> None:
    if dtype != target:
        require_dtype(op, name, dtype, CASTABLE)
        require_dtype(op, target_name, target, CASTABLE)


def warning_for(op: str, source: str, target: str) -> str:
    """What converting between these dtypes must warn of, if anything."""
    loses = source in COMPLEX_PART and target not in COMPLEX_PART and target != "bool"
    return f"{op}: casting complex values to real discards the imaginary part" if loses else ""


def require_broadcast(
    op: str, name: str, shape: Sequence[int], target_name: str, target: Sequence[int]
) -> None:
    if torch.SymInt in map(type, (*shape, *target)):  # a size that depends on data cannot be compared
        shape = torch.broadcast_shapes(shape, target)
    fits = len(shape) <= len(target) and all(
        size == wanted or size == 1 for size, wanted in zip(reversed(shape), reversed(target), strict=False)
    )
    if not fits:
        raise RuntimeError(
            f"{op}: {name} of shape {list(shape)} does not broadcast to {target_name}'s shape {list(target)}"
        )
