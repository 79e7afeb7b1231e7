"""What torch_npu would launch to do the work of one of our calls, in the usual PyTorch spelling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ascend_kernels._built_ins import costs
from ascend_kernels._built_ins.costs import Cost
from ascend_kernels._calls.operands import Scalar, tensor_or_none
from ascend_kernels._calls.record import Operator
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View


def _assign(chip: Chip, ref: View, value: View | Scalar, *_: Any) -> list[Cost]:
    return [costs.copy_(chip, ref, value) if isinstance(value, View) else costs.fill_(chip, ref)]


def _is_scaled(alpha: View | Scalar) -> bool:
    return isinstance(alpha, View) or not alpha.is_one


def _assign_sub(chip: Chip, var: View, value: View | Scalar, alpha: View | Scalar, *_: Any) -> list[Cost]:
    return [costs.sub_(chip, var, tensor_or_none(value), _is_scaled(alpha))]


def _masked_fill(fill: Callable[..., Cost]) -> Callable[..., list[Cost]]:
    def twin(chip: Chip, x: View, mask: View, value: View | Scalar, invert: bool, *_: Any) -> list[Cost]:
        return [costs.logical_not(chip, mask)] * invert + [fill(chip, x, mask, tensor_or_none(value))]

    return twin


def _roll(
    chip: Chip, x: View, shifts: Sequence[int], dims: Sequence[int], fill: Any, result: View
) -> list[Cost]:
    steps = [costs.roll(chip, x, dims)]
    if fill is None:
        return steps
    if not dims or not x.shape:
        result, dims = result._replace(shape=(math.prod(x.shape),), strides=(1,)), [0]
    for shift, dim in zip(shifts, dims, strict=False):
        shape = list(result.shape)
        shape[dim] = min(abs(shift), shape[dim])
        steps.append(costs.fill_(chip, result._replace(shape=tuple(shape))))
    return steps


# Each takes the chip, the described arguments, and the result's view or None.
_TWINS: dict[str, Callable[..., list[Cost]]] = {
    "assign": _assign,
    "assign_sub": _assign_sub,
    "cast": lambda chip, x, *rest: [costs.copy_(chip, rest[-1], x)],
    "masked_fill": _masked_fill(costs.masked_fill),
    "masked_fill_": _masked_fill(costs.masked_fill_),
    "roll": _roll,
    "foreach_assign": lambda chip, refs, values, *_: [costs.foreach_copy_(chip, refs, values)],
    "foreach_assign_sub": lambda chip, targets, values, alpha, *_: [
        costs.foreach_sub_(chip, targets, values, _is_scaled(alpha))
    ],
}


def twin_cost(operator: Operator, chip: Chip, described: Sequence[Any], result: View | None) -> Cost | None:
    """Returns None for an operator whose twin is not in the table of built-ins."""
    if operator.name not in _TWINS:
        return None
    return costs.in_turn(_TWINS[operator.name](chip, *described, result))
