"""Ascend C kernels for assign, assign_sub, cast, masked_fill and roll, as PyTorch operators.

Importing the package registers them under `torch.ops.ascend_kernels`, for NPU and CPU tensors.
"""

from ascend_kernels._api import (
    assign,
    assign_sub,
    cast,
    foreach_assign,
    foreach_assign_sub,
    masked_fill,
    masked_fill_,
    roll,
)
from ascend_kernels._runtime.simulate import KernelFault, simulate
from ascend_kernels._torch import library as _library
from ascend_kernels._torch.drop_in import disable, enable

__all__ = [
    "KernelFault",
    "assign",
    "assign_sub",
    "cast",
    "disable",
    "enable",
    "foreach_assign",
    "foreach_assign_sub",
    "masked_fill",
    "masked_fill_",
    "roll",
    "simulate",
]

_library.register()
