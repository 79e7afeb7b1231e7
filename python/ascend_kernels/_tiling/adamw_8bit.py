"""Tiling for AdamW with 8-bit moments: its key is the parameter's dtype. It has dense entries alone."""

import math

from ascend_kernels._tiling import adamw, update
from ascend_kernels._tiling.job import Dim, Job, Operand, View
from ascend_kernels._tiling.kernel import Extent, Kernel, OperandSpec, Role
from ascend_kernels._tiling.plan import REPEAT_BYTES

KERNEL = Kernel(
    "adamw_8bit",
    (
        *(OperandSpec(name, Role.IN_OUT) for name in ("param", "exp_avg_code", "exp_avg_sq_code")),
        OperandSpec("scale", Role.IN_OUT, Extent.BLOCK),
        OperandSpec("grad"),
        OperandSpec("step", extent=Extent.MEMBER),
    ),
    adamw.KERNEL.keys,
    adamw.KERNEL.device_scalars,
)


def job(param: View, grad: View, row_dims: int, block: int, maximize: bool, has_seed: bool) -> Job:
    """For contiguous tensors whose first `row_dims` dims count rows. See adamw_8bit/rows.h."""
    rows, row_length = math.prod(param.shape[:row_dims]), math.prod(param.shape[row_dims:])
    padding = -row_length % block if rows > 1 else 0
    rounds_param = has_seed and param.dtype == "bfloat16"
    variant = f"{update.variant_name(param.dtype, rounds_param)}_{update.variant_name(grad.dtype, False)}"
    dense = adamw.dense_entry(variant, param, 1, maximize, rounds=True)
    return Job(
        KERNEL,
        update.KEY_OF_FLOAT[param.dtype],
        (Dim(rows * (row_length + padding), (1,) * 5, position_stride=1),),
        (Operand(param.width), Operand(1), Operand(1), Operand(1, span=block), Operand(grad.width)),
        # The blocks' maxima are found in whole repeats of halves. Rows of whole blocks need not be known.
        dense=dense._replace(block=REPEAT_BYTES // 2, row_length=row_length if padding else 0),
    )
