"""assign_mul(var, factor, *, rounding_seed=None), and its list form."""

import functools
from collections.abc import Sequence
from typing import Any

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import device_scalars, encoding, memory, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.assign_mul import cases
from ascend_kernels._tiling import assign_mul as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import library

_FACTOR_DTYPES = ("float32", "bfloat16")  # that the kernel reads
_inspect = functools.partial(device_scalars.inspect_update, dtypes=_FACTOR_DTYPES)


def _check(var: View, factor: View | Scalar, rounding_seed: View | Scalar | None) -> None:
    operands.require_dtype("var", var.dtype, TRAINING_FLOATS)
    device_scalars.check_real("factor", factor)
    device_scalars.check_seed(rounding_seed, "var", var.dtype)


def _encode(factor: Number = 0, rounding_seed: int = 0) -> bytes:
    """As in `mul_`, a factor too large for float32 becomes infinite."""
    return device_scalars.encode(alpha=encoding.alpha(factor, "float32"), seed=rounding_seed)


def _prepare(chip: Chip, var: View, factor: View | Scalar, rounding_seed: View | Scalar | None) -> Work:
    memory.require_distinct_elements("var", var)
    is_readable = device_scalars.kernel_can_read(factor, var, _FACTOR_DTYPES)
    bf16_factor = is_readable and isinstance(factor, View) and factor.dtype == "bfloat16"
    job = None if 0 in var.shape else tiling.job(var, chip, rounding_seed is not None, bf16_factor)
    return Work(job, encoding.encoder(_encode), needs_inspection=not is_readable)


def _twin(chip: Chip, var: View, factor: View | Scalar, *_: Any) -> costs.Cost:
    return costs.mul_(chip, var, operands.tensor_or_none(factor))


def _list_twin(chip: Chip, vars: Sequence[View], factor: View | Scalar, *_: Any) -> costs.Cost:
    return costs.foreach_mul_(chip, vars, operands.tensor_or_none(factor))


OPERATOR = library.register(
    Operator(
        name="assign_mul",
        signature=f"Tensor(a!) var, Scalar|Tensor factor, *, {device_scalars.SEED}",
        operands=("var",),
        check=_check,
        inspect=_inspect,
        prepare=_prepare,
        twin=_twin,
        cases=cases,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR, twin=_list_twin, inspect=_inspect)
