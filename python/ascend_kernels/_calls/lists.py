"""The list form of an update: `foreach_NAME` is NAME on each pair of members, many to a launch."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ascend_kernels._calls import memory, schema
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._tiling.kernel import Role


def list_form(single: Operator, **rules: Any) -> Operator:
    """Derive the record from that of an op whose first two arguments are its destination and its source."""
    destination, source, *shared = single.parameters
    lists = (
        dataclasses.replace(destination, name=f"{destination.name}s", types=("Tensor(a!)[]",)),
        dataclasses.replace(source, name=f"{source.name}s", types=("Tensor[]",)),
    )
    return dataclasses.replace(
        single,
        name=f"foreach_{single.name}",
        signature=schema.text([*lists, *shared]),
        check=functools.partial(_check, single),
        cases=None,
        single=single,
        **rules,
    )


@contextlib.contextmanager
def _naming_member(single: Operator, index: int) -> Iterator[None]:
    """Turn `value` into `values[3]` in the single op's refusals."""
    try:
        yield
    except Refusal as refusal:
        cause = re.sub(rf"\b({'|'.join(single.names[:2])})\b", rf"\1s[{index}]", str(refusal))
        raise Refusal(refusal.kind, cause) from None


def _check(single: Operator, destinations: Sequence[View], sources: Sequence[View], *shared: Any) -> None:
    written, read = (f"{name}s" for name in single.names[:2])
    if len(destinations) != len(sources):
        raise Refusal(
            RuntimeError,
            f"{written} and {read} must have the same number of tensors, "
            f"but have {len(destinations)} and {len(sources)}",
        )
    if not destinations:
        raise Refusal(RuntimeError, f"{written} must have at least one tensor")
    for index, pair in enumerate(zip(destinations, sources, strict=True)):
        with _naming_member(single, index):
            single.check(*pair, *shared)


def prepare_members(
    single: Operator, chip: Chip, destinations: Sequence[View], sources: Sequence[View], *shared: Any
) -> list[Work]:
    # A model repeats a few layouts many times.
    known: dict[tuple[View, View], Work] = {}
    pairs = list(zip(destinations, sources, strict=True))
    for index, pair in enumerate(pairs):
        if pair not in known:
            with _naming_member(single, index):
                known[pair] = single.prepare(chip, *pair, *shared)
    return [known[pair] for pair in pairs]


def waves(
    works: Sequence[Work], views: Sequence[View], names: Sequence[str], clusters: Sequence[memory.Cluster]
) -> list[set[int]]:
    """Sort the members into sets that may each run at once, and that in turn give a plain loop's result.

    `views` and `names` are by slot: the destinations, the sources, and then what all members share.
    """
    count = len(works)
    conflicts: list[tuple[int, int]] = []
    overwritten: set[int] = set()
    read: set[int] = set()
    for written, other, destination, neighbour in _neighbours(views, clusters, count):
        if other == count + written:
            memory.require_apart(names[other], neighbour, names[written], destination)
        if not memory.meet(destination, neighbour):
            continue
        if other >= 2 * count:
            raise Refusal(RuntimeError, f"{names[other]} lies in {names[written]}; clone() it first")
        conflicts.append((max(written, other % count), min(written, other % count)))
        if other >= count:
            read.add(written)
        elif destination == neighbour:
            overwritten.add(written)

    # Of a tied pair, the first need not run if nothing sees what it writes.
    updates = any(work.job and Role.IN in work.job.kernel.roles[0] for work in works)
    needless = set() if updates else overwritten - read
    wave_of = [0] * count
    for later, earlier in sorted(conflicts):
        if later != earlier and needless.isdisjoint((later, earlier)):
            wave_of[later] = max(wave_of[later], wave_of[earlier] + 1)
    members: list[set[int]] = [set() for _ in range(max(wave_of) + 1)]
    for member in set(range(count)) - needless:
        members[wave_of[member]].add(member)
    return members


def _neighbours(
    views: Sequence[View], clusters: Sequence[memory.Cluster], written_slots: int
) -> Iterator[tuple[int, int, memory.Placed, memory.Placed]]:
    """Yield each pair of slots whose spans meet, a written one first, with their places."""
    for cluster in clusters:
        for index, (slot, offset) in enumerate(cluster):
            end = offset + memory.span(views[slot])
            for later in cluster[index + 1 :]:
                if later[1] >= end:
                    break
                (low, low_offset), (high, high_offset) = sorted([(slot, offset), later])
                if low < written_slots:
                    yield (
                        low,
                        high,
                        memory.Placed(views[low], low_offset),
                        memory.Placed(views[high], high_offset),
                    )
