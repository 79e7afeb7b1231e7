"""Tiling for assign_lerp: its key is var's dtype."""

from ascend_kernels._tiling import cast, update
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Body, Job, Operand, View
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.steps import Temp

KERNEL = Kernel("assign_lerp", update.OPERANDS, update.FLOAT_KEYS, ("weight", "rounding_seed"))


def job(var: View, value: View, chip: Chip, rounds: bool = False) -> Job:
    _, route = cast.read_as(value, "float32", chip)
    return update.job(
        KERNEL,
        update.KEY_OF_FLOAT[var.dtype],
        var,
        (value, Operand(value.width, route)),
        working="float32",
        body=Body(width=4, temp=Temp(1)),
        dense=update.dense_floats(var, value, rounds),
        rounds=rounds,
        chip=chip,
    )
