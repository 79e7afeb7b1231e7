"""How tiles lie in the unified buffer, and the copies that bring them there.

Every burst of a copy starts on a 32-byte block of the buffer. The destination's tile is therefore rows of
whatever is contiguous, each padded to a block. An input that can be copied straight into that layout is;
any other is copied in its own order and then rearranged.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ascend_kernels._tiling.chips import A2, Chip
from ascend_kernels._tiling.job import Job
from ascend_kernels._tiling.plan import BLOCK_BYTES, NO_AXIS, REPEAT_BYTES, TURNED_ROWS, ceil_div, round_up
from ascend_kernels._tiling.walk import Walk

_MAX_BURSTS = 4095
# An input with shorter rows than this is rearranged, so that the destination keeps its long bursts.
_SHORT_ROW_BYTES = 64
# TransDataTo5HD repeats up to 255 times, over blocks of at least 8 elements.
_MAX_TURNED_COLUMNS = 255 * 8

Arrangement = Literal["", "Gather", "Splat", "Repeat", "Transpose"]


class Staged(NamedTuple):
    """One operand's tile as it is copied."""

    arrangement: Arrangement
    count: int  # type: ignore[assignment]  # elements, padding included
    pitch: tuple[int, ...]
    run_axes: int
    burst_axis: int
    loop_axes: int


class Staging(NamedTuple):
    pitch: tuple[int, ...]  # of the destination's tile, for each axis
    count: int  # type: ignore[assignment]
    room: int  # elements that a rearranging step may write
    operands: list[Staged]


def _contiguous_axes(
    strides: Sequence[int], extents: Sequence[int], whole: Sequence[bool]
) -> tuple[int, int]:
    """How many leading axes form one run in memory, and its length."""
    length = 1
    for axis, stride in enumerate(strides):
        if stride != length or (axis and not whole[axis - 1]):
            return axis, length
        length *= extents[axis]
    return len(strides), length


def _copies(
    strides: Sequence[int], extents: Sequence[int], run_axes: int, run: int, width: int, chip: Chip
) -> tuple[int, int, int]:
    """One axis beyond the run becomes the bursts of a copy, if its gap fits. The others are loops."""
    largest_gap = 1 << (32 if chip.arch == A2 else 40)
    burst, loops = NO_AXIS, 0
    for axis, stride in enumerate(strides):
        if stride and not run_axes >> axis & 1:
            loops |= 1 << axis
            fits = run <= stride and stride * width < largest_gap and extents[axis] <= _MAX_BURSTS
            if fits and (burst == NO_AXIS or extents[axis] > extents[burst]):
                burst = axis
    return run_axes, burst, loops & ~(1 << burst)


def _odd_multiple(length: int, unit: int) -> int:
    """A pitch of an odd number of blocks keeps a column out of a single bank."""
    return (ceil_div(length, unit) | 1) * unit


def _turns(strides: Sequence[int], extents: Sequence[int], width: int) -> bool:
    """Whether a tile is a matrix of columns that TransDataTo5HD can turn, some 25 times as fast as Gather."""
    if len(strides) != 2 or strides[1] != 1 or width > 4 or min(extents) < TURNED_ROWS:
        return False
    # Columns that nearly touch are loaded as one run, and keep their pitch.
    block = BLOCK_BYTES // width
    aligned = strides[0] >= extents[1] + block or strides[0] % max(block, TURNED_ROWS) == 0
    return aligned and strides[0] >= extents[1] and extents[1] <= _MAX_TURNED_COLUMNS


def _repeats(loaded: Sequence[int], pitch: Sequence[int]) -> bool:
    """Whether the tile is the input as loaded, over and over, with each copy starting on a block."""
    axes = len(loaded) - loaded.count(0)
    return axes < len(pitch) and list(loaded[:axes]) == pitch[:axes] and 2 * pitch[axes] % BLOCK_BYTES == 0


