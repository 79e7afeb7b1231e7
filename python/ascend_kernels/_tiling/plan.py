"""A plan: everything about a launch but its pointers and numbers.

The fields are those of common/tiling.h, which explains them. The binding reads them by name.
"""

from typing import NamedTuple

from ascend_kernels._tiling.kernel import Kernel

MAX_OPERANDS = 4
MAX_RANK = 32
MAX_AXES = 4
TABLE_WORDS = 240
DIM_WORDS = 3 + MAX_OPERANDS
SEGMENT_WORDS = 3
INTO_OUTPUT = 0xFFFF
NO_AXIS = 0xFF

BLOCK_BYTES = 32
REPEAT_BYTES = 256
TURNED_ROWS = 16  # by one repeat of TransDataTo5HD


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def max_segments(rank: int) -> int:
    return (TABLE_WORDS - min(rank, MAX_RANK) * DIM_WORDS) // SEGMENT_WORDS


class Axis(NamedTuple):
    dim: int
    pitch: int
    shift: int


class Step(NamedTuple):
    op: str
    lanes: int
    width: int
    dst: int


class Route(NamedTuple):
    first: int
    count: int  # type: ignore[assignment]  # hides tuple.count


class Access(NamedTuple):
    width: int
    run_axes: int
    burst_axis: int
    loop_axes: int
    pitch: tuple[int, ...]
    buffers: int
    buffer_bytes: int
    route: Route
    reload_dims: int
    bypass_l2: bool
    constant: bool
    rolled: bool
    loaded_count: int
    fill_slot: int
    period: int
    period_bytes: int
    table: int


class StridedTiling(NamedTuple):
    rank: int
    step_dim: int
    granule: int
    axis_count: int
    tile_count: int
    scratch_bytes: int
    temp_bytes: int
    result: int
    fills: bool
    finish: Route
    rows: int
    granules: int
    flat_shift: int
    flat_bytes: int
    axes: tuple[Axis, ...]
    access: tuple[Access, ...]
    steps: tuple[Step, ...]
    table: tuple[int, ...]

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.table[0 : self.rank * DIM_WORDS : DIM_WORDS]

    @property
    def tile(self) -> tuple[int, ...]:
        return self.table[1 : self.rank * DIM_WORDS : DIM_WORDS]


class Plan(NamedTuple):
    kernel: Kernel
    entry: str
    key: int
    block_dim: int
    members: int
    written_bytes: int
    gapless: bool  # the destination is one tensor without gaps
    ub_bytes: int  # of each core's unified buffer, in all
    tiling: StridedTiling
