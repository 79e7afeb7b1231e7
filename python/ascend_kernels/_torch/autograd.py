"""What the operators' derivatives share.

Each differentiable op is linear in its differentiable inputs, so its derivatives are these same ops, and
higher orders follow. As with the twins, an absent gradient stays absent: zeros in its place would let an
optimiser decay a weight that took no part.

A rule takes the op's name, `below` (the rest of the call) and the op's arguments.
"""

import itertools
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel


def differentiable(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def update(name: str, below: Kernel, *args: Any, **kwargs: Any) -> None:
    """Refuse a parameter update that autograd would have to see."""
    roles = itertools.chain(["the destination", "the value"], itertools.repeat("an argument"))
    for role, operand in zip(roles, args, strict=False):
        for index, tensor in enumerate(operand if isinstance(operand, list) else [operand]):
            if not isinstance(tensor, Tensor):
                continue
            which = f"{role} at index {index}" if isinstance(operand, list) else role
            if tensor.requires_grad and torch.is_grad_enabled():
                raise RuntimeError(
                    f"{name}: {which} requires grad, but a parameter update is not differentiable. "
                    "Call it under torch.no_grad()."
                )
            if internals.has_tangent(tensor):
                raise RuntimeError(
                    f"{name}: {which} has a forward-mode tangent, but a parameter update is not "
                    "differentiable. Detach it first."
                )
    below(*args, **kwargs)
