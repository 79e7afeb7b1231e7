"""What is cached for one combination of shapes, strides, dtypes and chip, and how it is run."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from ascend_kernels import _C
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


class Call:
    def __init__(
        self,
        op: str,
        chip: Chip,
        job: Job | None,
        given: Sequence[tuple[int, str, View | None]],
        in_place: bool = False,
        warning: str = "",
    ) -> None:
        """There is no job when the destination is empty.

        `given` are the caller's tensors, by their positions in the kernel's entry. With `in_place`, the
        first is written; otherwise the destination is new.
        """
        self.op, self.warning = op, warning
        self.prepared = None if job is None else prepare(planner.plan(job, chip))
        if job is None:
            return
        self.given = [(position, name, view) for position, name, view in given if view is not None]
        self.written = self.given[0][0] if in_place else None
        self.spans = tuple([memory.Span.of(at, view, at == self.written) for at, _, view in self.given])

    def _examine(self, tensors: Sequence[Any]) -> None:
        """Raise, unless spans meet where elements do not."""
        placed = [memory.place(self.op, name, view, tensors[position]) for position, name, view in self.given]
        for source in placed[1:] if self.written is not None else ():
            memory.require_apart(self.op, source, placed[0])

    def run(self, backend: Backend, tensors: Sequence[Any], scalars: bytes, key: bytes = b"") -> None:
        """With a `key` from `_C.repeat`, the next such call need not come here."""
        if self.warning:
            warnings.warn(self.warning, stacklevel=2)
        if self.prepared is None:
            return
        # Addresses are not in the cache's key, so every call checks them.
        if not _C.lie_clear(self.spans, tensors):
            self._examine(tensors)
        backend.launch(self.prepared, tensors, scalars)
        if key and not self.warning:
            _C.remember(key, self.prepared.packed, self.spans, scalars)
