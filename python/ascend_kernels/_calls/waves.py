"""Orders the members of a list that share memory, so that the result is that of a plain loop over them.

A wave is a set of members that may run at once. It all takes time in proportion to the list's length.
"""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ascend_kernels._calls import memory
from ascend_kernels._calls.memory import Placed

# Up to this many pairs of tensors whose spans meet are compared one by one.
_FEW_PAIRS = 256
_PAIRS_FOR_EACH_TENSOR = 4
_MAX_FOLDS = 4


class Use(NamedTuple):
    member: int
    writes: bool


class _Box(NamedTuple):
    """The bytes that a tensor may touch."""

    start: int
    dims: tuple[tuple[int, int], ...]  # strides in bytes, and sizes
    width: int
    tensor: Placed

    @property
    def end(self) -> int:
        return self.start + sum(stride * (size - 1) for stride, size in self.dims) + self.width


def sort_into_waves(
    count: int, clusters: Sequence[Mapping[Placed, Sequence[Use]]], only_overwrites: bool
) -> list[list[int]]:
    """`clusters` give the uses of each distinct tensor. `only_overwrites`: the op reads no destination."""
    shared: list[list[Use]] = []  # for each piece of memory, its uses
    needless: set[int] = set()
    for uses in clusters:
        groups = [[tensor] for tensor in uses]
        groups += _groups_that_meet([_box(tensor) for tensor in uses], _MAX_FOLDS)
        read: set[Placed] = set()
        for group in groups:
            shared.append([use for tensor in group for use in uses[tensor]])
            if not all(use.writes for use in shared[-1]):
                read.update(group)
        # Of tied members, only the last need run if nothing sees what the others write.
        for tensor in uses.keys() - read if only_overwrites else ():
            needless.update(use.member for use in sorted(uses[tensor])[:-1])

    touched: list[list[tuple[int, bool]]] = [[] for _ in range(count)]
    for piece, piece_uses in enumerate(shared):
        for member, writes in piece_uses:
            touched[member].append((piece, writes))
    last_use, last_write = [-1] * len(shared), [-1] * len(shared)
    waves: dict[int, list[int]] = {}
    for member, pieces in enumerate(touched):
        if member in needless:
            continue
        wave = 1 + max([(last_use if writes else last_write)[piece] for piece, writes in pieces], default=-1)
        for piece, writes in pieces:
            last_use[piece] = max(last_use[piece], wave)
            if writes:
                last_write[piece] = wave
        waves.setdefault(wave, []).append(member)
    return list(waves.values())


def _box(tensor: Placed) -> _Box:
    width = tensor.view.width
    dims = tuple((stride * width, size) for size, stride in memory.moving_dims(tensor.view))
    return _Box(tensor.offset, dims, width, tensor)


def _groups_that_meet(boxes: Sequence[_Box], folds: int) -> Iterator[list[Placed]]:
    """Any two tensors with a byte in common are together in some group. A large group may hold others too,
    which only costs launches."""
    for run in _runs(boxes):
        most = max(_FEW_PAIRS, _PAIRS_FOR_EACH_TENSOR * len(run))
        pairs = list(itertools.islice(_pairs_whose_spans_meet(run), most + 1))
        if len(pairs) <= most:
            yield from (pair for pair in pairs if memory.meet(*pair))
        elif folds and any(box.dims for box in run):
            yield from _groups_that_meet(_folded(run), folds - 1)
        else:
            yield [box.tensor for box in run]


def _runs(boxes: Sequence[_Box]) -> list[list[_Box]]:
    """Split the boxes wherever a gap lies between their spans."""
    runs: list[list[_Box]] = []
    end = 0
    for box in sorted(boxes, key=lambda box: box.start):
        if box.start >= end:
            runs.append([])
        runs[-1].append(box)
        end = max(end, box.end)
    return runs


def _pairs_whose_spans_meet(run: Sequence[_Box]) -> Iterator[list[Placed]]:
    for index, box in enumerate(run):
        end = box.end
        for later in range(index + 1, len(run)):
            if run[later].start >= end:
                break
            yield [box.tensor, run[later].tensor]


def _folded(run: Sequence[_Box]) -> list[_Box]:
    """Take addresses modulo the usual outermost stride. The columns of a matrix, whose spans all meet, then
    lie side by side."""
    ((period, _),) = collections.Counter(max(box.dims)[0] for box in run if box.dims).most_common(1)
    folded = []
    for box in run:
        dims = tuple(dim for dim in box.dims if dim[0] % period)
        box = box._replace(start=(box.start - run[0].start) % period, dims=dims)
        folded.append(box if box.end <= period else box._replace(start=0, dims=(), width=period))
    return folded
