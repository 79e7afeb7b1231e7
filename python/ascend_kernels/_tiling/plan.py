"""A plan: everything about a launch but its pointers and numbers.

The tiling's fields are those of common/tiling.h, which explains them. The binding reads them by name.
"""

from typing import NamedTuple

from ascend_kernels import _C
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.steps import Route

BLOCK_BYTES = 32  # Every vector operand and every burst starts on a block of UB.
REPEAT_BYTES = 256  # What a vector instruction takes at once. Buffers are whole repeats.
SECTOR_BYTES = 128  # A burst moves whole sectors of GM, however short it is.
# Set aside in UB for each scalar that a kernel may read from GM.
SCALAR_BYTES = BLOCK_BYTES

MAX_AXES = _C.MAX_AXES
NO_AXIS = _C.NO_AXIS
QUEUE_LOCATION = _C.QUEUE_LOCATION


class Capacity(NamedTuple):
    """The room in an entry's tiling."""

    members: int
    dims: int
    steps: int


CAPACITIES = {entry: Capacity(*room) for entry, room in _C.CAPACITIES.items()}


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class CoreSplit(NamedTuple):
    granules_per_core: int
    longer_cores: int
    granule: int


class Member(NamedTuple):
    end: int
    place: int


class DenseTiling(NamedTuple):
    split: CoreSplit
    count: int  # type: ignore[assignment]  # hides tuple.count
    row_length: int
    shift: int
    tile_count: int
    temp_bytes: int
    place: int
    buffers: int
    bypass_l2: int
    mode: int
    members: tuple[Member, ...]
    route: Route = ()


class TiledDim(NamedTuple):
    size: int
    shift: int
    tile: int
    position_stride: int
    strides: tuple[int, ...]


class Access(NamedTuple):
    operand: int
    width: int
    run_axes: int
    burst_axis: int
    loop_axes: int
    pitch: tuple[int, ...]
    buffers: int
    buffer_bytes: int
    rolled: bool
    bypass_l2: bool = False
    constant: bool = False
    held: bool = False
    reload_dims: int = 0
    result: int = QUEUE_LOCATION
    table: int = 0
    table_width: int = 0
    loaded_count: int = 0
    period: int = 0
    period_bytes: int = 0
    fill_slot: int = 0


class PlacedStep(NamedTuple):
    op: str
    width: int
    lanes: int
    access: int
    src: int
    dst: int
    count: int  # type: ignore[assignment]


class StridedTiling(NamedTuple):
    split: CoreSplit
    rows: int
    flat_shift: int
    flat_bytes: int
    tile_count: int
    scratch_bytes: int
    temp_bytes: int
    split_dim: int
    axis_dims: tuple[int, ...]
    axis_shifts: tuple[int, ...]
    fills: bool
    mode: int
    accesses: tuple[Access, ...]
    steps: tuple[PlacedStep, ...]
    dims: tuple[TiledDim, ...]
    members: tuple[Member, ...]


class Plan(NamedTuple):
    kernel: Kernel
    entry: str
    key: int
    block_dim: int  # the cores that it starts
    members: int
    written_bytes: int
    gapless: bool  # it writes one tensor, which has no gaps
    ub_bytes: int  # of each core's unified buffer, in all
    sizes: tuple[int, ...]  # of the walk, in elements and slowest first
    tile: tuple[int, ...]  # likewise
    tiling: DenseTiling | StridedTiling
