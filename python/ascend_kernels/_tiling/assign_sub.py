"""Tiling for assign_sub: its key is var's dtype. Routes bring both operands to one working dtype."""

from ascend_kernels._tiling import cast, routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import FLOATS, WIDTH
from ascend_kernels._tiling.job import Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, Parameter, Role

KEY_OF_DTYPE = {
    "float16": 101,
    "bfloat16": 102,
    "float32": 103,
    "int8": 104,
    "int32": 105,
    "int64": 106,
    "uint8": 107,
    "int16": 108,
}
KEYS = {key: f"var is {dtype}" for dtype, key in KEY_OF_DTYPE.items()}
KERNEL = Kernel("assign_sub", (Parameter("var", Role.IN_OUT), Parameter("value")), KEYS)


def _working_dtype(var: str, value: str, scaled: bool, native: bool) -> str:
    if var in FLOATS:
        has_lanes = var == "float16" or native
        return var if has_lanes and value == var and not scaled else "float32"
    # Neither chip multiplies bytes, and A2 does not subtract them.
    return "int16" if WIDTH[var] == 1 and (scaled or not native) else var


def job(var: View, value: View | None, scaled: bool, chip: Chip) -> Job:
    """None stands for a number of var's dtype. `scaled` means that alpha is not 1."""
    native = chip.all_lanes
    source = value or View((), (), var.dtype, var.width)
    # As in PyTorch, only a float with dimensions keeps more precision than var has.
    keeps_precision = source.dtype in FLOATS and (source.shape != () or var.shape == ())
    rounded = source.dtype if keeps_precision else var.dtype
    # The kernel takes any route on var to mean that it was widened.
    working = "float32" if var.negate else _working_dtype(var.dtype, rounded, scaled, native)

    _, route = cast.read_as(source, rounded, native)
    route += routes.convert(rounded, working, native)
    planes = routes.WORD_PLANES if working == "int64" and not native else 0
    if scaled:
        name = "ScaleFloat" if working in FLOATS else "ScaleInteger"
        route += (routes.Op(name, WIDTH[working], in_place=True, planes=planes),)
    signs = routes.flip_signs(var.dtype, False, var.negate)
    operands = (
        Operand(var.width, signs + routes.convert(var.dtype, working, native)),
        Operand(source.width, route, value is None),
    )
    dims = normalise(var.shape, (var.strides, broadcast_strides(value, var.shape)))
    finish = routes.convert(working, var.dtype, native) + signs
    return Job(KERNEL, KEY_OF_DTYPE[var.dtype], dims, operands, True, finish, planes)
