"""Tiling for masked_fill: its key is CANN's code for the dtype, and keys of one width share their code."""

from ascend_kernels._tiling import cast, routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import DTYPES
from ascend_kernels._tiling.job import Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, Parameter, Role

KEY_OF_DTYPE = {name: dtype.cann_code for name, dtype in DTYPES.items()}
KEYS = {key: f"x is {dtype}" for dtype, key in KEY_OF_DTYPE.items()}
KERNEL = Kernel(
    "masked_fill", (Parameter("z", Role.OUT), Parameter("x"), Parameter("mask"), Parameter("value")), KEYS
)


def job(x: View, mask: View, value: View | None, z: View, invert: bool, chip: Chip) -> Job:
    """None stands for a number, which the caller has put in the form that `z` stores."""
    fill = Operand(z.width, (), True)
    if value is not None:
        value, route = cast.read_as(value, z.dtype, chip.all_lanes)
        fill = Operand(value.width, route + routes.flip_signs(z.dtype, z.conjugate, z.negate))
    operands = (
        Operand(z.width),
        Operand(x.width, routes.flip_signs(x.dtype, x.conjugate != z.conjugate, x.negate != z.negate)),
        Operand(1, routes.keep_mask(x.width, invert, chip.all_lanes)),
        fill,
    )
    dims = normalise(z.shape, [broadcast_strides(view, z.shape) for view in (z, x, mask, None)])
    return Job(KERNEL, KEY_OF_DTYPE[x.dtype], dims, operands, True, body_result=True)
