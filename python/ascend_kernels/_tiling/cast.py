"""Tiling for cast: its key names the scratch buffers that the dtype pair's route needs."""

import functools

from ascend_kernels._tiling import routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import COMPLEX_PART
from ascend_kernels._tiling.job import Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, Parameter, Role
from ascend_kernels._tiling.scratch import assign_slots

# Key: how many 2-byte and 4-byte buffers, smallest layout first.
_LAYOUTS = {1: (0, 0), 5: (1, 0), 2: (0, 1), 3: (2, 0), 6: (1, 1), 4: (3, 0), 7: (3, 1)}
_BITS_COPIED = 8
_MORE_SCRATCH = 9

KEYS = {
    **{key: f"scratch for {two} 2-byte and {four} 4-byte buffers" for key, (two, four) in _LAYOUTS.items()},
    _BITS_COPIED: "bits copied unchanged",
    _MORE_SCRATCH: "more scratch than the other layouts hold",
}
KERNEL = Kernel("cast", (Parameter("y", Role.OUT), Parameter("x")), KEYS)


@functools.cache
def _key(route: routes.Steps) -> int:
    if not route:
        return _BITS_COPIED
    slots = assign_slots(route, True).widths
    needs = {
        width: slots.count(width) + max(op.planes * op.lanes * (op.plane_width == width) for op in route)
        for width in (2, 4, 8, 16)
    }
    for key, (two, four) in _LAYOUTS.items():
        if needs[2] <= two and needs[4] <= four and needs[8] == needs[16] == 0:
            return key
    return _MORE_SCRATCH


def read_as(source: View, target: str, native: bool) -> tuple[View, routes.Steps]:
    """The memory to read, and the route from it to plain values of dtype `target`."""
    if source.dtype in COMPLEX_PART and target not in COMPLEX_PART and target != "bool":
        strides = tuple(2 * stride for stride in source.strides)
        source = View(
            source.shape, strides, COMPLEX_PART[source.dtype], source.width // 2, False, source.negate
        )
    signs = routes.flip_signs(source.dtype, source.conjugate, source.negate)
    return source, signs + routes.convert(source.dtype, target, native)


def job(x: View, y: View, chip: Chip) -> Job:
    x, route = read_as(x, y.dtype, chip.all_lanes)
    route += routes.flip_signs(y.dtype, y.conjugate, y.negate)
    dims = normalise(y.shape, (y.strides, broadcast_strides(x, y.shape)))
    return Job(KERNEL, _key(route), dims, (Operand(y.width), Operand(x.width, route)))
