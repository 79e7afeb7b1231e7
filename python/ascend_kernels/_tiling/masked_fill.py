"""Tiling for masked_fill: its key is CANN's code for the dtype, and keys of one width share their code."""

from ascend_kernels._tiling import cast, routes
from ascend_kernels._tiling.job import Job, Operand, View, broadcast_strides, normalise

KEY_OF_DTYPE = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "float64": 11,
    "bool": 12,
    "complex64": 16,
    "complex128": 17,
    "bfloat16": 27,
    "complex32": 33,
    "float8_e5m2": 35,
    "float8_e4m3fn": 36,
}
KEYS = {key: f"x is {dtype}" for dtype, key in KEY_OF_DTYPE.items()}


def job(x: View, mask: View, value: View | None, z: View, invert: bool, native: bool) -> Job:
    """None stands for a number, which the caller has put in the form that `z` stores."""
    fill = Operand(z.width, (), True)
    if value is not None:
        value, route = cast.read_as(value, z.dtype, native)
        fill = Operand(value.width, route + routes.flip_signs(z.dtype, z.conjugate, z.negate))
    operands = (
        Operand(x.width, routes.flip_signs(x.dtype, x.conjugate != z.conjugate, x.negate != z.negate)),
        Operand(1, routes.keep_mask(x.width, invert, native)),
        fill,
        Operand(z.width),
    )
    dims = normalise(z.shape, [broadcast_strides(view, z.shape) for view in (x, mask, None, z)], 3)
    return Job("masked_fill", KEY_OF_DTYPE[x.dtype], dims, operands, 3, True, body_result=True)
