"""Tiling for assign: its key is the element's width, plus 10 when one element fills the destination."""

import math

from ascend_kernels._tiling import cast, routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import (
    Dense,
    Job,
    Operand,
    View,
    broadcast_strides,
    normalise,
    with_wider_elements,
)
from ascend_kernels._tiling.kernel import Kernel, OperandSpec, Role

_FILL = 10

KEYS = {
    **{width: f"copy of {width}-byte elements" for width in (1, 2, 4, 8, 16)},
    **{_FILL + width: f"fill with one {width}-byte element" for width in (1, 2, 4, 8, 16)},
}
KERNEL = Kernel("assign", (OperandSpec("ref", Role.OUT), OperandSpec("value")), KEYS)


_COPY = Dense("copy", only_moves=True, has_list_entry=True)
_FILL_BYTES = Dense("fill", only_moves=True)


def job(ref: View, value: View | None, chip: Chip, rounds: bool = False) -> Job:
    """None stands for a number, which the caller has put in the form that `ref` stores, or with `rounds`
    in that of a float32."""
    if (value.dtype != ref.dtype) if value else rounds:
        return cast.job(value, ref, chip, rounds)
    dims = normalise(ref.shape, (ref.strides, broadcast_strides(value, ref.shape)))
    if value is None:
        operands = Operand(ref.width), Operand(ref.width, constant=True)
        return Job(KERNEL, _FILL + ref.width, dims, operands, dense=_FILL_BYTES)
    route = routes.flip_signs(ref.dtype, ref.conjugate != value.conjugate, ref.negate != value.negate)
    key = ref.width + _FILL * (math.prod(value.shape) == 1)
    operands = Operand(ref.width), Operand(ref.width, route)
    return with_wider_elements(Job(KERNEL, key, dims, operands, dense=None if route else _COPY))
