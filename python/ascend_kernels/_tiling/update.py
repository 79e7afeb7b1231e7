"""Tiling that the parameter updates share: var = f(var, sources), computed in a working dtype."""

from ascend_kernels._tiling import routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import Body, Dense, Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, OperandSpec, Role
from ascend_kernels._tiling.steps import Temp, step

OPERANDS = OperandSpec("var", Role.IN_OUT), OperandSpec("value")
KEY_OF_FLOAT = {"float16": 101, "bfloat16": 102, "float32": 103}
FLOAT_KEYS = {key: f"var is {dtype}" for dtype, key in KEY_OF_FLOAT.items()}


def variant_name(dtype: str, rounds: bool) -> str:
    """A float type's part in the name of an entry."""
    return TRAINING_FLOATS[dtype] + "sr" * rounds


def dense_floats(var: View, value: View, rounds: bool) -> Dense | None:
    """The entry of FloatUpdate, in common/floats.h."""
    if value.dtype not in TRAINING_FLOATS or var.negate or value.negate:
        return None
    variant = f"{variant_name(var.dtype, rounds)}_{TRAINING_FLOATS[value.dtype]}"
    planes = 4 if rounds else 1 if var.dtype == "float32" else 2
    return Dense(variant, Temp(planes), has_list_entry=True)


def job(
    kernel: Kernel,
    key: int,
    var: View,
    *sources: tuple[View | None, Operand],
    working: str,
    body: Body,
    dense: Dense | None,
    rounds: bool,
    chip: Chip,
) -> Job:
    """A source is a view, or None for a number, and an operand with its route to the `working` dtype."""
    signs = routes.flip_signs(var.dtype, False, var.negate)
    widen = routes.convert(var.dtype, working, chip.all_lanes)
    narrow = (step("RoundStochastically"),) if rounds else routes.convert(working, var.dtype, chip.all_lanes)
    strides = [var.strides, *(broadcast_strides(view, var.shape) for view, _ in sources)]
    dims = normalise(var.shape, strides, rounds=rounds)
    operands = Operand(var.width, signs + widen), *(operand for _, operand in sources)
    return Job(kernel, key, dims, operands, body=body, finish=narrow + signs, dense=dense)
