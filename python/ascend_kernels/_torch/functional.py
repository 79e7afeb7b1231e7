"""For each op that writes, a private form that returns new tensors instead. Compilers see only this one.

    assign_sub(x[1], y)    is traced as    x = _functional_ascend_kernels.assign_sub([x], views, y)[0]

It copies each base (`x`), takes the destinations (`x[1]`) from the copies, and makes the same call on them.
As it changes nothing, it stays right when a compiler drops a clone or reuses a buffer.

Exported programs hold these ops, so the meaning of `views` must not change.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._torch import private_ops

_Value = TypeVar("_Value")


class Window(NamedTuple):
    """The arguments of `as_strided`, on a contiguous base, counted from the base's first element."""

    shape: Sequence[int]
    strides: Sequence[int]
    offset: int


class View(NamedTuple):
    """Where one destination lies."""

    base: int  # an index into the bases
    window: Window | None  # None for the whole base


_WHOLE = -1


def pack(views: Sequence[View]) -> list[int]:
    """Flatten views for a schema: each is `base, _WHOLE` or `base, rank, *shape, *strides, offset`."""
    packed = []
    for base, window in views:
        if window is None:
            packed += [base, _WHOLE]
        else:
            packed += [base, len(window.shape), *window.shape, *window.strides, window.offset]
    return packed


def unpack(packed: Sequence[int]) -> Iterator[View]:
    numbers = iter(packed)
    for base in numbers:
        rank = next(numbers)
        if rank == _WHOLE:
            yield View(base, None)
        else:
            shape, strides = ([next(numbers) for _ in range(rank)] for _ in range(2))
            yield View(base, Window(shape, strides, next(numbers)))


def windowed_bases(packed: Sequence[int]) -> set[int]:
    """Return the indices of the bases that must be contiguous."""
    return {base for base, window in unpack(packed) if window}


def destination(
    op: Overload, bases: Sequence[_Value], packed: Sequence[int], as_strided: Callable[..., _Value]
) -> _Value | list[_Value]:
    """Return the first argument of `op`."""
    members = [as_strided(bases[base], *window) if window else bases[base] for base, window in unpack(packed)]
    return members if takes_lists(op) else members[0]


def takes_lists(op: Overload) -> bool:
    return isinstance(internals.schema(op).arguments[0].type, torch.ListType)


def _copy(base: Tensor) -> Tensor:
    """Keep its gaps too. Otherwise a later `contiguous()` would be traced as an alias, and not a copy."""
    if any(type(stride) is int and stride == 0 for stride in base.stride()):
        return base.clone()
    return base.new_empty_strided(base.shape, base.stride()).copy_(base)


def define(op: Overload) -> Overload:
    """Define and return the functional form of an op that writes its first argument."""

    def write_copies(bases: list[Tensor], views: list[int], *args: Any, **kwargs: Any) -> list[Tensor]:
        windowed = windowed_bases(views)
        copies = [
            base.clone(memory_format=torch.contiguous_format) if index in windowed else _copy(base)
            for index, base in enumerate(bases)
        ]
        op(destination(op, copies, views, torch.as_strided), *args, **kwargs)
        return copies

    return private_ops.define(
        f"_functional_{op.namespace}",
        private_ops.name(op),
        ["Tensor[] bases", "int[] views", *private_ops.arguments(op)[1:]],
        returns="Tensor[]",
        kernel=write_copies,
        fake=write_copies,
    )


def _copies(bases: list[Tensor]) -> list[Tensor]:
    return [_copy(base) for base in bases]


# A functional write that writes nothing. Like the others, it stays in place only where that is safe.
UNCHANGED = private_ops.define(
    "_functional_ascend_kernels",
    "unchanged",
    ["Tensor[] bases"],
    returns="Tensor[]",
    kernel=_copies,
    fake=_copies,
)
