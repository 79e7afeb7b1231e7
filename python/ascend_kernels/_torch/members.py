"""The operands of an op that writes, member by member. A call without lists counts as one member."""

import functools
from collections.abc import Sequence
from typing import Any

from ascend_kernels._calls.record import Operator

Columns = Sequence[Sequence[Any]]  # for each operand, its value in each member


@functools.cache
def positions(operator: Operator) -> tuple[int, ...]:
    """Return the operands' positions, those that are written first. The other arguments are numbers."""
    parameters = operator.parameters
    found = [position for position, each in enumerate(parameters) if each.is_list] or [
        position for position, each in enumerate(parameters) if each.is_written or each.types[0] == "Tensor"
    ]
    return tuple(sorted(found, key=lambda place: not parameters[place].is_written))


def _takes_lists(operator: Operator) -> bool:
    return operator.parameters[positions(operator)[0]].is_list


def columns(operator: Operator, args: Sequence[Any]) -> Columns:
    return [
        args[position] if _takes_lists(operator) else [args[position]] for position in positions(operator)
    ]


def replaced(operator: Operator, args: Sequence[Any], new: Columns) -> list[Any]:
    """Return `args` with other operands."""
    args = list(args)
    for position, column in zip(positions(operator), new, strict=True):
        args[position] = column if _takes_lists(operator) else column[0]
    return args