def _in_own_order(
    arrangement: Arrangement, strides: Sequence[int], extents: Sequence[int], width: int, chip: Chip
) -> Staged:
    block = BLOCK_BYTES // width
    pitch = [0] * len(strides)
    order = sorted((axis for axis, stride in enumerate(strides) if stride), key=strides.__getitem__)
    run, run_axes = 1, 0
    # Reading through a gap of less than a block is cheaper than starting another burst.
    while order and strides[order[0]] < run + block:
        axis = order.pop(0)
        pitch[axis] = strides[axis]
        run += (extents[axis] - 1) * strides[axis]
        run_axes |= 1 << axis
    turns = arrangement == "Transpose"
    count = _odd_multiple(run, max(block, TURNED_ROWS * turns)) if order else run
    for axis in order:
        pitch[axis] = count
        count *= extents[axis]
    if turns:
        count = pitch[0] * round_up(extents[0], TURNED_ROWS)
    return Staged(arrangement, count, tuple(pitch), *_copies(strides, extents, run_axes, run, width, chip))


def stage(job: Job, walk: Walk, chip: Chip) -> Staging:
    extents = [walk.tile[index] for index in walk.axes]
    whole = [walk.whole[index] for index in walk.axes]
    strides = list(zip(*[job.dims[index].strides for index in walk.axes], strict=True)) or [()] * len(
        job.operands
    )
    runs = [_contiguous_axes(own, extents, whole) for own in strides]
    width = job.operands[0].width
    last = len(extents) - 1

    # Rows of the tile end where the first long-rowed operand's do.
    row_axes, narrowest = runs[0][0], width
    arrangements: list[Arrangement] = []
    for index, operand in enumerate(job.operands):
        own, (axes, run) = strides[index], runs[index]
        arrangement: Arrangement = ""
        if index == 0 or operand.constant:
            pass
        elif walk.rolled_in_tile:
            arrangement = "Gather"
        elif 0 not in own:
            if run * operand.width >= _SHORT_ROW_BYTES:
                row_axes = min(row_axes, axes)
        elif not any(own):
            arrangement = "Splat"
        elif own[last] == 1 and not any(own[:last]) and _fills_blocks(extents[:last], width):
            arrangement = "Splat"
            row_axes = min(row_axes, last)
            narrowest = min(narrowest, 4, *(op.width for op in operand.route[-1:]), max(operand.width, 2))
        else:
            arrangement = "Gather"
        arrangements.append(arrangement)
    for index, operand in enumerate(job.operands):
        if (
            not arrangements[index]
            and runs[index][0] < row_axes
            and _turns(strides[index], extents, operand.width)
        ):
            # Rows of the result start on blocks too, which is no reason to break short ones apart.
            if row_axes == 2 and extents[0] % TURNED_ROWS and extents[0] * width >= REPEAT_BYTES:
                row_axes = 1
            if row_axes == 1 or extents[0] % TURNED_ROWS == 0:
                arrangements[index] = "Transpose"
    turns = "Transpose" in arrangements
    for index, operand in enumerate(job.operands):
        if not (arrangements[index] or operand.constant):
            if runs[index][0] < row_axes:
                arrangements[index] = "Gather"
            else:
                narrowest = min(narrowest, operand.width)

    pitch, count = [], 1
    for axis, extent in enumerate(extents):
        if axis == row_axes:
            block = BLOCK_BYTES // narrowest
            count = _odd_multiple(count, max(block, TURNED_ROWS)) if turns else round_up(count, block)
        pitch.append(count)
        count *= extent

    operands = []
    for operand, own, (axes, _), arrangement in zip(job.operands, strides, runs, arrangements, strict=True):
        if arrangement:
            staged = _in_own_order(arrangement, own, extents, operand.width, chip)
            if arrangement == "Gather" and not walk.rolled_in_tile and _repeats(staged.pitch, pitch):
                staged = staged._replace(arrangement="Repeat")
            operands.append(staged)
            continue
        if axes > row_axes and pitch[row_axes] != own[row_axes]:
            axes = row_axes
        run = pitch[axes - 1] * extents[axes - 1] if axes else 1
        copies = _copies(own, extents, (1 << axes) - 1, run, operand.width, chip)
        operands.append(Staged("", count, tuple(pitch), *copies))
    room = pitch[1] * round_up(extents[1], TURNED_ROWS) if turns else count
    return Staging(tuple(pitch), count, room, operands)


def _fills_blocks(extents: Sequence[int], width: int) -> bool:
    """Whether rows of these extents lose little by being padded to blocks."""
    for extent in extents:
        width *= extent
    return width >= REPEAT_BYTES or width % BLOCK_BYTES == 0
