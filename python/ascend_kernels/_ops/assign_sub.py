"""assign_sub(var, value, *, alpha=1), and its list form."""

from ascend_kernels._calls import memory, numbers, operands
from ascend_kernels._calls.operands import DTYPE_OF_NUMBER, Number, Scalar
from ascend_kernels._calls.record import Operator, Work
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


def _check(var: View, value: View | Scalar, alpha: Scalar) -> None:
    operands.require_dtype("var", var.dtype, tiling.KEY_OF_DTYPE)
    if isinstance(value, View):
        operands.require_dtype("value", value.dtype, CASTABLE)
        _require_subtractable("value", value.dtype, var.dtype)
        operands.require_broadcast("value", value.shape, "var", var.shape)


def _alpha_dtype(var: View, value: View | None) -> str:
    """The type that alpha must fit: fp32 for floats, and the wider of two integer types."""
    if var.dtype in FLOATS:
        return "float32"
    if value is None or not value.shape or value.dtype == var.dtype:
        return var.dtype
    width = max(var.width, value.width)
    return "int16" if width == 1 else f"int{8 * width}"


def _encode(dtype: str, alpha_dtype: str, alpha: Number, value: Number | None = None) -> bytes:
    constant = numbers.NO_CONSTANT
    if value is not None:
        _require_subtractable("value", DTYPE_OF_NUMBER[type(value)], dtype)
        constant = numbers.constant("value", value, dtype, checked=False)
    _require_subtractable("alpha", DTYPE_OF_NUMBER[type(alpha)], alpha_dtype)
    # PyTorch adds -alpha * value, so that is what must fit.
    numbers.require_in_range("alpha", alpha, alpha_dtype, negated=WIDTH[alpha_dtype] < 8)
    return constant + numbers.alpha(alpha, alpha_dtype)


def _prepare(chip: Chip, var: View, value: View | Scalar, alpha: Scalar) -> Work:
    source = operands.tensor_or_none(value)
    memory.require_distinct_elements("var", var)
    job = None if 0 in var.shape else tiling.job(var, source, not alpha.is_one, chip)
    return Work(job, numbers.encoder(_encode, var.dtype, _alpha_dtype(var, source)))


OPERATOR = library.register(
    Operator(
        name="assign_sub",
        signature="Tensor(a!) var, Tensor|Scalar value, *, Scalar alpha=1",
        operands=("var", "value"),
        check=_check,
        prepare=_prepare,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR)
