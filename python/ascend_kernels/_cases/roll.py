"""Cases for roll."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ascend_kernels._cases.case import LARGE, ONE_PER_WIDTH, Case, ops, scrambled, sources, values
from ascend_kernels._compat import internals

# Shape, shifts and dims: at least one for each class of roll.
_ROLLS = (
    ((100003,), (12578,), (0,)),
    ((1247, 9), (3, 1), (0, 1)),
    ((200, 3, 4), (1, 2), (0, 1)),
    ((9, 9, 17, 41), (2, 3, 4), (0, 2, 3)),
    ((1700, 64), (3,), (0,)),
    ((700, 128), (3, 32), (0, 1)),
    ((2, 954, 71), (1, 2, 5), (0, 1, 2)),
    ((3, 70001), (-1, 4099), (0, 1)),
    ((2, 14, 14, 96), (-3, -3), (1, 2)),
)


def _roll_and_fill(x: Tensor, shifts: tuple[int, ...], dims: tuple[int, ...], fill: int) -> Tensor:
    result = x.roll(shifts, dims)
    for shift, dim in zip(shifts, dims, strict=True):
        result.narrow(dim, min(shift, 0), abs(shift)).fill_(fill)
    return result


def _cases(name: str, x: Tensor, shifts: tuple[int, ...], dims: tuple[int, ...]) -> Iterator[Case]:
    name = f"{x.dtype} {list(x.shape)}, {name}, shifts {shifts}, dims {dims}"
    ours = partial(ops.roll, shifts=shifts, dims=dims)
    yield Case(name, (x,), ours, lambda x: x.roll(shifts, dims))
    yield Case(f"{name}, fill", (x,), partial(ours, fill=7), lambda x: _roll_and_fill(x, shifts, dims, 7))


def cases() -> Iterator[Case]:
    for dtype in ONE_PER_WIDTH:
        for shape, shifts, dims in _ROLLS:
            yield from _cases("dense", values(dtype, shape), shifts, dims)
        for name, x in sources(dtype):
            yield from _cases(name, x, (5, -9), (0, 1))
    yield from _cases("many dims", scrambled(torch.float32), (1, 1), (0, 5))
    yield Case(
        "negated",
        (values(torch.float32),),
        lambda x: ops.roll(internals.neg_view(x), 5),
        lambda x: -x.roll(5),
    )
    yield from _cases("large", values(torch.float32, LARGE), (5, -9), (0, 1))
