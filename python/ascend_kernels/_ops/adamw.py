"""foreach_adamw(params, grads, exp_avgs, exp_avg_sqs, steps, *, lr, ...). Only the list form is an op."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import device_scalars, encoding, memory, operands
from ascend_kernels._calls.operands import Scalar
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.adamw import cases
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import adamw as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import Job, View, contiguous_strides, is_dense
from ascend_kernels._torch import library

KEYWORDS = (
    "Scalar|Tensor lr, Scalar beta1=0.9, Scalar beta2=0.999, Scalar eps=1e-08, Scalar weight_decay=0.01, "
    "bool maximize=False, Tensor? grad_scale=None, Tensor? found_inf=None, Scalar? rounding_seed=None"
)
_TENSORS = "Tensor(a!) param, Tensor grad, Tensor(b!) exp_avg, Tensor(c!) exp_avg_sq, Tensor step"


def require_beside(name: str, view: View, param: View, dtypes: Sequence[str]) -> None:
    if view.dtype not in dtypes:
        allowed = " or ".join(dict.fromkeys(dtypes))
        raise Refusal(RuntimeError, f"{name} is {view.dtype}, but must be {allowed} to suit param")
    if view.shape != param.shape:
        raise Refusal(RuntimeError, f"{name} has shape {list(view.shape)}, but param has {list(param.shape)}")


def _require_float32_number(name: str, view: View) -> None:
    operands.require_0d(name, view)
    if view.dtype != "float32":
        raise Refusal(RuntimeError, f"{name} must be a float32 tensor, but is {view.dtype}")


def check_all_but_moments(
    param: View,
    grad: View,
    step: View,
    lr: View | Scalar,
    beta1: Scalar,
    beta2: Scalar,
    eps: Scalar,
    weight_decay: Scalar,
    maximize: bool,
    grad_scale: View | None,
    found_inf: View | None,
    rounding_seed: Scalar | None,
) -> None:
    operands.require_dtype("param", param.dtype, TRAINING_FLOATS)
    require_beside("grad", grad, param, ("float32", "bfloat16") if param.width == 4 else (param.dtype,))
    for name, view in ("step", step), ("grad_scale", grad_scale), ("found_inf", found_inf):
        if view is not None:
            _require_float32_number(name, view)
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps, "weight_decay": weight_decay}
    for name, number in numbers.items():
        device_scalars.check_real(name, number)
    device_scalars.check_seed(rounding_seed)


def _check(param: View, grad: View, exp_avg: View, exp_avg_sq: View, *rest: Any) -> None:
    check_all_but_moments(param, grad, *rest)
    require_beside("exp_avg", exp_avg, param, (param.dtype, "float32"))
    require_beside("exp_avg_sq", exp_avg_sq, param, (param.dtype, "float32"))
    if exp_avg.dtype != exp_avg_sq.dtype:
        raise Refusal(RuntimeError, f"exp_avg is {exp_avg.dtype}, but exp_avg_sq is {exp_avg_sq.dtype}")


def _encode(
    beta1: float, beta2: float, eps: float, weight_decay: float, lr: float = 0, rounding_seed: int = 0
) -> bytes:
    for name, beta in ("beta1", beta1), ("beta2", beta2):
        if not 0 <= beta < 1:
            raise Refusal(ValueError, f"{name} must be at least 0 and less than 1, but is {beta}")
    for name, number in ("lr", lr), ("eps", eps), ("weight_decay", weight_decay):
        if not 0 <= number < math.inf:
            raise Refusal(ValueError, f"{name} must be finite and not negative, but is {number}")
    floats = lr, 1 - beta1, 1 - beta2, eps, weight_decay, 1  # as in AdamWScalars
    packed = b"".join([encoding.float_bytes(number, "float32") for number in floats])
    return packed + encoding.seed_bytes(rounding_seed)


def work(member: Operator, named: dict[str, Any], job: Job, strides: tuple[int, ...] | None) -> Work:
    """The kernel takes every tensor as one run of memory, so one that lies otherwise is copied.

    `strides` are those that tensors of the parameter's shape must have. With None, all must be contiguous.
    """
    param, encode = named["param"], encoding.encoder(_encode)
    needs_inspection = not device_scalars.kernel_can_read(named["lr"], param)
    if 0 in param.shape:
        return Work(None, encode, needs_inspection=needs_inspection)
    copies = []
    for parameter, (name, view) in enumerate(named.items()):
        if parameter in member.written:
            memory.require_distinct_elements(name, view)
        if isinstance(view, View) and name != "lr":
            plain = view._replace(
                strides=(view.shape and strides) or contiguous_strides(view.shape), negate=False
            )
            if view.negate or memory.moving_dims(view) != memory.moving_dims(plain):
                copies.append((parameter, plain))
    return Work(job, encode, needs_inspection=needs_inspection, copies=tuple(copies))


def _prepare(chip: Chip, *described: Any) -> Work:
    named = dict(zip(_MEMBER.names, described, strict=True))
    param, has_seed = named["param"], named["rounding_seed"] is not None
    job = tiling.job(param, named["grad"], named["exp_avg"], named["maximize"], has_seed)
    return work(_MEMBER, named, job, param.strides if is_dense(param) else None)


def inspect(member: Operator, *arguments: Any) -> tuple[Any, ...]:
    at = member.names.index("lr")
    return *arguments[:at], device_scalars.readable(arguments[at], arguments[0]), *arguments[at + 1 :]


def _twin(chip: Chip, *described: Any) -> costs.Cost:
    return costs.fused_adamw_(chip, *described[:4])


_MEMBER = Operator(
    name="adamw",
    signature=f"{_TENSORS}, *, {KEYWORDS}",
    operands=tuple(operand.name for operand in tiling.KERNEL.operands),
    check=_check,
    prepare=_prepare,
    twin=_twin,
    **library.UPDATE_RULES,
)
LIST_FORM = library.register_list_form(_MEMBER, inspect=functools.partial(inspect, _MEMBER), cases=cases)
