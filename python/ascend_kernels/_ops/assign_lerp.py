"""assign_lerp(var, value, weight, *, rounding_seed=None), and its list form."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import device_scalars, encoding, memory, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.updates import UpdateCases
from ascend_kernels._tiling import assign_lerp as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import library


def _check(var: View, value: View, weight: View | Scalar, rounding_seed: View | Scalar | None) -> None:
    operands.require_dtype("var", var.dtype, TRAINING_FLOATS)
    operands.require_dtype("value", value.dtype, TRAINING_FLOATS)
    operands.require_broadcast("value", value.shape, "var", var.shape)
    device_scalars.check_real("weight", weight)
    device_scalars.check_seed(rounding_seed, "var", var.dtype)


def _encode(weight: Number = 0, rounding_seed: int = 0) -> bytes:
    encoding.require_in_range("weight", weight, "float32")
    return device_scalars.encode(rounding_seed, alpha=encoding.alpha(weight, "float32"))


def _prepare(
    chip: Chip, var: View, value: View, weight: View | Scalar, rounding_seed: View | Scalar | None
) -> Work:
    memory.require_distinct_elements("var", var)
    job = None if 0 in var.shape else tiling.job(var, value, chip, rounds=rounding_seed is not None)
    return Work(
        job, encoding.encoder(_encode), needs_inspection=not device_scalars.kernel_can_read(weight, var)
    )


def _twin(chip: Chip, var: View, value: View, weight: View | Scalar, *_: Any) -> costs.Cost:
    return costs.lerp_(chip, var, value, operands.tensor_or_none(weight))


def _list_twin(chip: Chip, vars: Sequence[View], values: Sequence[View], *_: Any) -> costs.Cost:
    return costs.foreach_lerp_(chip, vars, values)


def _formula(var: Tensor, value: Tensor, weight: float) -> Tensor:
    """`torch.lerp` without its fused multiply-add."""
    if abs(weight) < 0.5:
        return var + weight * (value - var)
    return value - (1 - torch.tensor(weight, dtype=torch.float32)) * (value - var)


OPERATOR = library.register(
    Operator(
        name="assign_lerp",
        signature=f"Tensor(a!) var, Tensor value, Scalar|Tensor weight, *, {device_scalars.SEED}",
        operands=("var", "value"),
        check=_check,
        inspect=device_scalars.inspect_update,
        prepare=_prepare,
        twin=_twin,
        cases=UpdateCases("assign_lerp", "weight", _formula).floats,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR, twin=_list_twin, inspect=device_scalars.inspect_update)
