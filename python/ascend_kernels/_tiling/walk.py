"""The shape of a tile, the order in which tiles are visited, and how cores share them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Dim, Job
from ascend_kernels._tiling.plan import MAX_AXES, ceil_div, round_up

TRANSPOSED_ROWS = 16  # by one repeat of TransDataTo5HD
_LEAST_COLUMN = 64  # elements in a burst of a transposed input
_GRANULES_PER_CORE = 16
# Building an offset table pays only if it rolls at least this many rows.
_ROWS_WORTH_A_TABLE = 8
# Elements that repay the start of a tile on the cpu back end: of a transposed matrix, and of any other tile.
_LEAST_HOST_MATRIX, _LEAST_HOST_TILE = 2048, 8192


class Walk(NamedTuple):
    """Indexed like the job's dimensions."""

    tile: list[int]
    axes: list[int]  # the dimensions with more than one element in a tile
    whole: list[bool]  # every tile spans it from end to end
    rolled_in_ub: list[int]  # the dimensions that Gather rolls; any other roll cuts tiles at the wrap
    order: list[int]  # loops, slowest first
    split_dim: int  # cores share the loops up to this one
    granule: int  # and meet at multiples of this in it
    rows: int  # tiles across the loops before it


def _line_indices(job: Job, dim: Dim, chip: Chip) -> int:
    """How many indices of `dim` it takes for every operand to advance by whole memory lines."""
    strides = [stride * operand.width for stride, operand in zip(dim.strides, job.operands, strict=True)]
    return chip.line_bytes // math.gcd(chip.line_bytes, *strides)


def _alignment(job: Job, dim: Dim, extent: int, chip: Chip) -> int:
    """A multiple to round `extent` down to: `_line_indices`, halved until that loses at most a quarter."""
    indices = _line_indices(job, dim, chip)
    while indices > extent or 4 * (extent % indices) > extent:
        indices //= 2
    return indices


def _grow(
    job: Job,
    tile: list[int],
    order: Sequence[int],
    limit: int,
    max_axes: int,
    is_transposed: bool,
    chip: Chip,
) -> None:
    """Take whole dimensions in `order` while the tile has room, then part of one more."""
    for index in order:
        if tile[index] == 1 and len(tile) - tile.count(1) >= max_axes:
            return
        dim = job.dims[index]
        room = limit * tile[index] // math.prod(tile)
        if room >= dim.size:
            tile[index] = dim.size
            continue
        if room > tile[index]:
            if is_transposed and 1 in dim.strides:
                # Transposed bursts are short: part lines at their ends cost more than a smaller tile.
                alignment = min(_line_indices(job, dim, chip), 1 << room.bit_length() - 1)
            else:
                alignment = _alignment(job, dim, room, chip)
            tile[index] = max(tile[index], room - room % alignment)
        return


def transposed_order(job: Job, chip: Chip) -> list[int]:
    """The dims of the first transposed input, fastest first, or none if no input is transposed.

    One is transposed if its order in memory departs from the destination's before a burst's worth of bytes.
    """
    for operand in range(1, len(job.operands)) if len(job.dims) > 1 else ():
        strides = [dim.strides[operand] for dim in job.dims]
        order = sorted((index for index, stride in enumerate(strides) if stride), key=strides.__getitem__)
        for index, in_order in zip(sorted(order), order, strict=True):
            run_bytes = math.prod([dim.size for dim in job.dims[:index]]) * job.operands[0].width
            if index > 0 and run_bytes >= chip.short_burst_bytes:
                break
            if index != in_order:
                return order
    return []


