"""roll(x, shifts, dims=[], *, fill=None)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import encoding, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import RESULT, Gradient, Operator, Work
from ascend_kernels._cases.roll import cases
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import roll as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides
from ascend_kernels._torch import library, sharding
from ascend_kernels._torch.forms import Form

_ops = torch.ops.ascend_kernels


def _check(x: View, shifts: Sequence[int], dims: Sequence[int], fill: Scalar | None) -> None:
    if not shifts:
        raise Refusal(RuntimeError, "`shifts` required")
    if len(shifts) != (len(dims) or 1):
        raise Refusal(
            RuntimeError, f"shifts and dims must align, but there are {len(shifts)} and {len(dims)}"
        )
    rank = len(x.shape)
    for dim in dims:
        # PyTorch does not look at the dims of an empty tensor.
        if not -rank <= dim < rank and 0 not in x.shape:
            valid = f"expected to be in range of [{-rank}, {rank - 1}]" if rank else "x has no dimensions"
            raise Refusal(IndexError, f"Dimension out of range in dims ({valid}, but got {dim})")


def _result_strides(x: View, dims: Sequence[int]) -> tuple[int, ...]:
    """Contiguous, as PyTorch's result is, unless x is channels-last."""
    plain = contiguous_strides(x.shape)
    if not dims or len(x.shape) not in (4, 5):
        return plain
    batch, *spatial, channel = contiguous_strides((x.shape[0], *x.shape[2:], x.shape[1]))
    last = batch, channel, *spatial
    return last if _has_strides(x, last) and not _has_strides(x, plain) else plain


def _holds(condition: bool) -> bool:
    """While tracing, a size that depends on data cannot be compared. It is then taken to differ."""
    try:
        return bool(condition)
    except RuntimeError:
        return False


def _has_strides(x: View, strides: Sequence[int]) -> bool:
    return all(
        _holds(size == 1) or _holds(a == b) for size, a, b in zip(x.shape, x.strides, strides, strict=True)
    )


def _encode(dtype: str, fill: Number) -> bytes:
    return encoding.constant("fill", fill, dtype)


def _prepare(chip: Chip, x: View, shifts: Sequence[int], dims: Sequence[int], fill: Scalar | None) -> Work:
    job, result = None, View(x.shape, _result_strides(x, dims), x.dtype, x.width)
    if 0 not in x.shape:
        totals = [0] * len(x.shape)
        for shift, dim in zip(shifts, dims, strict=False):
            totals[dim] += shift
        job = tiling.job(x, result, totals if dims else shifts[0], fill is not None, chip)
    return Work(job, encoding.NO_NUMBERS if fill is None else encoding.encoder(_encode, x.dtype), result)


def _twin(
    chip: Chip, x: View, shifts: Sequence[int], dims: Sequence[int], fill: Any, result: View
) -> costs.Cost:
    steps = [costs.roll(chip, x, dims)]
    if fill is not None:
        if not dims or not x.shape:
            result, dims = result._replace(shape=(math.prod(x.shape),), strides=(1,)), [0]
        for shift, dim in zip(shifts, dims, strict=False):
            shape = list(result.shape)
            shape[dim] = min(abs(shift), shape[dim])
            steps.append(costs.fill_(chip, result._replace(shape=tuple(shape))))
    return costs.in_turn(steps)


def _fake_result(x: Tensor, shifts: Sequence[int], dims: Sequence[int], fill: Number | None) -> Tensor:
    return x.new_empty_strided(x.shape, _result_strides(operands.view_of("x", x), dims))


def _gradient(x: View, shifts: Sequence[int], dims: Sequence[int], fill: Scalar | None) -> Gradient | None:
    if -(1 << 63) in shifts:  # it has no negative
        return None
    return Gradient(_ops.roll.default, ([-shift for shift in shifts], dims, None if fill is None else 0))


class Roll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        shifts: Sequence[int],
        dims: Sequence[int],
        fill: Number | None,
        below: DispatchKernel,
    ) -> Any:
        ctx.set_materialize_grads(False)
        ctx.shifts, ctx.dims, ctx.fill = shifts, dims, None if fill is None else 0
        return below(x, shifts, dims, fill=fill)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        if gradient is not None:
            gradient = _ops.roll(gradient, [-shift for shift in ctx.shifts], ctx.dims, fill=ctx.fill)
        return gradient, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        with internals.forward_mode_on():
            return _ops.roll(tangent, ctx.shifts, ctx.dims, fill=ctx.fill)


def _autograd(
    name: str,
    below: DispatchKernel,
    x: Tensor,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Any = None,
) -> Any:
    return internals.record(Roll, x, shifts, dims, fill, below)


def _vmap(
    name: str,
    info: Any,
    in_dims: Sequence[Any],
    x: Tensor,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Number | None = None,
) -> tuple[Tensor, int]:
    x = x.movedim(in_dims[0], 0)
    rank = x.dim() - 1
    if not dims:
        samples = x.flatten(1) if rank else x[:, None]
        return _ops.roll(samples, shifts, 1, fill=fill).reshape(x.shape), 0
    for dim in dims:
        if not -rank <= dim < rank:
            raise IndexError(f"{name}: dim {dim} is out of range for a tensor of {rank} dims")
    return _ops.roll(x, shifts, [dim % rank + 1 for dim in dims], fill=fill), 0


def _dtensor(
    name: str,
    form: Form,
    whole: Tensor,
    x: Any,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Number | None = None,
) -> Tensor:
    rolled = {dim % max(x.dim(), 1) for dim in dims} if dims else range(x.dim())
    return sharding.unary(
        name,
        lambda shard, _: form.op(shard, shifts, dims, fill=fill),
        whole,
        x,
        linear=fill is None,
        whole_dims=rolled,
    )


OPERATOR = library.register(
    Operator(
        name="roll",
        signature="Tensor x, SymInt[1] shifts, int[1] dims=[], *, Scalar? fill=None",
        operands=(RESULT, "x"),
        check=_check,
        prepare=_prepare,
        twin=_twin,
        fake_result=_fake_result,
        autograd=_autograd,
        gradient=_gradient,
        vmap=_vmap,
        dtensor=_dtensor,
        cases=cases,
    )
)
