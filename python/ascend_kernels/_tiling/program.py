"""The steps that a strided entry runs on each tile, each with its place in the scratch buffer."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling.plan import BLOCK_BYTES, QUEUE_LOCATION, REPEAT_BYTES, PlacedStep, round_up
from ascend_kernels._tiling.steps import Route

OUTPUT = QUEUE_LOCATION
# A table is built in pieces of this many entries, on three planes of words, as in common/rearrange.h.
_TABLE_PIECE = 1024
_SOURCE = -1


class Slots(NamedTuple):
    of_step: tuple[int, ...]
    widths: tuple[int, ...]  # bytes for each element


class StepSize(NamedTuple):
    """How many elements a step works on."""

    count: int  # type: ignore[assignment]  # as the kernel is told: 0 for as many as each tile has
    room: int  # that its result may take


@functools.cache
def assign_slots(route: Route) -> Slots:
    """Each result takes a free slot of its width, or stays where it is. Bytes use 2-byte slots."""
    chosen: list[int] = []
    widths: list[int] = []
    current = _SOURCE
    for step in route:
        width = max(2, step.width * step.lanes)
        if step.name != "AppendFill" and not (step.in_place and current != _SOURCE):
            free = [slot for slot, own in enumerate(widths) if own == width and slot != current]
            if not free:
                widths.append(width)
            current = free[0] if free else len(widths) - 1
        chosen.append(current)
    return Slots(tuple(chosen), tuple(widths))


class Program:
    def __init__(self) -> None:
        self.steps: list[PlacedStep] = []
        self.has_wide_steps = False
        self.scratch_bytes = 0
        self.temp_bytes = 0
        self.output_bytes = 0

    def reserve(self, size: int) -> int:
        """Returns the place."""
        location = self.scratch_bytes // BLOCK_BYTES
        self.scratch_bytes += round_up(size, REPEAT_BYTES)
        return location

    def reserve_table(self, entries: int) -> int:
        self.need_temp(3, 4 * min(entries, _TABLE_PIECE))
        return self.reserve(4 * entries)

    def need_temp(self, planes: int, plane_bytes: int) -> None:
        self.temp_bytes = max(self.temp_bytes, planes * round_up(plane_bytes, REPEAT_BYTES))

    def append(
        self, route: Route, step_sizes: Sequence[StepSize], access: int, source: int, end: int | None
    ) -> int:
        """Add steps from the place `source` to `end`, or else to anywhere. Returns where they end."""
        if not route:
            return source
        slots = assign_slots(route if end is None else route[:-1])
        sizes = [0] * len(slots.widths)
        for step, extent, slot in zip(route, step_sizes, slots.of_step, strict=False):
            if slot != _SOURCE:
                sizes[slot] = max(sizes[slot], extent.room * step.lanes * step.width)
        reserved = [self.reserve(size) for size in sizes]
        locations = [source if slot == _SOURCE else reserved[slot] for slot in slots.of_step]
        if end is not None:
            locations.append(end)
        if end == OUTPUT:
            self.output_bytes = step_sizes[-1].room * route[-1].lanes * route[-1].width

        for step, extent, location in zip(route, step_sizes, locations, strict=True):
            self.need_temp(step.temp.planes, extent.room * step.lanes * step.temp.width)
            self.has_wide_steps |= step.wide
            self.steps.append(
                PlacedStep(
                    op=step.name,
                    width=step.width,
                    lanes=step.lanes,
                    access=access,
                    src=source,
                    dst=location,
                    count=extent.count,
                )
            )
            source = location
        return source
