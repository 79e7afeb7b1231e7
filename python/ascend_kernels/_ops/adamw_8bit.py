"""foreach_adamw_8bit(params, grads, exp_avg_codes, exp_avg_sq_codes, scales, steps, *, lr, ...)."""

import functools
from typing import Any

from ascend_kernels import _moment_codes
from ascend_kernels._calls.record import Operator, Work
from ascend_kernels._cases.adamw_8bit import cases
from ascend_kernels._ops import adamw
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import adamw_8bit as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides
from ascend_kernels._torch import autograd, library, sharding

_TENSORS = (
    "Tensor(a!) param, Tensor grad, Tensor(b!) exp_avg_code, Tensor(c!) exp_avg_sq_code, Tensor(d!) scale, "
    "Tensor step"
)


def _check(param: View, grad: View, exp_avg: View, exp_avg_sq: View, scale: View, *rest: Any) -> None:
    adamw.check_all_but_moments(param, grad, *rest)
    adamw.require_beside("exp_avg_code", exp_avg, param, ("uint8",))
    adamw.require_beside("exp_avg_sq_code", exp_avg_sq, param, ("uint8",))
    if scale.dtype != "uint8":
        raise Refusal(RuntimeError, f"scale is {scale.dtype}, but must be uint8")
    row_dims = min(max(len(scale.shape), 1), max(len(param.shape), 1)) - 1
    if scale.shape != (expected := _moment_codes.shape_of_rows(param.shape, row_dims)):
        raise Refusal(
            RuntimeError,
            f"scale has shape {list(scale.shape)}, but the blocks of {_moment_codes.BLOCK} in param, which "
            f"has shape {list(param.shape)}, need {list(expected)}",
        )


def _prepare(chip: Chip, *described: Any) -> Work:
    named = dict(zip(_MEMBER.names, described, strict=True))
    row_dims, has_seed = len(named["scale"].shape) - 1, named["rounding_seed"] is not None
    job = tiling.job(
        named["param"], named["grad"], row_dims, _moment_codes.BLOCK, named["maximize"], has_seed
    )
    return adamw.work(_MEMBER, named, job, None)


def _layouts_for(param: View, **_: Any) -> dict[str, View]:
    shape = _moment_codes.scales_shape(param.shape) or _moment_codes.shape_of_rows(param.shape, 0)
    codes = View(param.shape, param.strides, "uint8", 1)
    return {
        "params": param,
        "grads": param,
        "exp_avg_codes": codes,
        "exp_avg_sq_codes": codes,
        "scales": View(shape, contiguous_strides(shape), "uint8", 1),
        "steps": View((), (), "float32", 4),
    }


_MEMBER = Operator(
    name="adamw_8bit",
    signature=f"{_TENSORS}, *, {adamw.KEYWORDS}",
    operands=tuple(operand.name for operand in tiling.KERNEL.operands),
    check=_check,
    prepare=_prepare,
    autograd=autograd.update,
    dtensor=sharding.update,
    layouts_for=_layouts_for,
)
LIST_FORM = library.register_list_form(
    _MEMBER, inspect=functools.partial(adamw.inspect, _MEMBER), cases=cases
)
