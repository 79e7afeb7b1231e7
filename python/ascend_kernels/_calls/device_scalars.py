"""Numbers that may be 0-d tensors on the device: an update's factor, and the seed of stochastic rounding.

The kernel reads such a tensor itself, so the host never waits for it, and a captured graph follows it.
"""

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


def check_seed(seed: View | Scalar | None, result: str, dtype: str) -> None:
    if seed is None:
        return
    if isinstance(seed, View):
        operands.require_0d("rounding_seed", seed)
    if seed.dtype != "int64":
        raise Refusal(TypeError, f"rounding_seed must be an integer or an int64 tensor, but is {seed.dtype}")
    if dtype != "bfloat16":
        raise Refusal(RuntimeError, f"rounding_seed rounds to bfloat16 alone, but {result} has dtype {dtype}")


def encode(constant: bytes = encoding.NO_CONSTANT, factor: bytes = encoding.NO_ALPHA, seed: int = 0) -> bytes:
    return constant + factor + (seed % 2**64).to_bytes(8, "little")


def kernel_can_read(factor: View | Scalar, destination: View) -> bool:
    """Whether it gets the factor as it is: by value, or as a float32 in GM."""
    if isinstance(factor, Scalar):
        return True
    return factor.dtype == "float32" and not factor.negate and destination.dtype in FLOATS


def inspect_update(destination: Any, value: Any, factor: Any, seed: Any) -> tuple[Any, ...]:
    """Put a tensor factor in a form that the kernel can read, and that the call does not overwrite."""
    if not isinstance(factor, Tensor):
        return destination, value, factor, seed
    written = [destination] if isinstance(destination, Tensor) else destination
    are_floats = all(each.is_floating_point() for each in written)
    is_apart = not any(each.untyped_storage() is factor.untyped_storage() for each in written)
    if not (are_floats and is_apart and factor.dtype == torch.float32 and not factor.is_neg()):
        if factor.is_cpu:
            factor = call.read_number("the factor", factor)
        elif are_floats and not factor.is_complex() and factor.dtype != torch.bool:
            factor = call.run(OPERATORS["cast"], factor, torch.float32)
        else:
            factor = factor.item()  # An integer's range must be checked, so this waits for the device.
    return destination, value, factor, seed
