"""The list form of an update: `foreach_NAME` is NAME on each member, many to a launch.

Each of the single op's leading tensors becomes a list. All members share its other arguments.
"""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ascend_kernels._calls import memory, schema, waves
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._tiling.kernel import Role


@functools.cache
def list_count(single: Operator) -> int:
    return len(list(itertools.takewhile(lambda each: each.types[0].startswith("Tensor"), single.parameters)))


def list_form(single: Operator, **own: Any) -> Operator:
    """`own` are the fields that see the whole lists."""
    own = {"cases": None, "inspect": None} | own
    count = list_count(single)
    lists = [
        dataclasses.replace(each, name=f"{each.name}s", types=(f"{each.types[0]}[]",))
        for each in single.parameters[:count]
    ]
    return dataclasses.replace(
        single,
        name=f"foreach_{single.name}",
        signature=schema.text([*lists, *single.parameters[count:]]),
        check=functools.partial(_check, single),
        single=single,
        **own,
    )


@contextlib.contextmanager
def _naming_member(single: Operator, index: int) -> Iterator[None]:
    """Turn `value` into `values[3]` in the single op's refusals."""
    try:
        yield
    except Refusal as refusal:
        names = "|".join(single.names[: list_count(single)])
        raise Refusal(refusal.kind, re.sub(rf"\b({names})\b", rf"\1s[{index}]", str(refusal))) from None


def _check(single: Operator, *described: Any) -> None:
    lists, shared = described[: list_count(single)], described[list_count(single) :]
    for name, members in zip(single.names, lists, strict=False):
        if len(members) != len(lists[0]):
            raise Refusal(
                RuntimeError,
                f"{single.names[0]}s and {name}s must have the same number of tensors, "
                f"but have {len(lists[0])} and {len(members)}",
            )
    if not lists[0]:
        raise Refusal(RuntimeError, f"{single.names[0]}s must have at least one tensor")
    for index, member in enumerate(zip(*lists, strict=True)):
        with _naming_member(single, index):
            single.check(*member, *shared)


def prepare_members(single: Operator, chip: Chip, described: Sequence[Any]) -> list[Work]:
    members = list(zip(*described[: list_count(single)], strict=True))
    # A model repeats a few layouts many times.
    known: dict[tuple[View, ...], Work] = {}
    for index, member in enumerate(members):
        if member not in known:
            with _naming_member(single, index):
                known[member] = single.prepare(chip, *member, *described[len(member) :])
    return [known[member] for member in members]


def slot_of(single: Operator, count: int, parameter: int, member: int = 0) -> int:
    """The slot of a member's argument, in a call with `count` members."""
    lists = list_count(single)
    return parameter * count + member if parameter < lists else lists * count + parameter - lists


def order_members(
    single: Operator, works: Sequence[Work], views: Sequence[Any], clusters: Sequence[memory.Cluster]
) -> tuple[list[list[int]], set[int]]:
    """Refuse overlap within a member. Return the waves, and the slots of 0-d tensors that must be copied.

    `views` is by slot.
    """
    count, first_shared = len(works), list_count(single) * len(works)
    copied: set[int] = set()
    uses_by_cluster = []
    for cluster in clusters:
        members: dict[int, dict[int, memory.Placed]] = {}
        uses: dict[memory.Placed, list[waves.Use]] = {}
        shared = {}
        for slot, offset in cluster:
            placed = memory.Placed(views[slot], offset)
            if slot >= first_shared:
                shared[slot] = placed
                continue
            parameter, member = divmod(slot, count)
            members.setdefault(member, {})[parameter] = placed
            uses.setdefault(placed, []).append(waves.Use(member, parameter in single.written))
        for member, own in members.items():
            with _naming_member(single, member):
                copied.update(
                    slot_of(single, count, parameter, member)
                    for parameter in memory.check_overlap(single.names, single.written, own)
                )
        written = [placed for placed, own_uses in uses.items() if any(use.writes for use in own_uses)]
        copied.update(slot for slot in shared if any(memory.meet(shared[slot], each) for each in written))
        uses_by_cluster.append(uses)
    only_overwrites = not any(work.job and Role.IN in work.job.kernel.roles[0] for work in works)
    return waves.sort_into_waves(count, uses_by_cluster, only_overwrites), copied
