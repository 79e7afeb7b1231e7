"""The cost of a call itself: each op on 64 elements, with its plan cached and on a shape never seen."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from timing import Call

_OURS: Any = torch.ops.ascend_kernels
_ATEN: Any = torch.ops.aten

Op = Callable[[Tensor, Tensor, Tensor], object]

OPS: dict[str, tuple[Op, Op]] = {
    "assign": (lambda x, y, mask: _OURS.assign(x, y), lambda x, y, mask: _ATEN.copy_(x, y)),
    "assign_sub": (lambda x, y, mask: _OURS.assign_sub(x, y), lambda x, y, mask: _ATEN.sub_(x, y)),
    "cast": (
        lambda x, y, mask: _OURS.cast(x, torch.bfloat16),
        lambda x, y, mask: _ATEN._to_copy(x, dtype=torch.bfloat16),
    ),
    "masked_fill": (
        lambda x, y, mask: _OURS.masked_fill(x, mask, 1.0),
        lambda x, y, mask: _ATEN.masked_fill(x, mask, 1.0),
    ),
    "roll": (lambda x, y, mask: _OURS.roll(x, [3], [0]), lambda x, y, mask: _ATEN.roll(x, [3], [0])),
}

# More than the plan cache holds, so that a shape has been forgotten by the time it returns.
_SHAPES = 4096


def calls(device: str) -> Iterator[tuple[str, dict[str, Call]]]:
    with torch.device(device):
        whole = torch.randn(64 + _SHAPES), torch.randn(64 + _SHAPES), torch.rand(64 + _SHAPES) < 0.5
    operands = [[tensor[:length] for tensor in whole] for length in range(64, 64 + _SHAPES)]
    x, y, mask = operands[0]
    for name, (ours, twin) in OPS.items():
        unseen = itertools.cycle(operands[1:])
        yield (
            name,
            {
                "ours": lambda op=ours: op(x, y, mask),
                "twin": lambda op=twin: op(x, y, mask),
                "new_shape": lambda op=ours, unseen=unseen: op(*next(unseen)),
            },
        )
