"""Tiling for masked_fill: its key is CANN's code for the dtype, and keys of one width share their code."""

from ascend_kernels._tiling import cast, routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import DTYPES
from ascend_kernels._tiling.job import Body, Dense, Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, OperandSpec, Role
from ascend_kernels._tiling.steps import Temp, step

KEY_OF_DTYPE = {name: dtype.cann_code for name, dtype in DTYPES.items()}
KEYS = {key: f"x is {dtype}" for dtype, key in KEY_OF_DTYPE.items()}
KERNEL = Kernel(
    "masked_fill",
    (OperandSpec("z", Role.OUT), OperandSpec("x"), OperandSpec("mask"), OperandSpec("value")),
    KEYS,
)


# The bits of the body's mode, as in masked_fill.h.
_INVERT, _HALF_MASK, _VALUE_TILE = 1, 2, 4


def job(x: View, mask: View, value: View | None, z: View, invert: bool, chip: Chip) -> Job:
    """None stands for a number, which the caller has put in the form that `z` stores."""
    dims = normalise(z.shape, [broadcast_strides(view, z.shape) for view in (z, x, mask, None)])
    signs = routes.flip_signs(x.dtype, x.conjugate != z.conjugate, x.negate != z.negate)
    fill = Operand(z.width, constant=True)
    if value is not None:
        value, route = cast.read_as(value, z.dtype, chip)
        fill = Operand(value.width, route + routes.flip_signs(z.dtype, z.conjugate, z.negate))

    selects = chip.all_lanes and z.width <= 8
    # Logic starts from halves, and so does every rearrangement, so such a mask is widened once for both.
    half_mask = not selects or dims[0].strides[:3:2] != (1, 1)
    operands = (
        Operand(z.width),
        Operand(x.width, signs, may_be_written=x == z),
        Operand(1, (step("U8ToHalf"),) if half_mask else ()),
        fill,
    )
    temp = Temp(1, 1) if selects else Temp(2, max(2, z.width))
    mode = _INVERT * invert + _HALF_MASK * half_mask + _VALUE_TILE * (value is not None)
    body = Body(z.width, mode, temp, reads_constant=True)
    dense = None if signs or value else Dense(f"b{8 * z.width}", temp, _INVERT * invert, reads_constant=True)
    return Job(KERNEL, KEY_OF_DTYPE[x.dtype], dims, operands, body=body, dense=dense)
