"""For each op that writes, a private form that returns new tensors instead. Compilers see only this one.

    assign_sub(x[1], y)    is traced as    x = _functional_ascend_kernels.assign_sub([x], views, y)[0]

It copies each base (`x`), takes the destinations (`x[1]`) from the copies, and makes the same call on them.
As it changes nothing, it stays right when a compiler drops a clone or reuses a buffer.

`views` has every destination, in the order of the arguments. Exported programs hold these ops, so its meaning
must not change.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ascend_kernels._calls import schema
from ascend_kernels._torch import forms
from ascend_kernels._torch.forms import Arguments, Form

_Value = TypeVar("_Value")


class Window(NamedTuple):
    """The arguments of `as_strided`, on a contiguous base, counted from the base's first element."""

    shape: Sequence[int]
    strides: Sequence[int]
    offset: int


class Destination(NamedTuple):
    """Where one destination lies."""

    base: int  # an index into the bases
    window: Window | None  # None for the whole base


_WHOLE = -1


def pack(views: Sequence[Destination]) -> list[int]:
    """Flatten views for a schema: each is `base, _WHOLE` or `base, rank, *shape, *strides, offset`."""
    packed = []
    for base, window in views:
        if window is None:
            packed += [base, _WHOLE]
        else:
            packed += [base, len(window.shape), *window.shape, *window.strides, window.offset]
    return packed


def unpack(packed: Sequence[int]) -> Iterator[Destination]:
    numbers = iter(packed)
    for base in numbers:
        rank = next(numbers)
        if rank == _WHOLE:
            yield Destination(base, None)
        else:
            shape, strides = ([next(numbers) for _ in range(rank)] for _ in range(2))
            yield Destination(base, Window(shape, strides, next(numbers)))


def windowed_bases(packed: Sequence[int]) -> set[int]:
    """Return the indices of the bases that must be contiguous."""
    return {base for base, window in unpack(packed) if window}


def written_into(
    form: Form, arguments: Arguments, bases: Sequence[_Value], as_strided: Callable[..., _Value]
) -> Arguments:
    """From the arguments of its functional form, return those of `form`, with the destinations in `bases`."""
    views = unpack(arguments["views"])
    found = [as_strided(bases[base], *window) if window else bases[base] for base, window in views]
    count = len(found) // len(form.written)  # of members, which is the same in each list
    destinations = {
        name: found[position * count : (position + 1) * count] if name in form.lists else found[position]
        for position, name in enumerate(form.written)
    }
    return {
        each.name: (destinations if each.is_written else arguments)[each.name] for each in form.parameters
    }


def _copy(base: Tensor) -> Tensor:
    """Keep its gaps too. Otherwise a later `contiguous()` would be traced as an alias, and not a copy."""
    if any(type(stride) is int and stride == 0 for stride in base.stride()):
        return base.clone()
    return base.new_empty_strided(base.shape, base.stride()).copy_(base)


def define(form: Form) -> Form:
    """Define and return the functional form of an op that writes."""

    def write_copies(arguments: Arguments) -> list[Tensor]:
        windowed = windowed_bases(arguments["views"])
        copies = [
            base.clone(memory_format=torch.contiguous_format) if index in windowed else _copy(base)
            for index, base in enumerate(arguments["bases"])
        ]
        form.call(written_into(form, arguments, copies, torch.as_strided))
        return copies

    read = [each for each in form.parameters if not each.is_written]
    parameters = [*schema.parse("Tensor[] bases, int[] views"), *read]
    return forms.define_private(
        f"_functional_{form.namespace}", form.name, parameters, "Tensor[]", write_copies
    )


# A functional write that writes nothing. Like the others, it stays in place only where that is safe.
UNCHANGED = forms.define_private(
    "_functional_ascend_kernels",
    "unchanged",
    schema.parse("Tensor[] bases"),
    "Tensor[]",
    lambda arguments: [_copy(base) for base in arguments["bases"]],
)
