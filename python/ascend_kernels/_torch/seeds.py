"""Moving `rounding_seed` on, where one call of an op becomes several."""

from collections.abc import Sequence
from typing import Any

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload

# Member m of a list rounds as a single call does whose seed is m of these further on. See common/rounding.h.
MEMBER_STEP = 0x9E3779B97F4A7C15
# Any other large odd number keeps a DTensor's shards apart from those members.
SHARD_STEP = 0xD1B54A32D192ED03

_NAME = "rounding_seed"


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _place(op: Overload) -> int | None:
    names = [argument.name for argument in internals.schema(op).arguments]
    return names.index(_NAME) if _NAME in names else None


def has_seed(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    place = _place(op)
    return place is not None and (args[place] if place < len(args) else kwargs.get(_NAME)) is not None


def _sum(seed: Any, step: int) -> Any:
    # A tensor wraps by itself, and a symbolic integer is taken modulo 2^64 when the op runs.
    return _signed(seed + step) if type(seed) is int else seed + step


def advanced(
    op: Overload, args: Sequence[Any], kwargs: dict[str, Any], by: int
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Return all of a call's arguments, with the seed moved on modulo 2^64 if there is one."""
    place = _place(op)
    if by == 0 or place is None or not has_seed(op, args, kwargs):
        return args, kwargs
    if place < len(args):
        return (*args[:place], _sum(args[place], _signed(by)), *args[place + 1 :]), kwargs
    return args, kwargs | {_NAME: _sum(kwargs[_NAME], _signed(by))}
