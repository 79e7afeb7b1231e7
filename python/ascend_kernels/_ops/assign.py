"""assign(ref, value, *, rounding_seed=None), and its list form."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import call, device_scalars, encoding, memory, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.assign import cases
from ascend_kernels._ops import cast
from ascend_kernels._tiling import assign as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import library


def _check(ref: View, value: View | Scalar, rounding_seed: View | Scalar | None) -> None:
    if isinstance(value, View):
        operands.require_castable("value", value.dtype, "ref", ref.dtype)
        operands.require_broadcast("value", value.shape, "ref", ref.shape)
    device_scalars.check_seed(rounding_seed, "ref", ref.dtype)


def _inspect(ref: Tensor, value: Any, rounding_seed: Any) -> tuple[Any, ...]:
    """A CPU tensor beside an NPU one travels as a number, but is converted as any tensor is: unchecked."""
    if isinstance(value, Tensor) and operands.is_host_scalar(value, ref.device):
        value = call.run(cast.OPERATOR, value, ref.dtype if rounding_seed is None else torch.float32)
    return ref, value, rounding_seed


def _encode_for_rounding(is_checked: bool, value: Number = 0, rounding_seed: int = 0) -> bytes:
    """The kernel rounds a number too, from float32."""
    if is_checked:
        encoding.require_in_range("value", value, "bfloat16")
    return device_scalars.encode(rounding_seed, constant=encoding.constant("value", value, "float32"))


def _prepare(chip: Chip, ref: View, value: View | Scalar, rounding_seed: View | Scalar | None) -> Work:
    source, rounds = operands.tensor_or_none(value), rounding_seed is not None
    # As with fill_, a number may go into an expanded tensor: every writer agrees.
    memory.require_distinct_elements("ref", ref, allow_expanded=source is None and not rounds)
    job = None if 0 in ref.shape else tiling.job(ref, source, chip, rounds)
    in_tensor = isinstance(value, Scalar) and value.in_tensor
    if rounds:
        encode = encoding.encoder(_encode_for_rounding, not in_tensor)
    else:
        encode = encoding.NO_NUMBERS if source else encoding.value_encoder(ref)
    return Work(
        job,
        encode,
        warning=operands.warning_for(source.dtype, ref.dtype) if source else "",
        needs_inspection=in_tensor and value.dtype != ("float32" if rounds else ref.dtype),
    )


def _twin(chip: Chip, ref: View, value: View | Scalar, *_: Any) -> costs.Cost:
    return costs.copy_(chip, ref, value) if isinstance(value, View) else costs.fill_(chip, ref)


def _list_twin(chip: Chip, refs: Sequence[View], values: Sequence[View], *_: Any) -> costs.Cost:
    return costs.foreach_copy_(chip, refs, values)


OPERATOR = library.register(
    Operator(
        name="assign",
        signature=f"Tensor(a!) ref, Tensor|Scalar value, *, {device_scalars.SEED}",
        operands=("ref", "value"),
        check=_check,
        inspect=_inspect,
        prepare=_prepare,
        twin=_twin,
        cases=cases,
        **library.UPDATE_RULES,
    )
)
LIST_FORM = library.register_list_form(OPERATOR, twin=_list_twin)
