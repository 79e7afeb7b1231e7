"""Tiling for assign_mul: its key is var's dtype."""

from ascend_kernels._tiling import update
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Body, Dense, Job, View
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.steps import Temp

KERNEL = Kernel("assign_mul", update.OPERANDS[:1], update.FLOAT_KEYS, ("factor", "rounding_seed"))


def job(var: View, chip: Chip, rounds: bool = False, bf16_factor: bool = False) -> Job:
    planes = 4 if rounds else var.dtype != "float32"
    dense = Dense(
        update.variant_name(var.dtype, rounds), Temp(planes), mode=int(bf16_factor), has_list_entry=True
    )
    return update.job(
        KERNEL,
        update.KEY_OF_FLOAT[var.dtype],
        var,
        working="float32",
        body=Body(width=4, mode=int(bf16_factor)),
        dense=None if var.negate else dense,
        rounds=rounds,
        chip=chip,
    )
