"""How a tile lies in UB, and the copies that bring it there.

Every burst of a copy starts on a 32-byte block of UB. The destination's tile is therefore rows of whatever is
contiguous, each padded to a block. Here are three rows of 20 halves, with a pitch of 32:

    xxxxxxxxxxxxxxxx xxxx............
    xxxxxxxxxxxxxxxx xxxx............
    xxxxxxxxxxxxxxxx xxxx............

An input is copied straight into that layout if it can be, and otherwise in its own order, to be rearranged.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling.chips import A2, Chip
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import BLOCK_BYTES, NO_AXIS, REPEAT_BYTES, SECTOR_BYTES, ceil_div, round_up
from ascend_kernels._tiling.steps import Route
from ascend_kernels._tiling.walk import TRANSPOSED_ROWS, Walk

MAX_BURSTS = 4095
# With packed bursts: Gather picks several at once from this stride or less, and so many repay a copy's start.
_CLOSE_BYTES, _ENOUGH_BURSTS = 8, 24
# On a chip, a copy's start takes about as long as this many short bursts.
_BURSTS_IN_A_START = 12
# In elements: the shortest rows that are padded for a broadcast, and for an input of a narrower dtype.
_LEAST_PADDED_ROW, _LEAST_NARROW_ROW = 256, 8
# TransDataTo5HD repeats up to 255 times, over blocks of at least 8 elements.
_MAX_TRANSPOSED_COLUMNS = 255 * 8


class Source(NamedTuple):
    """An operand's part of one tile, as it lies in GM."""

    width: int
    route: Route
    strides: tuple[int, ...]  # for each axis
    run_axes: int  # how many leading axes form one run
    gaps_are_free: bool  # no other tile writes between its elements, so a load may cross them


class Tile(NamedTuple):
    """The destination's tile in UB, where every input must end up."""

    extents: list[int]  # for each axis, innermost first
    pitch: tuple[int, ...]
    count: int  # type: ignore[assignment]  # elements, padding included
    row_axes: int  # how many leading axes lie without padding


class Copies(NamedTuple):
    """How one operand's tile is copied. See Access in common/tiling.h."""

    pitch: tuple[int, ...]
    count: int  # type: ignore[assignment]
    run_axes: int
    burst_axis: int
    loop_axes: int


def sources(job: Job, walk: Walk, chip: Chip) -> list[Source]:
    """One for each operand."""
    dims = [job.dims[index] for index in walk.axes]
    # The host subtracts floats with gaps where they lie. Loading the gaps too, for Gather, would prevent it.
    subtracts_floats = job.body is not None and job.body.only_subtracts_floats
    stays_in_memory = chip.packs_bursts and subtracts_floats and job.dims[0].strides[0] > 1
    found: list[Source] = []
    for index, operand in enumerate(job.operands):
        strides = tuple([dim.strides[index] for dim in dims])
        run_axes, run = 0, 1
        for stride, dim in zip(strides, walk.axes, strict=True):
            if stride != run:
                break
            run_axes, run = run_axes + 1, run * walk.tile[dim]
            if not walk.whole[dim]:
                break
        # An input with the destination's strides may be that very tensor, whose gaps other tiles write.
        gaps_are_free = (index > 0 and strides != found[0].strides) or _tiles_lie_apart(job, walk)
        gaps_are_free &= not stays_in_memory
        found.append(Source(operand.width, operand.route, strides, run_axes, gaps_are_free))
    return found


def _tiles_lie_apart(job: Job, walk: Walk) -> bool:
    """Whether no element of the destination lies between two of another tile."""
    reach = 0
    for index, dim in enumerate(job.dims):
        if dim.strides[0] <= reach or (walk.axes and index < walk.axes[-1] and not walk.whole[index]):
            return False
        reach += (dim.size - 1) * dim.strides[0]
    return True


def is_one_value_a_row(source: Source) -> bool:
    return len(source.strides) > 1 and source.strides[-1] == 1 and not any(source.strides[:-1])


