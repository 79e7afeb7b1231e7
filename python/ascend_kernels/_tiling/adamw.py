"""Tiling for AdamW: its key is the parameter's dtype. It has dense entries alone."""

import math

from ascend_kernels._tiling import update
from ascend_kernels._tiling.job import Dense, Dim, Job, Operand, View
from ascend_kernels._tiling.kernel import Extent, Kernel, OperandSpec, Role
from ascend_kernels._tiling.plan import REPEAT_BYTES
from ascend_kernels._tiling.steps import Temp

KERNEL = Kernel(
    "adamw",
    (
        *(OperandSpec(name, Role.IN_OUT) for name in ("param", "exp_avg", "exp_avg_sq")),
        OperandSpec("grad"),
        OperandSpec("step", extent=Extent.MEMBER),
    ),
    {key: f"param is {dtype}" for dtype, key in update.KEY_OF_FLOAT.items()},
    device_scalars=("lr", "grad_scale", "found_inf"),
)


def job(param: View, grad: View, moment: View, maximize: bool, has_seed: bool) -> Job:
    """For tensors without gaps that all have their elements in one order."""
    rounds = has_seed and param.dtype == "bfloat16"
    variant = "_".join(
        [
            update.variant_name(param.dtype, rounds),
            update.variant_name(grad.dtype, False),
            update.variant_name(moment.dtype, rounds and moment.dtype == "bfloat16"),
        ]
    )
    dense = dense_entry(variant, param, moment.width, maximize, rounds)
    return Job(
        KERNEL,
        update.KEY_OF_FLOAT[param.dtype],
        (Dim(math.prod(param.shape), (1, 1, 1, 1), position_stride=int(rounds)),),
        tuple(Operand(view.width) for view in (param, moment, moment, grad)),
        dense=dense,
    )


def dense_entry(variant: str, param: View, moment_width: int, maximize: bool, rounds: bool) -> Dense:
    planes = 1 + (min(param.width, moment_width) < 4) + (moment_width < 4) + rounds
    return Dense(
        variant,
        Temp(planes),
        mode=int(maximize),
        has_list_entry=True,
        fixed_bytes=(planes + 1) * REPEAT_BYTES,  # for the body to stagger its planes
        streams=rounds,
    )
