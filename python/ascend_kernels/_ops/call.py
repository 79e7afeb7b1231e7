"""What is cached for one combination of shapes, strides, dtypes and chip, and how it is run."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from torch import Tensor

from ascend_kernels._ops import memory
from ascend_kernels._runtime.backend import Backend, prepare
from ascend_kernels._tiling import planner
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View

# For each op. A plan takes about 6 KB.
CACHED_PLANS = 1024

_Function = TypeVar("_Function", bound=Callable[..., Any])


def cached(function: _Function) -> _Function:
    return cast(_Function, functools.lru_cache(CACHED_PLANS)(function))


class Operands:
    """The tensors that a caller passes, by the position that each has in the kernel's entry."""

    def __init__(self, op: str, named: Sequence[tuple[int, str, View | None]], in_place: bool) -> None:
        """With `in_place`, the first is written."""
        self.op = op
        self.in_place = in_place
        self.given = [
            (index, name, view, memory.span(view)) for index, name, view in named if view is not None
        ]

    def check(self, tensors: Sequence[Tensor | None]) -> None:
        """Addresses are not in the cache's key, so every call checks them."""
        op, start, end = self.op, 0, 0
        for index, name, view, span in self.given:
            address = memory.address(op, name, tensors[index], view.width, span)  # type: ignore[arg-type]
            if address < end and start < address + span:
                memory.require_apart(op, name, view, address, *self.given[0][1:3], start)
            elif self.in_place and not end:
                start, end = address, address + span


class Call:
    def __init__(self, operands: Operands, chip: Chip, job: Job | None) -> None:
        """There is no job when the destination is empty."""
        self.operands = operands
        self.prepared = None if job is None else prepare(planner.plan(job, chip))

    def run(self, backend: Backend, tensors: Sequence[Tensor | None], scalars: bytes) -> None:
        if self.prepared is not None:
            self.operands.check(tensors)
            backend.launch(self.prepared, tensors, scalars)
