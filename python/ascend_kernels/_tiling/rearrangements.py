"""The ways to take an input from the order in which it was loaded to the destination's layout.

Each is a function. It returns None unless all that its instructions assume is true of the tile, and otherwise
says what is loaded and what room it needs. The first that applies is used, and Gather always does.
"""

import math
from typing import NamedTuple

from ascend_kernels._tiling import layout
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.layout import Copies, Source, Tile
from ascend_kernels._tiling.plan import BLOCK_BYTES, REPEAT_BYTES, ceil_div, round_up
from ascend_kernels._tiling.steps import Route, step
from ascend_kernels._tiling.walk import TRANSPOSED_ROWS

# A2's Gather keeps its repeat count in a byte, and silently fails past this many lanes.
_MAX_GATHER_LANES = 16383
# The 950 addresses 2-byte lanes with 17 bits.
_MAX_GATHER_BYTES = 1 << 17
# Enough lanes in a table to hide the cost of issuing each Gather.
_TABLE_LANES = 1024


class Load(NamedTuple):
    """An input as it is loaded, and the point of its route at which it is rearranged."""

    copies: Copies
    before: Route
    after: Route
    width: int  # of an element at that point


class Rearrangement(NamedTuple):
    name: str  # of its step
    load: Load
    period: int  # see Access in common/tiling.h
    period_bytes: int = 0
    room: int = 0  # elements that it writes, if more than the tile's
    temp_bytes: int = 0
    has_table: bool = False
    fill_slot: int = 0
    fits: bool = True  # if not, only a smaller tile will do


def _load(source: Source, copies: Copies, tile: Tile, at_end: bool = False, narrowest: bool = False) -> Load:
    """Rearrange where elements are 2 or 4 bytes: early, or late if that multiplies them."""
    route = source.route
    widths = [source.width] + [each.width * each.lanes for each in route]
    points = [index for index, width in enumerate(widths) if width in (2, 4)]
    points = points or [index for index, width in enumerate(widths) if width > 1] or [len(route)]
    if at_end:
        point = len(route)
    elif narrowest:
        point = min(points, key=widths.__getitem__)
    else:
        point = points[-1] if 2 * copies.count <= tile.count else points[0]
    before, after = route[:point], route[point:]
    if at_end:
        before += (step("AppendFill", widths[point]),)
    if widths[point] == 1:  # A2 has no lanes of one byte.
        before, after = (*before, step("U8ToHalf")), (step("HalfToU8"), *after)
    return Load(copies, before, after, max(2, widths[point]))


def broadcast(source: Source, load: Load, tile: Tile, chip: Chip) -> Rearrangement | None:
    """One value for each row, or for the whole tile: Brcb makes a block of each, and Copy repeats it."""
    if not any(source.strides):
        row = round_up(tile.count, BLOCK_BYTES // load.width)
    elif layout.is_one_value_a_row(source):
        row = tile.pitch[-1]
    else:
        return None
    is_long_on_host = chip.packs_bursts and row * load.width >= REPEAT_BYTES
    if load.width > 4 or (row * load.width % BLOCK_BYTES and not is_long_on_host):
        return None
    return Rearrangement("Broadcast", load, period=row, temp_bytes=ceil_div(tile.count, row) * BLOCK_BYTES)


def repeat(source: Source, load: Load, tile: Tile, chip: Chip) -> Rearrangement | None:
    """The inner axes as loaded, over and over: each instruction doubles what is there."""
    loaded = load.copies.pitch
    axes = len(loaded) - loaded.count(0)
    # The pitch in UB decides, not the stride in GM: rows with gaps are loaded at a pitch of their own.
    if not 0 < axes < len(loaded) or loaded[:axes] != tile.pitch[:axes]:
        return None
    period = tile.pitch[axes]
    if period * load.width % chip.row_alignment:
        return None
    assert load.copies.count <= period, "one copy must end before the next begins"
    return Rearrangement("Repeat", load, period=period)


def spread(source: Source, load: Load, tile: Tile, chip: Chip) -> Rearrangement | None:
    """For a destination with a gap after every element, which takes a block each: Brcb alone."""
    slot = tile.pitch[0]
    if load.width > 4 or slot * load.width % BLOCK_BYTES:
        return None
    if tuple([pitch * slot for pitch in load.copies.pitch]) != tile.pitch:
        return None
    return Rearrangement("Spread", load, period=slot, room=round_up(load.copies.count, 8) * slot)


def transpose(source: Source, load: Load, tile: Tile, chip: Chip) -> Rearrangement | None:
    """Columns: TransDataTo5HD turns 16 at a time, some 25 times as fast as A2's Gather."""
    if (
        not layout.is_columns(source, tile.extents, chip)
        or tile.pitch[0] != 1
        or tile.pitch[1] % TRANSPOSED_ROWS
    ):
        return None
    row_length, rows = tile.extents
    copies = layout.in_own_order(source, tile.extents, chip, TRANSPOSED_ROWS)
    copies = copies._replace(count=copies.pitch[0] * round_up(row_length, TRANSPOSED_ROWS))
    load = _load(source, copies, tile, narrowest=True)
    if load.width > 4:
        return None
    assert copies.pitch[1] == 1 and copies.pitch[0] % TRANSPOSED_ROWS == 0, "columns must start on blocks"
    return Rearrangement(
        "Transpose", load, period=row_length, room=tile.pitch[1] * round_up(rows, TRANSPOSED_ROWS)
    )


def gather(load: Load, tile: Tile, is_periodic: bool, fill_slot: int = 0) -> Rearrangement:
    """Anything, by a table of offsets that each core builds once.

    If all indices of the outermost axis are alike, the table covers a few, and its base moves on.
    """
    lanes = ceil_div(load.width, 4)
    period, period_bytes = tile.count * lanes, 0
    if is_periodic:
        aligned = BLOCK_BYTES // math.gcd(BLOCK_BYTES, tile.pitch[-1] * load.width)
        indices = round_up(ceil_div(_TABLE_LANES, tile.pitch[-1] * lanes), aligned)
        if indices < tile.extents[-1]:
            period, period_bytes = (
                indices * tile.pitch[-1] * lanes,
                indices * load.copies.pitch[-1] * load.width,
            )
    fits = (
        period <= _MAX_GATHER_LANES and (load.copies.count + REPEAT_BYTES) * load.width <= _MAX_GATHER_BYTES
    )
    return Rearrangement(
        "Gather",
        load,
        period=period,
        period_bytes=period_bytes,
        has_table=True,
        fill_slot=fill_slot,
        fits=fits,
    )


def choose(source: Source, tile: Tile, chip: Chip) -> Rearrangement:
    load = _load(source, layout.in_own_order(source, tile.extents, chip), tile)
    for way in (broadcast, repeat, spread, transpose):
        if found := way(source, load, tile, chip):
            return found
    return gather(load, tile, is_periodic=True)


def roll(source: Source, tile: Tile, rolls_outermost: bool, fills: bool, chip: Chip) -> Rearrangement:
    """Short rows are rolled by Gather's table. A fill is one more element, after those that were loaded."""
    copies = layout.in_own_order(source, tile.extents, chip)
    if not fills:
        return gather(_load(source, copies, tile), tile, is_periodic=not rolls_outermost)
    fill_slot = round_up(copies.count, BLOCK_BYTES // source.width)
    copies = copies._replace(count=fill_slot + REPEAT_BYTES // source.width)
    return gather(_load(source, copies, tile, at_end=True), tile, is_periodic=False, fill_slot=fill_slot)