def is_columns(source: Source, extents: Sequence[int], chip: Chip) -> bool:
    """Whether the source is a matrix of columns that TransDataTo5HD can turn."""
    strides = source.strides
    if len(strides) != 2 or strides[1] != 1 or source.width > 4 or min(extents) < TRANSPOSED_ROWS:
        return False
    # Columns that nearly touch are loaded as one run and keep their pitch, unless Gather is as slow as A2's.
    block = BLOCK_BYTES // source.width
    aligned = strides[0] >= extents[1] + block or strides[0] % max(block, TRANSPOSED_ROWS) == 0
    aligned |= not chip.all_lanes and extents[1] * source.width >= chip.short_burst_bytes
    return aligned and strides[0] >= extents[1] and extents[1] <= _MAX_TRANSPOSED_COLUMNS


def suits_rows(source: Source, extents: Sequence[int], row_axes: int, chip: Chip) -> bool:
    """Whether to load the source a row of the tile to a burst, rather than in its own order."""
    if chip.packs_bursts:
        return _suits_packed_bursts(source, extents, chip)
    if source.run_axes < row_axes or 0 in source.strides:
        return False
    row = math.prod(extents[:row_axes])
    if row_axes == len(extents) or row * source.width >= chip.short_burst_bytes or not source.gaps_are_free:
        return True
    stride = source.strides[row_axes]
    if row_axes == 0 and 1 < stride == min(source.strides):
        return True  # The destination takes a burst for each element anyway, on the other pipe.
    return stride >= row + BLOCK_BYTES // source.width or (
        stride == row and row * source.width % BLOCK_BYTES == 0
    )


def loads_in_tile_order(source: Source, tile: Tile, chip: Chip) -> bool:
    aligned = all(pitch * source.width % chip.row_alignment == 0 for pitch in tile.pitch[tile.row_axes :])
    return aligned and suits_rows(source, tile.extents, tile.row_axes, chip)


def _suits_packed_bursts(source: Source, extents: Sequence[int], chip: Chip) -> bool:
    """A host's bursts fill any layout, but columns are better transposed, and close elements gathered."""
    if 0 in source.strides:
        return False
    beyond, run_bytes = source.strides[source.run_axes :], _run_bytes(source, extents)
    if not beyond or run_bytes >= chip.short_burst_bytes or not source.gaps_are_free:
        return True
    return beyond[0] == min(beyond) and beyond[0] * source.width > _CLOSE_BYTES


def lay_out(destination: Source, inputs: Sequence[Source], extents: list[int], chip: Chip) -> Tile:
    """Choose rows and padding that make the inputs cheap. Gather can fill any layout, so none is wrong."""
    row_axes, narrowest = destination.run_axes, destination.width
    for source in inputs:
        if is_one_value_a_row(source) and _pads_little(extents[:-1], destination.width, chip):
            row_axes = min(row_axes, len(extents) - 1)
            narrowest = min(narrowest, 4, max(2, source.width), *[each.width for each in source.route[-1:]])
        elif 0 not in source.strides and _run_bytes(source, extents) >= chip.short_burst_bytes:
            row_axes = min(row_axes, source.run_axes)  # Rows end where an input with long ones has a gap.

    transposes = row_axes > 0 and any(is_columns(source, extents, chip) for source in inputs)
    # Transposed rows start on blocks too, which is no reason to break short ones apart.
    if transposes and extents[0] % TRANSPOSED_ROWS and extents[0] * destination.width >= REPEAT_BYTES:
        row_axes = 1
    # Padding very short rows to a block of a narrow input would leave UB nearly empty.
    is_short = math.prod(extents[:row_axes]) < _LEAST_NARROW_ROW
    for source in inputs:
        if source.width < narrowest and suits_rows(source, extents, row_axes, chip):
            narrowest = narrowest if is_short and source.gaps_are_free else source.width

    pitch, count, block = [], 1, BLOCK_BYTES // narrowest
    for axis, extent in enumerate(extents):
        if axis == row_axes and transposes:
            count = _odd_multiple(count, max(block, TRANSPOSED_ROWS))
        elif axis == row_axes and not chip.packs_bursts:
            count = round_up(count, block)
        pitch.append(count)
        count *= extent
    return Tile(extents, tuple(pitch), count, row_axes)


