"""Tiling for roll: its key names the class of shape. W is the last dimension and H the one before it."""

import math
from collections.abc import Sequence

from ascend_kernels._tiling import routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Dim, Job, Operand, View, normalise
from ascend_kernels._tiling.kernel import Kernel, Parameter, Role
from ascend_kernels._tiling.plan import BLOCK_BYTES

EMPTY_KEY = 60000
KEYS = {
    EMPTY_KEY: "empty: nothing is launched",
    50000: "W is shifted, and W is under 64 B or H x W is under a cache line",
    50001: "W is not shifted, and H x W is under a cache line",
    10000: "one dimension",
    20000: "a tile holds whole H x W planes",
    30000: "a tile holds whole rows, and W's split point is 32 B aligned or absent",
    30001: "a tile holds whole rows, and W's split point is unaligned",
    40000: "one row is larger than a tile",
}
KERNEL = Kernel("roll", (Parameter("y", Role.OUT), Parameter("x")), KEYS)


def _key(shape: Sequence[int], shifts: Sequence[int], width: int, chip: Chip) -> int:
    merged: list[tuple[int, int]] = []
    for size, shift in zip(shape, shifts, strict=True):
        if merged and not shift and not merged[-1][1]:
            merged[-1] = merged[-1][0] * size, 0
        elif size != 1:
            merged.append((size, shift))
    if len(merged) < 2:
        return 10000
    *outer, (height, _), (length, shift) = merged
    row = length * width
    if height * row < chip.line_bytes or (shift and row < 64):
        return 50000 if shift else 50001
    if height * row <= chip.tile_bytes and math.prod([size for size, _ in outer]) >= chip.cores:
        return 20000
    if row > chip.tile_bytes:
        return 40000
    return 30001 if (-shift % length) * width % BLOCK_BYTES else 30000


def _unravel(index: int, dims: Sequence[Dim]) -> tuple[Dim, ...]:
    return tuple(dim._replace(shift=index // dim.strides[0] % dim.size) for dim in dims)


def job(x: View, y: View, shifts: Sequence[int] | int, fills: bool, chip: Chip) -> Job:
    """`shifts` has one entry a dimension, or is one number for the flattened tensor and a contiguous y."""
    flat_shift = 0
    strides = y.strides, x.strides
    if isinstance(shifts, int):
        sizes: Sequence[int] = (math.prod(x.shape),)
        shifts = (shifts,)
    else:
        sizes = x.shape
    if fills and any(abs(shift) >= size for shift, size in zip(shifts, sizes, strict=True)):
        dims = normalise(y.shape, (y.strides, (0,) * len(y.shape)))
        return Job(KERNEL, 10000, dims, (Operand(x.width), Operand(x.width, (), True)))

    # With a fill, the sign says which end takes it.
    shifts = [shift if fills else shift % size for shift, size in zip(shifts, sizes, strict=True)]
    if len(sizes) == len(x.shape):
        dims = normalise(x.shape, strides, shifts)
    else:
        dims = normalise(x.shape, strides)
        if len(dims) == 1:
            dims = (dims[0]._replace(shift=shifts[0]),)
        elif shifts[0]:
            flat_shift = shifts[0]
            dims = _unravel(-flat_shift % sizes[0], dims)
    operands = Operand(x.width), Operand(x.width, routes.flip_signs(x.dtype, x.conjugate, x.negate))
    key = _key(sizes, shifts, x.width, chip)
    return Job(KERNEL, key, dims, operands, fills=fills and any(shifts), flat_shift=flat_shift)
