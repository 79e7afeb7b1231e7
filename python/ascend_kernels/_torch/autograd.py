"""The parts of autograd that the operators share.

Each differentiable op is linear in its differentiable inputs, so its derivatives are these same ops, and
higher orders follow. As with the twins, an absent gradient stays absent: zeros in its place would let an
optimiser decay a weight that took no part.

A rule takes the op's name, `below` (the rest of the call) and the op's arguments.
"""

from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._torch import members


def differentiable(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def not_differentiable(name: str, below: DispatchKernel, *args: Any, **kwargs: Any) -> Any:
    """The results take no part in autograd, as `argmax`'s do not."""
    return below(*args, **kwargs)


def _called(operator: Operator, position: int, index: int) -> str:
    """Return a tensor's name in an error. An op with several destinations needs their own names."""
    parameter, operands = operator.parameters[position], members.positions(operator)
    if len(operator.written) > 1 or position not in operands:
        return f"{parameter.name}[{index}]" if parameter.is_list else parameter.name
    role = "the destination" if parameter.is_written else "the value"
    return f"{role} at index {index}" if parameter.is_list else role


def update(name: str, below: DispatchKernel, *args: Any, **kwargs: Any) -> None:
    """Refuse a parameter update that autograd would have to see."""
    for position, argument in enumerate(args):
        for index, tensor in enumerate(argument if isinstance(argument, list) else [argument]):
            if not isinstance(tensor, Tensor):
                continue
            if tensor.requires_grad and torch.is_grad_enabled():
                fault, cure = "requires grad", "Call it under torch.no_grad()"
            elif internals.has_tangent(tensor):
                fault, cure = "has a forward-mode tangent", "Detach it first"
            else:
                continue
            raise RuntimeError(
                f"{name}: {_called(OPERATORS[name], position, index)} {fault}, "
                f"but a parameter update is not differentiable. {cure}."
            )
    below(*args, **kwargs)
