"""Gives each step of a route its place in the scratch buffer."""

import functools
from typing import NamedTuple

from ascend_kernels._tiling.plan import BLOCK_BYTES, INTO_OUTPUT, REPEAT_BYTES, Route, Step, round_up
from ascend_kernels._tiling.routes import BYTE_TO_HALF, HALF_TO_BYTE, Op, Steps

_OUTPUT = -1
_INPUT = -2


class Slots(NamedTuple):
    of_step: tuple[int, ...]
    widths: tuple[int, ...]  # bytes for each element


@functools.cache
def assign_slots(route: Steps, into_output: bool) -> Slots:
    """Each result takes a free slot of its width, or stays where it is. Bytes use 2-byte slots."""
    chosen: list[int] = []
    widths: list[int] = []
    current = _INPUT
    for index, op in enumerate(route):
        width = max(2, op.width * op.lanes)
        if into_output and index == len(route) - 1:
            current = _OUTPUT
        elif op.name != "PlantFill" and not (op.in_place and current != _INPUT):
            free = [slot for slot, own in enumerate(widths) if own == width and slot != current]
            if not free:
                widths.append(width)
            current = free[0] if free else len(widths) - 1
        chosen.append(current)
    return Slots(tuple(chosen), tuple(widths))


@functools.cache
def with_arrangement(route: Steps, width: int, name: str, late: bool, plants_fill: bool) -> tuple[Steps, Op]:
    """Put the rearranging step where elements suit it: early, or `late` if a broadcast multiplies them."""
    widths = [width] + [op.width * op.lanes for op in route]
    lanes = [index for index, own in enumerate(widths) if own in (2, 4)]
    places = lanes or [index for index, own in enumerate(widths) if own > 1] or [len(route)]
    place = len(route) if plants_fill else places[-1] if late else places[0]
    if name == "Transpose" and not plants_fill:
        place = min(places, key=widths.__getitem__)
    # Only Gather moves elements of several lanes, and A2 has no lanes of one byte.
    op = Op("Gather" if widths[place] > 4 else name, max(2, widths[place]))
    middle = (BYTE_TO_HALF, op, HALF_TO_BYTE) if widths[place] == 1 else (op,)
    plant = (Op("PlantFill", width),) if plants_fill else ()
    return route[:place] + plant + middle + route[place:], op


class Scratch:
    """The steps of a launch so far, and the bytes that they need."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.bytes = 0
        self.temp_bytes = 0

    def reserve(self, size: int) -> int:
        start = self.bytes
        self.bytes += round_up(size, REPEAT_BYTES)
        return start

    def need_temp(self, planes: int, plane_bytes: int) -> None:
        self.temp_bytes = max(self.temp_bytes, planes * round_up(plane_bytes, REPEAT_BYTES))

    def add(self, route: Steps, into_output: bool, count: int, tile_count: int) -> Route:
        """`count` elements enter the route, and `tile_count` leave its rearranging step."""
        first = len(self.steps)
        if not route:
            return Route(first, 0)
        slots = assign_slots(route, into_output)
        sizes = [0] * len(slots.widths)
        for op, slot in zip(route, slots.of_step, strict=True):
            if op.name in ("Gather", "Splat", "Repeat", "Transpose"):
                count = tile_count
            if op.planes:
                self.need_temp(op.planes, count * op.lanes * op.plane_width)
            if slot >= 0:
                sizes[slot] = max(sizes[slot], count * op.lanes * op.width)
        blocks = [self.reserve(size) // BLOCK_BYTES for size in sizes]
        for op, slot in zip(route, slots.of_step, strict=True):
            self.steps.append(Step(op.name, op.lanes, op.width, blocks[slot] if slot >= 0 else INTO_OUTPUT))
        return Route(first, len(route))
