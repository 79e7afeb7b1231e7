"""assign_sub(var, value, *, alpha=1, rounding_seed=None), and its list form."""

from collections.abc import Sequence
from typing import Any

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import device_scalars, encoding, memory, operands
from ascend_kernels._calls.operands import DTYPE_OF_NUMBER, Number, Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.updates import UpdateCases
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import assign_sub as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import CASTABLE, FLOATS, INTEGERS, WIDTH
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import library


def _require_subtractable(name: str, dtype: str, var: str) -> None:
    if dtype == "bool":
        raise Refusal(RuntimeError, f"subtraction with a bool is not supported, and {name} is one")
    if dtype not in INTEGERS and not (dtype in FLOATS and var in FLOATS):
        raise Refusal(RuntimeError, f"{name} is {dtype}, so the result can't be cast to var's type {var}")


def _check(
    var: View, value: View | Scalar, alpha: View | Scalar, rounding_seed: View | Scalar | None
) -> None:
    operands.require_dtype("var", var.dtype, tiling.KEY_OF_DTYPE)
    if isinstance(value, View):
        operands.require_dtype("value", value.dtype, CASTABLE)
        _require_subtractable("value", value.dtype, var.dtype)
        operands.require_broadcast("value", value.shape, "var", var.shape)
    if isinstance(alpha, View):
        operands.require_0d("alpha", alpha)
    device_scalars.check_seed(rounding_seed, "var", var.dtype)


def _alpha_dtype(var: View, value: View | None) -> str:
    """The type that alpha must fit: fp32 for floats, and the wider of two integer types."""
    if var.dtype in FLOATS:
        return "float32"
    if value is None or not value.shape or value.dtype == var.dtype:
        return var.dtype
    width = max(var.width, value.width)
    return "int16" if width == 1 else f"int{8 * width}"


def _encode(
    dtype: str, alpha_dtype: str, alpha: Number = 1, value: Number | None = None, rounding_seed: int = 0
) -> bytes:
    constant = b""
    if value is not None:
        _require_subtractable("value", DTYPE_OF_NUMBER[type(value)], dtype)
        constant = encoding.constant("value", value, dtype, checked=False)
    _require_subtractable("alpha", DTYPE_OF_NUMBER[type(alpha)], alpha_dtype)
    # PyTorch adds -alpha * value, so that is what must fit.
    encoding.require_in_range("alpha", alpha, alpha_dtype, negated=WIDTH[alpha_dtype] < 8)
    return device_scalars.encode(rounding_seed, constant=constant, alpha=encoding.alpha(alpha, alpha_dtype))


def _is_scaled(alpha: View | Scalar) -> bool:
    return isinstance(alpha, View) or not alpha.is_one


def _prepare(
    chip: Chip, var: View, value: View | Scalar, alpha: View | Scalar, rounding_seed: View | Scalar | None
) -> Work:
    source = operands.tensor_or_none(value)
    memory.require_distinct_elements("var", var)
    rounds = rounding_seed is not None
    job = None if 0 in var.shape else tiling.job(var, source, _is_scaled(alpha), chip, rounds)
    encode = encoding.encoder(_encode, tiling.number_dtype(var, rounds), _alpha_dtype(var, source))
    return Work(job, encode, needs_inspection=not device_scalars.kernel_can_read(alpha, var))


def _twin(chip: Chip, var: View, value: View | Scalar, alpha: View | Scalar, *_: Any) -> costs.Cost:
    return costs.sub_(chip, var, operands.tensor_or_none(value), _is_scaled(alpha))


def _list_twin(
    chip: Chip, vars: Sequence[View], values: Sequence[View], alpha: View | Scalar, *_: Any
) -> costs.Cost:
    return costs.foreach_sub_(chip, vars, values, _is_scaled(alpha))


OPERATOR = library.register(
    Operator(
        name="assign_sub",
        signature=f"Tensor(a!) var, Tensor|Scalar value, *, Scalar|Tensor alpha=1, {device_scalars.SEED}",
        operands=("var", "value"),
        check=_check,
        inspect=device_scalars.inspect_update,
        prepare=_prepare,
        twin=_twin,
        cases=UpdateCases(
            "assign_sub", "alpha", lambda var, value, alpha: var - alpha * value
        ).floats_and_integers,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR, twin=_list_twin, inspect=device_scalars.inspect_update)
