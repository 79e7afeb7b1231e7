"""cast(x, dtype, *, rounding_seed=None)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import device_scalars, encoding, operands
from ascend_kernels._calls.operands import Scalar
from ascend_kernels._calls.record import RESULT, Gradient, Operator, Work
from ascend_kernels._cases.cast import cases
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._tiling import cast as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides, is_dense
from ascend_kernels._torch import autograd, library, sharding
from ascend_kernels._torch.batching import BatchDim
from ascend_kernels._torch.forms import Form

_ops = torch.ops.ascend_kernels


def _check(x: View, dtype: torch.dtype, rounding_seed: View | Scalar | None) -> None:
    operands.require_castable("x", x.dtype, "the result", operands.dtype_name(dtype))
    device_scalars.check_seed(rounding_seed, "the result", operands.dtype_name(dtype))


def _result_strides(x: View) -> tuple[int, ...]:
    """Those of `empty_like`: a dense tensor's own, or else dense ones in the same order."""
    if x.strides == contiguous_strides(x.shape) or 0 in x.shape or is_dense(x):
        return x.strides
    # Innermost first. A broadcast dim has no order, so the others are sorted past it.
    order = list(reversed(range(len(x.shape))))
    for start in range(1, len(order)):
        moving = start
        for position in reversed(range(start)):
            inner, outer = ((x.strides[order[at]], x.shape[order[at]]) for at in (position, moving))
            if 0 < inner[0] < outer[0]:
                break
            if outer[0] and inner > outer:
                order[position], order[moving], moving = order[moving], order[position], position
    strides, filled = [0] * len(order), 1
    for dim in order:
        strides[dim], filled = filled, filled * x.shape[dim]
    return tuple(strides)


def _encode(rounding_seed: int = 0) -> bytes:
    return device_scalars.encode(seed=rounding_seed)


def _prepare(chip: Chip, x: View, dtype: torch.dtype, rounding_seed: View | Scalar | None) -> Work:
    result = View(x.shape, _result_strides(x), operands.dtype_name(dtype), dtype.itemsize)
    job = None if 0 in x.shape else tiling.job(x, result, chip, rounds=rounding_seed is not None)
    encode = encoding.NO_NUMBERS if rounding_seed is None else encoding.encoder(_encode)
    return Work(job, encode, result, warning=operands.warning_for(x.dtype, result.dtype))


def _fake_result(x: Tensor, dtype: torch.dtype, rounding_seed: Any) -> Tensor:
    return torch.empty_like(x, dtype=dtype)


def gradient_in(dtype: torch.dtype, gradient: Tensor) -> Any:
    """Return the gradient of a tensor of `dtype` that was converted."""
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real
    return gradient if gradient.dtype == dtype else _ops.cast(gradient, dtype)


def _gradient(x: View, dtype: torch.dtype, rounding_seed: View | Scalar | None) -> Gradient | None:
    source = getattr(torch, x.dtype)
    if dtype == source:
        return Gradient(None, ())
    both_real = dtype.is_floating_point and source.is_floating_point
    return Gradient(_ops.cast.default, (source, None)) if both_real else None


class Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dtype: torch.dtype, below: DispatchKernel) -> Any:
        ctx.set_materialize_grads(False)
        ctx.source, ctx.target = x.dtype, dtype
        return below(x, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        return None if gradient is None else gradient_in(ctx.source, gradient), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        with internals.forward_mode_on():
            return _ops.cast(tangent, ctx.target)


def _autograd(
    name: str, below: DispatchKernel, x: Tensor, dtype: torch.dtype, *seed: Any, **named_seed: Any
) -> Any:
    def rest(x: Tensor, dtype: torch.dtype) -> Any:
        return below(x, dtype, *seed, **named_seed)

    if not (autograd.differentiable(x.dtype) and autograd.differentiable(dtype)):
        return rest(x, dtype)
    return internals.record(Cast, x, dtype, rest)


def _vmap(
    name: str, info: Any, in_dims: Sequence[BatchDim], x: Tensor, dtype: torch.dtype, **seed: Any
) -> Any:
    return _ops.cast(x, dtype, **seed), in_dims[0]


def _dtensor(
    name: str, form: Form, whole: Tensor, x: Any, dtype: torch.dtype, *seed: Any, **named_seed: Any
) -> Tensor:
    # As with `.to`, partial sums stay partial between float types. Truncation does not distribute over a sum.
    linear = x.dtype == dtype or (x.dtype.is_floating_point and dtype.is_floating_point)

    def cast(shard: Tensor, placements: Sequence[Any]) -> Any:
        return sharding.call_on_shard(form, (shard, dtype, *seed), named_seed, x.device_mesh, placements)

    return sharding.unary(name, cast, whole, x, linear=linear)


OPERATOR = library.register(
    Operator(
        name="cast",
        signature=f"Tensor x, ScalarType dtype, *, {device_scalars.SEED}",
        operands=(RESULT, "x"),
        check=_check,
        prepare=_prepare,
        twin=lambda chip, x, dtype, seed, result: costs.copy_(chip, result, x),
        elementwise=True,
        fake_result=_fake_result,
        autograd=_autograd,
        gradient=_gradient,
        vmap=_vmap,
        dtensor=_dtensor,
        cases=cases,
    )
)
