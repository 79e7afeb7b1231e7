"""Tiling for roll: its key names the strategy that runs.

Put the dimensions in the result's memory order, and merge unshifted neighbours. W is then the last, and H the
one before it.
"""

import functools
import math
from collections.abc import Sequence

from ascend_kernels._tiling import routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Dense, Dim, Job, Operand, View, normalise, with_wider_elements
from ascend_kernels._tiling.kernel import Kernel, OperandSpec, Role
from ascend_kernels._tiling.plan import BLOCK_BYTES

EMPTY_KEY = 60000
KEYS = {
    EMPTY_KEY: "empty: nothing is launched",
    50000: "Gather rolls short rows in UB, and W is shifted",
    50001: "Gather rolls short rows in UB, and W is not shifted",
    10000: "one dimension, cut at the wrap",
    20000: "a tile spans whole H x W planes, cut at the wrap",
    30000: "a tile spans whole rows, and W's wrap is 32 B aligned or absent",
    30001: "a tile spans whole rows, and W's wrap is unaligned",
    40000: "a tile holds part of a row",
}
KERNEL = Kernel("roll", (OperandSpec("y", Role.OUT), OperandSpec("x")), KEYS)


def _key(
    shape: Sequence[tuple[int, int]], job: Job, width: int, tile: Sequence[int], rolled_in_ub: bool
) -> int:
    """`shape` has each dimension's size and shift, innermost first."""
    merged: list[tuple[int, int]] = []
    for size, shift in shape:
        if merged and not shift and not merged[-1][1]:
            merged[-1] = merged[-1][0] * size, 0
        elif size != 1:
            merged.append((size, shift))
    if rolled_in_ub:
        return 50000 if merged[0][1] else 50001
    if len(merged) < 2:
        return 10000
    (row, shift), (height, _), *outer = merged
    spanned = job.operands[0].width // width
    for dim, extent in zip(job.dims, tile, strict=True):
        spanned *= extent
        if extent < dim.size:
            break
    if spanned < row:
        return 40000
    if outer and spanned >= row * height:
        return 20000
    return 30001 if (-shift % row) * width % BLOCK_BYTES else 30000


def _unravel(index: int, dims: Sequence[Dim]) -> tuple[Dim, ...]:
    return tuple(dim._replace(shift=index // dim.strides[0] % dim.size) for dim in dims)


def job(x: View, y: View, shifts: Sequence[int] | int, fills: bool, chip: Chip) -> Job:
    """`shifts` has one entry a dimension, or is one number for the flattened tensor and a contiguous y."""
    is_flat = isinstance(shifts, int)
    sizes, shifts = ((math.prod(x.shape),), (shifts,)) if isinstance(shifts, int) else (x.shape, shifts)
    if fills and any(abs(shift) >= size for shift, size in zip(shifts, sizes, strict=True)):
        dims = normalise(y.shape, (y.strides, (0,) * len(y.shape)))
        return Job(KERNEL, 10000, dims, (Operand(x.width), Operand(x.width, constant=True)))

    # With a fill, the sign says which end takes it.
    shifts = [shift if fills else shift % size for shift, size in zip(shifts, sizes, strict=True)]
    fills, flat_shift = fills and any(shifts), 0
    dims = normalise(x.shape, (y.strides, x.strides), () if is_flat else shifts)
    if is_flat and len(dims) == 1:
        dims = (dims[0]._replace(shift=shifts[0]),)
    elif is_flat and shifts[0]:
        flat_shift = shifts[0]
        dims = _unravel(-flat_shift % sizes[0], dims)

    signs = routes.flip_signs(x.dtype, x.conjugate, x.negate)
    shape = [each[1:] for each in sorted(zip((1,) if is_flat else y.strides, sizes, shifts, strict=True))]
    plain = Job(
        KERNEL,
        key=10000,
        dims=dims,
        operands=(Operand(x.width), Operand(x.width, signs)),
        dense=None if signs else Dense("rows", mode=fills, only_moves=True),
        fills=fills,
        flat_shift=flat_shift,
    )
    widened = with_wider_elements(plain)
    return widened._replace(key_of_tile=functools.partial(_key, shape, widened, x.width))
