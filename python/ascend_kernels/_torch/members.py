"""The operands of an op that writes, member by member. A call without lists counts as one member."""

import functools
from collections.abc import Sequence
from typing import Any

from ascend_kernels._calls.record import Operator

Columns = Sequence[Sequence[Any]]  # for each operand, its value in each member


@functools.cache
def places(operator: Operator) -> tuple[int, ...]:
    """Return the operands' positions, those that are written first. The other arguments are numbers."""
    parameters = operator.parameters
    found = [place for place, each in enumerate(parameters) if each.is_list] or [
        place for place, each in enumerate(parameters) if each.is_written or each.types[0] == "Tensor"
    ]
    return tuple(sorted(found, key=lambda place: not parameters[place].is_written))


def _takes_lists(operator: Operator) -> bool:
    return operator.parameters[places(operator)[0]].is_list


def columns(operator: Operator, args: Sequence[Any]) -> Columns:
    return [args[place] if _takes_lists(operator) else [args[place]] for place in places(operator)]


def replaced(operator: Operator, args: Sequence[Any], new: Columns) -> list[Any]:
    """Return `args` with other operands."""
    args = list(args)
    for place, column in zip(places(operator), new, strict=True):
        args[place] = column if _takes_lists(operator) else column[0]
    return args