def _run_bytes(source: Source, extents: Sequence[int]) -> int:
    return math.prod(extents[: source.run_axes]) * source.width


def _pads_little(extents: Sequence[int], width: int, chip: Chip) -> bool:
    """A padded row is a burst of its own, and on a chip each misaligned burst pays for two part lines."""
    row = math.prod(extents)
    is_long = row * width >= REPEAT_BYTES if chip.packs_bursts else row >= _LEAST_PADDED_ROW
    return is_long or row * width % BLOCK_BYTES == 0


def _odd_multiple(length: int, unit: int) -> int:
    """A pitch of an odd number of blocks keeps a column out of a single bank."""
    return (ceil_div(length, unit) | 1) * unit


def _enough_bursts(source: Source, axis: int, run: int, chip: Chip) -> float:
    """From this many bursts on, a copy keeps a near axis over a longer one: neighbours share cache lines."""
    if chip.packs_bursts:
        return min(_ENOUGH_BURSTS, REPEAT_BYTES / (run * source.width))
    return _BURSTS_IN_A_START if source.strides[axis] * source.width < SECTOR_BYTES else math.inf


def _copies(
    source: Source, extents: Sequence[int], pitch: Sequence[int], count: int, run_axes: int, chip: Chip
) -> Copies:
    """The longest axis beyond the run becomes the bursts of a copy, if its gap fits. The others are loops."""
    largest_gap = 1 << (32 if chip.arch == A2 else 40)
    run = 1 + sum([(extents[axis] - 1) * own for axis, own in enumerate(pitch) if run_axes >> axis & 1])
    burst, loops = NO_AXIS, 0
    for axis, stride in enumerate(source.strides):
        if stride and not run_axes >> axis & 1:
            assert pitch[axis] * source.width % chip.row_alignment == 0, "a burst must start on a block"
            loops |= 1 << axis
            fits = run <= stride and stride * source.width < largest_gap
            if fits and (
                burst == NO_AXIS
                or extents[burst] < min(extents[axis], _enough_bursts(source, burst, run, chip))
            ):
                burst = axis
    return Copies(tuple(pitch), count, run_axes, burst, loops & ~(1 << burst))


def in_tile_order(source: Source, tile: Tile, chip: Chip) -> Copies:
    """The copies between GM and the destination's layout."""
    axes = source.run_axes
    assert axes >= tile.row_axes or chip.packs_bursts, "each row of the tile must be one run in GM"
    if axes > tile.row_axes and tile.pitch[tile.row_axes] != source.strides[tile.row_axes]:
        axes = tile.row_axes
    return _copies(source, tile.extents, tile.pitch, tile.count, (1 << axes) - 1, chip)


def in_own_order(source: Source, extents: Sequence[int], chip: Chip, pitch_unit: int = 1) -> Copies:
    """The copies with the longest bursts. Broadcast axes get a pitch of 0."""
    strides, block = source.strides, BLOCK_BYTES // source.width
    pitch = [0] * len(strides)
    order = sorted([axis for axis, stride in enumerate(strides) if stride], key=strides.__getitem__)
    run, run_axes = 1, 0
    # Reading through a gap of less than a block is cheaper than starting another burst.
    while order and strides[order[0]] < run + block:
        if run > 1 and strides[order[0]] % pitch_unit:
            break
        axis = order.pop(0)
        pitch[axis] = strides[axis]
        run += (extents[axis] - 1) * strides[axis]
        run_axes |= 1 << axis
    count = _odd_multiple(run, max(block, pitch_unit)) if order else run
    for axis in order:
        pitch[axis] = count
        count *= extents[axis]
    return _copies(source, extents, pitch, count, run_axes, chip)
