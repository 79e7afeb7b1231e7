"""Numbers that may be 0-d tensors on the device: an update's factor, and the seed of stochastic rounding.

The kernel reads such a tensor itself, so the host never waits for it, and a captured graph follows it.
"""

import struct
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import call, encoding, operands
from ascend_kernels._calls.operands import Scalar
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.dtypes import FLOATS
from ascend_kernels._tiling.job import View

# The end of a signature.
SEED = "Scalar?|Tensor rounding_seed=None"

_FLOAT32 = ("float32",)


def check_real(name: str, number: View | Scalar) -> None:
    if isinstance(number, View):
        operands.require_0d(name, number)
    if number.dtype.startswith("complex"):
        raise Refusal(TypeError, f"{name} must be a real number, but is complex")


def check_seed(seed: View | Scalar | None, result: str = "", dtype: str = "bfloat16") -> None:
    if seed is None:
        return
    if isinstance(seed, View):
        operands.require_0d("rounding_seed", seed)
    if seed.dtype != "int64":
        raise Refusal(TypeError, f"rounding_seed must be an integer or an int64 tensor, but is {seed.dtype}")
    if dtype != "bfloat16":
        raise Refusal(RuntimeError, f"rounding_seed rounds to bfloat16 alone, but {result} has dtype {dtype}")


def encode(seed: int, constant: bytes = b"", alpha: bytes = b"") -> bytes:
    """The usual scalars: `Scalars` in common/tiling.h."""
    return struct.pack("16s8s8s", constant, alpha, encoding.seed_bytes(seed))


def kernel_can_read(factor: View | Scalar, destination: View, dtypes: Container[str] = _FLOAT32) -> bool:
    """Whether it gets the factor as it is: by value, or in GM with one of `dtypes`."""
    if isinstance(factor, Scalar):
        return True
    return factor.dtype in dtypes and not factor.negate and destination.dtype in FLOATS


def readable(factor: Any, destination: Tensor | Sequence[Tensor], dtypes: Container[str] = _FLOAT32) -> Any:
    """Return a factor in a form that the kernel can read."""
    if not isinstance(factor, Tensor):
        return factor
    written = [destination] if isinstance(destination, Tensor) else destination
    are_floats = all(each.is_floating_point() for each in written)
    if are_floats and operands.dtype_name(factor.dtype) in dtypes and not factor.is_neg():
        return factor
    if factor.is_cpu:
        return call.read_number("the factor", factor)
    if are_floats and not factor.is_complex() and factor.dtype != torch.bool:
        return call.run(OPERATORS["cast"], factor, torch.float32)
    return factor.item()  # An integer's range must be checked, so this waits for the device.


def inspect_update(*arguments: Any, dtypes: Container[str] = _FLOAT32) -> tuple[Any, ...]:
    """For an update whose last two arguments are its factor and its seed."""
    *tensors, factor, seed = arguments
    return *tensors, readable(factor, tensors[0], dtypes), seed
