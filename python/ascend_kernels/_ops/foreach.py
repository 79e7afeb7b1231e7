"""foreach_assign(refs, values) and foreach_assign_sub(vars, values, *, alpha=1)."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy
import torch
from torch import Tensor

from ascend_kernels._ops import assign as assign_op
from ascend_kernels._ops import assign_sub as sub_op
from ascend_kernels._ops import memory, numbers
from ascend_kernels._ops.operands import Description, Number, describe
from ascend_kernels._runtime.backend import Backend, Prepared, prepare, select
from ascend_kernels._tiling import lists
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View

# A list's entry is large, and a training loop has few.
CACHED_LISTS = 64

_ASSIGN, _SUB = "foreach_assign", "foreach_assign_sub"
_WRITTEN = {_ASSIGN: "refs", _SUB: "vars"}

_Descriptions = tuple[Description, ...]
_Launches = list[tuple[Prepared, list[int]]]


def _names(op: str, index: int) -> assign_op.Names:
    return op, f"{_WRITTEN[op]}[{index}]", f"values[{index}]"


def _describe(op: str, targets: Sequence[Tensor], values: Sequence[Tensor]) -> _Descriptions:
    """The written tensors, and then their values."""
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
        target, source = check(_names(op, index), described[index], described[count + index])
        assert source is not None
        pairs.append((target, source))
    return pairs


def _pack(jobs: Sequence[Job | None], members: Sequence[int], chip: Chip) -> _Launches:
    plans = lists.launches([jobs[member] for member in members], chip)
    return [(prepare(plan), [members[index] for index in chosen]) for plan, chosen in plans]


class _ListCall:
    """Members on one device. `numbering` gives their places in the caller's lists."""

    def __init__(
        self, op: str, chip: Chip, pairs: Sequence[tuple[View, View]], numbering: Sequence[int], scaled: bool
    ) -> None:
        self.op, self.chip = op, chip
        names = [_names(op, index) for index in numbering]
        self.jobs = [
            assign_op.job_for(own, chip, *pair) if op == _ASSIGN else sub_op.job_for(own, chip, *pair, scaled)
            for own, pair in zip(names, pairs, strict=True)
        ]
        self.alpha_dtypes = [sub_op.alpha_dtype(*pair) if op == _SUB else "float32" for pair in pairs]
        self.launches = _pack(self.jobs, range(len(pairs)), chip)
        self.names = [own[side] for side in (1, 2) for own in names]
        self.views = [pair[side] for side in (0, 1) for pair in pairs]
        self.spans = [
            memory.span(view) if job else 0 for view, job in zip(self.views, self.jobs * 2, strict=True)
        ]

    def schedule(self, tensors: Sequence[Tensor]) -> _Launches:
        """Check the members' memory, and return launches that give the result of a plain loop."""
        op, count = self.op, len(self.jobs)
        addresses = [
            memory.address(op, name, tensor, view.width, span) if span else 0
            for name, tensor, view, span in zip(self.names, tensors, self.views, self.spans, strict=True)
        ]
        starts = numpy.array(addresses, numpy.uint64)
        ends = starts + numpy.array(self.spans, numpy.uint64)
        order = starts.argsort()
        if (starts[order[1:]] >= ends[order[:-1]]).all():
            return self.launches

        for index in numpy.flatnonzero((starts[:count] < ends[count:]) & (starts[count:] < ends[:count])):
            value, target = ((self.names[i], self.views[i], addresses[i]) for i in (count + index, index))
            memory.require_apart(op, *value, *target)
        waves = list(_waves(starts.reshape(2, count), ends.reshape(2, count)))
        if len(waves) == 1:
            return self.launches
        return [launch for wave in waves for launch in _pack(self.jobs, wave, self.chip)]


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


@functools.lru_cache(CACHED_LISTS)
def _by_device(
    op: str, described: _Descriptions
) -> list[tuple[list[int], Callable[[Chip, bool], _ListCall]]]:
    """For each device: its members, and their call as a function of the chip and of whether alpha scales."""
    pairs = _check(op, described)
    groups: dict[torch.device, list[int]] = {}
    for index in range(len(pairs)):
        groups.setdefault(described[index][3], []).append(index)

    def planner(members: list[int]) -> Callable[[Chip, bool], _ListCall]:
        own = [pairs[index] for index in members]
        return functools.lru_cache(4)(lambda chip, scaled: _ListCall(op, chip, own, members, scaled))

    return [(members, planner(members)) for members in groups.values()]


def _run(op: str, targets: Sequence[Tensor], values: Sequence[Tensor], alpha: Number) -> None:
    # Every member is checked before the first launch.
    ready: list[tuple[Backend, Prepared, list[Tensor], bytes]] = []
    for members, call_for in _by_device(op, _describe(op, targets, values)):
        tensors = [side[index] for side in (targets, values) for index in members]
        backend = select(op, tensors)
        call = call_for(backend.chip, alpha != 1)
        alphas = {dtype: sub_op.encode_alpha(op, alpha, dtype) for dtype in set(call.alpha_dtypes)}
        for prepared, chosen in call.schedule(tensors):
            # cast takes its source first.
            sides = (len(members), 0) if prepared.plan.destination else (0, len(members))
            operands = [tensors[index + side] for index in chosen for side in sides]
            ready.append(
                (backend, prepared, operands, numbers.NO_CONSTANT + alphas[call.alpha_dtypes[chosen[0]]])
            )
    for backend, prepared, operands, scalars in ready:
        backend.launch(prepared, operands, scalars)


def assign(refs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    _run(_ASSIGN, refs, values, 1)


def assign_sub(vars: Sequence[Tensor], values: Sequence[Tensor], *, alpha: Number = 1) -> None:
    _run(_SUB, vars, values, alpha)


def fake_assign(refs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    _check(_ASSIGN, _describe(_ASSIGN, refs, values))


def fake_assign_sub(vars: Sequence[Tensor], values: Sequence[Tensor], *, alpha: Number = 1) -> None:
    _check(_SUB, _describe(_SUB, vars, values))
