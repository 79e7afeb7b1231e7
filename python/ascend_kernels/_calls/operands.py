"""Describing arguments without their data, and the checks that need no more than that."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.dtypes import CASTABLE, COMPLEX_PART, FLOATS
from ascend_kernels._tiling.job import View

Number: TypeAlias = bool | int | float | complex

DTYPE_OF_NUMBER: dict[type, str] = {
    **dict.fromkeys((bool, torch.SymBool), "bool"),
    **dict.fromkeys((int, torch.SymInt), "int64"),
    **dict.fromkeys((float, torch.SymFloat), "float64"),
    complex: "complex128",
}


class Scalar(NamedTuple):
    """A number that the kernel gets by value. A plan knows this much of it, so that it serves any other."""

    dtype: str
    is_one: bool
    in_tensor: bool = False  # it is in a 0-d CPU tensor beside NPU tensors, where reading it costs no wait


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_or_none(argument: View | Scalar | None) -> View | None:
    return argument if isinstance(argument, View) else None


def view_of(name: str, tensor: Tensor | None, device: torch.device | None = None) -> View:
    """`device` is where the tensor must be."""
    # The dispatcher lets None through wherever a schema says Tensor.
    if tensor is None:
        raise Refusal(TypeError, f"{name} is None")
    if tensor.layout != torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise Refusal(NotImplementedError, f"{name} is a {kind} tensor, and only strided ones are supported")
    if device is not None and tensor.device != device:
        raise Refusal(
            RuntimeError,
            f"Expected all tensors to be on the same device, but {name} is on {tensor.device}, not {device}",
        )
    dtype, width = dtype_name(tensor.dtype), tensor.dtype.itemsize
    if dtype.startswith("q"):
        raise Refusal(NotImplementedError, f"{name} is a quantized tensor ({dtype}), which is not supported")
    if tensor.is_neg() and (COMPLEX_PART.get(dtype, dtype) not in FLOATS or width == 1):
        raise Refusal(NotImplementedError, f"{name} is a negated view of {dtype}; call resolve_neg() first")
    return View(tuple(tensor.shape), tensor.stride(), dtype, width, tensor.is_conj(), tensor.is_neg())


def scalar_of(number: Any) -> Scalar:
    # Comparing a symbolic number would add a guard.
    return Scalar(DTYPE_OF_NUMBER[type(number)], isinstance(number, Number) and number == 1)


def is_host_scalar(tensor: Tensor, device: torch.device) -> bool:
    return device.type != "cpu" and tensor.device.type == "cpu" and tensor.dim() == 0


def require_dtype(name: str, dtype: str, supported: Collection[str]) -> None:
    if dtype not in supported:
        raise Refusal(
            NotImplementedError,
            f"{name} has dtype {dtype}, which is not supported; use one of {', '.join(supported)}",
        )


def require_castable(name: str, dtype: str, target_name: str, target: str) -> None:
    if dtype != target:
        require_dtype(name, dtype, CASTABLE)
        require_dtype(target_name, target, CASTABLE)


def require_0d(name: str, view: View) -> None:
    if view.shape:
        raise Refusal(
            RuntimeError, f"{name} must be a 0-dimensional tensor, but has shape {list(view.shape)}"
        )


def warning_for(source: str, target: str) -> str:
    """The warning that a conversion between these dtypes must give, if any."""
    loses = source in COMPLEX_PART and target not in COMPLEX_PART and target != "bool"
    return "casting complex values to real discards the imaginary part" if loses else ""


def is_symbolic(sizes: Sequence[int]) -> bool:
    """While tracing, a size may depend on data, and then cannot be compared."""
    return torch.SymInt in map(type, sizes)


def require_broadcast(name: str, shape: tuple[int, ...], target_name: str, target: tuple[int, ...]) -> None:
    if is_symbolic(shape + target):
        shape = torch.broadcast_shapes(shape, target)
    elif shape == target:
        return
    fits = len(shape) <= len(target) and all(
        size == wanted or size == 1 for size, wanted in zip(reversed(shape), reversed(target), strict=False)
    )
    if not fits:
        raise Refusal(
            RuntimeError,
            f"{name} of shape {list(shape)} does not broadcast to {target_name}'s shape {list(target)}",
        )
