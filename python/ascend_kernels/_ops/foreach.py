"""foreach_assign(refs, values) and foreach_assign_sub(vars, values, *, alpha=1)."""

import functools
import warnings
from collections.abc import Iterator, Sequence

import numpy
from torch import Tensor

from ascend_kernels import _C
from ascend_kernels._ops import assign as assign_op
from ascend_kernels._ops import assign_sub as sub_op
from ascend_kernels._ops import memory, numbers
from ascend_kernels._ops.operands import Description, Number, describe, view_of, warning_for
from ascend_kernels._runtime.backend import Prepared, prepare, select
from ascend_kernels._tiling import lists
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View

# A list's entry is large, and a training loop has few.
CACHED_LISTS = 64

_ASSIGN, _SUB = "foreach_assign", "foreach_assign_sub"
_WRITTEN = {_ASSIGN: "refs", _SUB: "vars"}

# Throughout, tensors are numbered as one list: the written ones, and then their values.
_Descriptions = tuple[Description, ...]
_Launches = list[tuple[Prepared, list[int]]]


def _names(op: str, index: int) -> assign_op.Names:
    return op, f"{_WRITTEN[op]}[{index}]", f"values[{index}]"


def _describe(op: str, targets: Sequence[Tensor], values: Sequence[Tensor]) -> _Descriptions:
    if len(targets) != len(values):
        raise RuntimeError(
            f"{op}: {_WRITTEN[op]} and values must have the same number of tensors, "
            f"but have {len(targets)} and {len(values)}"
        )
    if not targets:
        raise RuntimeError(f"{op}: {_WRITTEN[op]} must have at least one tensor")
    return tuple([describe(op, "a list member", tensor) for tensor in (*targets, *values)])


def _check(op: str, described: _Descriptions) -> list[tuple[View, View]]:
    check = assign_op.check if op == _ASSIGN else sub_op.check
    count = len(described) // 2
    pairs = []
    for index in range(count):
        names = _names(op, index)
        view_of(op, names[1], described[index], described[0][3])
        target, source = check(names, described[index], described[count + index])
        assert source is not None
        pairs.append((target, source))
    return pairs


def _waves(starts: numpy.ndarray, ends: numpy.ndarray) -> Iterator[range]:
    """Cut the list wherever a member may touch what an earlier one writes, or write what it reads."""
    first = 0
    for index in range(1, starts.shape[1]):
        earlier = slice(first, index)
        writes_into = (starts[:, earlier] < ends[0, index]) & (starts[0, index] < ends[:, earlier])
        reads_from = (starts[0, earlier] < ends[1, index]) & (starts[1, index] < ends[0, earlier])
        if writes_into.any() or reads_from.any():
            yield range(first, index)
            first = index
    yield range(first, starts.shape[1])


class _ListCall:
    def __init__(self, op: str, chip: Chip, described: _Descriptions, scaled: bool) -> None:
        self.op, self.chip = op, chip
        pairs = _check(op, described)
        count = len(pairs)
        self.jobs = [
            assign_op.job_for(_names(op, index), chip, *pair)
            if op == _ASSIGN
            else sub_op.job_for(_names(op, index), chip, *pair, scaled)
            for index, pair in enumerate(pairs)
        ]
        self.warning = max(warning_for(op, source.dtype, target.dtype) for target, source in pairs)
        self.alpha_dtypes = [sub_op.alpha_dtype(*pair) if op == _SUB else "float32" for pair in pairs]
        self.views = [pair[side] for side in (0, 1) for pair in pairs]
        self.working = [index for index, job in enumerate(self.jobs) if job]
        self.spans = tuple(
            memory.Span.of(index, self.views[index], index < count)
            for member in self.working
            for index in (member, count + member)
        )
        self.launches = self._pack(self.working)

    def _pack(self, members: Sequence[int]) -> _Launches:
        """Each launch, with its operands' numbers."""
        count, launches = len(self.jobs), []
        for plan, chosen in lists.launches([self.jobs[member] for member in members], self.chip):
            launches.append(
                (prepare(plan), [members[index] + side for index in chosen for side in (0, count)])
            )
        return launches

    def schedule(self, tensors: Sequence[Tensor]) -> _Launches:
        """Check the members' memory, and return launches that give the result of a plain loop."""
        if _C.lie_clear(self.spans, tensors):
            return self.launches
        op, count, extents = self.op, len(self.jobs), []
        for member in self.working:
            written, source = (
                memory.place(op, name, self.views[index], tensors[index])
                for name, index in zip(_names(op, member)[1:], (member, count + member), strict=True)
            )
            memory.require_apart(op, source, written)
            extents.append(
                [(each.address, each.address + memory.span(each.view)) for each in (written, source)]
            )
        waves = list(_waves(*numpy.array(extents, numpy.uint64).T))
        if len(waves) == 1:
            return self.launches
        return [launch for wave in waves for launch in self._pack([self.working[index] for index in wave])]


_prepare = functools.lru_cache(CACHED_LISTS)(_ListCall)


def _run(op: str, targets: Sequence[Tensor], values: Sequence[Tensor], alpha: Number) -> None:
    described = _describe(op, targets, values)
    tensors = (*targets, *values)
    backend = select(op, tensors)
    call = _prepare(op, backend.chip, described, alpha != 1)
    if call.warning:
        warnings.warn(call.warning, stacklevel=2)
    alphas = {dtype: sub_op.encode_alpha(op, alpha, dtype) for dtype in set(call.alpha_dtypes)}
    for prepared, operands in call.schedule(tensors):
        scalars = numbers.NO_CONSTANT + alphas[call.alpha_dtypes[operands[0] % len(targets)]]
        backend.launch(prepared, [tensors[index] for index in operands], scalars)


def assign(refs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    _run(_ASSIGN, refs, values, 1)


def assign_sub(vars: Sequence[Tensor], values: Sequence[Tensor], *, alpha: Number = 1) -> None:
    _run(_SUB, vars, values, alpha)


def fake_assign(refs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    _check(_ASSIGN, _describe(_ASSIGN, refs, values))


def fake_assign_sub(vars: Sequence[Tensor], values: Sequence[Tensor], *, alpha: Number = 1) -> None:
    _check(_SUB, _describe(_SUB, vars, values))