def _shape(job: Job, across: list[int], capacity: int, chip: Chip) -> list[int]:
    tile, is_transposed = [1] * len(job.dims), bool(across)
    if is_transposed and chip.name == "cpu":
        # Several matrices in one tile would need Gather. A host transposes them faster one by one.
        sides = job.dims[0].size, job.dims[across[0]].size
        if min(sides) >= TRANSPOSED_ROWS and math.prod(sides) >= _LEAST_HOST_MATRIX:
            capacity = min(capacity, math.prod(sides))
    if is_transposed and job.dims[0].size * _LEAST_COLUMN <= capacity:
        tile[0] = job.dims[0].size  # Whole rows of the destination, which are seldom a round length.
    # A nearly square tile gives both a transposed input and the destination long bursts.
    side = min(capacity, tile[0] << capacity.bit_length() // 2)
    _grow(job, tile, across, side, MAX_AXES // 2 + (tile[0] > 1), is_transposed, chip)
    if chip.packs_bursts and not is_transposed:
        # The host computes in one pass on a tile that comes in one copy: a run, and two more axes.
        _grow(job, tile, range(len(tile)), capacity, 2 + (job.dims[0].strides[0] == 1), False, chip)
        if math.prod(tile) >= _LEAST_HOST_TILE:
            return tile
    _grow(job, tile, range(len(tile)), capacity, MAX_AXES, is_transposed, chip)
    _grow(job, tile, across, capacity, MAX_AXES, is_transposed, chip)
    return tile


def _rolled_in_ub(job: Job, tile: list[int], chip: Chip) -> list[int]:
    """The dims that Gather rolls in UB, because cutting their short rows at the wrap leaves tiny bursts."""
    inside = [index for index, dim in enumerate(job.dims) if dim.shift and tile[index] == dim.size]
    if not inside or job.flat_shift:
        return []
    sizes = [dim.size for dim in job.dims]
    row_bytes = math.prod(sizes[: inside[0] + 1]) * job.operands[0].width
    # With a fill, the table has to cover the whole tile.
    worthwhile = (
        row_bytes < chip.gather_row_bytes // (2 if job.fills else 1)
        and math.prod(sizes[inside[0] + 1 :]) >= _ROWS_WORTH_A_TABLE
    )
    return inside if worthwhile else []


def _repeating_dims(job: Job, tile: list[int]) -> list[int]:
    """The dims along which the first broadcast input repeats. Walked fastest, they let a core reuse it."""
    for operand in range(len(job.operands)) if len(job.dims) > 1 else ():
        still = [
            index for index, dim in enumerate(job.dims) if tile[index] < dim.size and not dim.strides[operand]
        ]
        if still and any(dim.strides[operand] for dim in job.dims):
            return still
    return []


def _evened(size: int, extent: int, alignment: int) -> int:
    """The smallest extent that covers `size` in as few tiles as `extent` does."""
    return min(extent, round_up(ceil_div(size, ceil_div(size, extent)), alignment))


def _is_ragged(size: int, extent: int) -> bool:
    return round_up(size, extent) > 1.03 * size


def _split(
    job: Job, tile: list[int], repeating: list[int], is_transposed: bool, chip: Chip
) -> tuple[int, int, int]:
    """The dimension that cores share most finely, its granule, and the tile's extent in it."""
    dims = job.dims
    partial = [index for index, dim in enumerate(dims) if tile[index] < dim.size]
    if not partial:
        return len(dims) - 1, tile[-1], tile[-1]
    if is_transposed and (job.flat_shift or any(dims[index].shift for index in partial)):
        # Cores can share only one of the axes that a wrap cuts, so take the longest.
        index = max(partial, key=lambda index: (tile[index] > 1, dims[index].size))
        return index, math.gcd(tile[index], TRANSPOSED_ROWS), tile[index]
    if ragged := [index for index in partial if is_transposed and _is_ragged(dims[index].size, tile[index])]:
        index = min(ragged, key=lambda index: dims[index].size)
        # Where the rows start on sectors, so should each core's part of them.
        granule = math.gcd(tile[index], max(TRANSPOSED_ROWS, math.gcd(dims[index].size, _LEAST_COLUMN)))
        return index, granule, _evened(dims[index].size, tile[index], granule)

    candidates = repeating or [index for index in partial if tile[index] > 1] or partial[:1]
    index = max(candidates, key=lambda index: dims[index].size // tile[index])
    # A tile cut short on an inner axis costs the vector pipe as much as a full one.
    if any(extent > 1 for extent in tile[index + 1 :]):
        return index, tile[index], tile[index]
    granule = _alignment(job, dims[index], tile[index], chip)
    if index > 0 and not is_transposed:
        # The tile spans whole inner dims, so even shares for the cores matter more than starting on a line.
        indices = math.prod([dim.size for dim in dims[index:]])
        granule = math.gcd(granule, 1 << (indices // (_GRANULES_PER_CORE * chip.cores) | 1).bit_length() - 1)
    extent = tile[index] - tile[index] % granule
    return index, granule, _evened(dims[index].size, extent, granule) if len(dims) > 1 else extent


def choose_walk(job: Job, capacity: int, chip: Chip) -> Walk:
    """A walk whose tiles hold at most `capacity` elements."""
    dims, everything = job.dims, range(len(job.dims))
    across = transposed_order(job, chip)
    tile = _shape(job, across, capacity, chip)
    axes = [index for index in everything if tile[index] > 1]
    rolled = _rolled_in_ub(job, tile, chip)
    cut = [bool(job.flat_shift or dims[index].shift) and index not in rolled for index in everything]
    whole = [tile[index] == dims[index].size and not cut[index] for index in everything]
    if job.flat_shift:
        # A flat roll's wrap cuts an inner dim only where the tile has a single index of each outer dim.
        whole = list(itertools.accumulate([tile[index] == dims[index].size for index in everything], min))

    repeating = _repeating_dims(job, tile)
    split_dim, granule, extent = _split(job, tile, repeating, bool(across), chip)
    tile[split_dim] = extent

    # A roll's wrap cuts these axes into uneven tiles, so they are not shared between cores.
    inner = [index for index in axes if cut[index] and index != split_dim]
    outer = [index for index in reversed(everything) if index != split_dim and index not in inner]
    outer.sort(key=repeating.__contains__)
    rows = 1
    for index in outer:
        dim = dims[index]
        if 1 < tile[index] < dim.size:
            # Cores share these tiles by count, so the last must not be much smaller.
            tile[index] = _evened(dim.size, tile[index], _alignment(job, dim, tile[index], chip))
        rows *= ceil_div(dim.size, tile[index])
    return Walk(
        tile=tile,
        axes=axes,
        whole=whole,
        rolled_in_ub=rolled,
        order=[*outer, split_dim, *reversed(inner)],
        split_dim=split_dim,
        granule=granule,
        rows=rows,
    )
