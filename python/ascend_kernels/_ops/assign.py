"""assign(ref, value), and its list form."""

from typing import Any

from torch import Tensor

from ascend_kernels._calls import call, memory, numbers, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._ops import cast
from ascend_kernels._tiling import assign as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import library


def _check(ref: View, value: View | Scalar) -> None:
    if isinstance(value, View):
        operands.require_castable("value", value.dtype, "ref", ref.dtype)
        operands.require_broadcast("value", value.shape, "ref", ref.shape)


def _inspect(ref: Tensor, value: Tensor | Number) -> tuple[Any, ...]:
    """A CPU tensor beside an NPU one travels as a number, but is converted as any tensor is: unchecked."""
    if isinstance(value, Tensor) and operands.is_host_scalar(value, ref.device):
        return ref, call.run(cast.OPERATOR, value, ref.dtype)
    return ref, value


def _encode(dtype: str, conjugate: bool, negate: bool, value: Number) -> bytes:
    return numbers.constant("value", value, dtype, conjugate, negate)


def _prepare(chip: Chip, ref: View, value: View | Scalar) -> Work:
    source = operands.tensor_or_none(value)
    # As with fill_, a number may go into an expanded tensor: every writer agrees.
    memory.require_distinct_elements("ref", ref, allow_expanded=source is None)
    job = None if 0 in ref.shape else tiling.job(ref, source, chip)
    if source:
        return Work(job, warning=operands.warning_for(source.dtype, ref.dtype))
    encode = numbers.encoder(_encode, ref.dtype, ref.conjugate, ref.negate)
    return Work(
        job,
        encode,
        needs_inspection=isinstance(value, Scalar) and value.in_tensor and value.dtype != ref.dtype,
    )


OPERATOR = library.register(
    Operator(
        name="assign",
        signature="Tensor(a!) ref, Tensor|Scalar value",
        operands=("ref", "value"),
        check=_check,
        inspect=_inspect,
        prepare=_prepare,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR)
