"""Derivatives, in both modes.

Each op is linear in its differentiable inputs, so its derivatives are these same ops, and higher orders
follow. As with the twins, an absent gradient stays absent: zeros in its place would let an optimiser
decay a weight that took no part.

A rule takes the op's name, `below` (the rest of the call) and the op's arguments.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.types import Number

from ascend_kernels import _api
from ascend_kernels._torch import internals
from ascend_kernels._torch.internals import Kernel


def _cast_gradient(gradient: Tensor, dtype: torch.dtype) -> Tensor:
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real
    return gradient if gradient.dtype == dtype else _api.cast(gradient, dtype)


class Cast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dtype: torch.dtype, below: Kernel) -> Any:
        ctx.set_materialize_grads(False)
        ctx.source, ctx.target = x.dtype, dtype
        return below(x, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        return None if gradient is None else _cast_gradient(gradient, ctx.source), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        with internals.forward_mode_on():
            return _api.cast(tangent, ctx.target)


class Roll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, shifts: Sequence[int], dims: Sequence[int], fill: Number | None, below: Kernel
    ) -> Any:
        ctx.set_materialize_grads(False)
        ctx.shifts, ctx.dims, ctx.fill = shifts, dims, None if fill is None else 0
        return below(x, shifts, dims, fill=fill)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        if gradient is not None:
            gradient = _api.roll(gradient, [-shift for shift in ctx.shifts], ctx.dims, fill=ctx.fill)
        return gradient, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        with internals.forward_mode_on():
            return _api.roll(tangent, ctx.shifts, ctx.dims, fill=ctx.fill)


def _save_masked_fill(ctx: Any, x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(mask)
    ctx.save_for_forward(x, mask)
    ctx.invert = invert
    ctx.value_dtype = value.dtype if isinstance(value, Tensor) else None


def _masked_fill_gradients(ctx: Any, gradient: Tensor | None) -> Any:
    if gradient is None:
        return (None,) * 5
    (mask,) = ctx.saved_tensors
    of_x = of_value = None
    if ctx.needs_input_grad[0]:
        # Autograd sums this over the dims along which x was broadcast.
        of_x = _api.masked_fill(gradient, mask, 0, invert=ctx.invert)
    if ctx.needs_input_grad[2]:
        # Selected, not multiplied: a NaN outside the mask must not reach the sum.
        filled = _api.masked_fill(gradient, mask, 0, invert=not ctx.invert)
        of_value = _cast_gradient(filled.sum(), ctx.value_dtype)
    return of_x, None, of_value, None, None


def _masked_fill_tangent(ctx: Any, fill: Kernel, of_x: Tensor | None, of_value: Tensor | None) -> Any:
    x, mask = ctx.saved_tensors
    if of_x is None:
        of_x, fill = torch.zeros_like(x), _api.masked_fill
    with internals.forward_mode_on():
        return fill(of_x, mask, 0 if of_value is None else of_value, invert=ctx.invert)


class MaskedFill(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool, below: Kernel
    ) -> Any:
        _save_masked_fill(ctx, x, mask, value, invert)
        return below(x, mask, value, invert=invert)

    backward = staticmethod(_masked_fill_gradients)

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor | None, _mask: None, of_value: Tensor | None, *_: None) -> Any:
        return _masked_fill_tangent(ctx, _api.masked_fill, of_x, of_value)


class MaskedFillInPlace(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool, below: Kernel
    ) -> Any:
        _save_masked_fill(ctx, x, mask, value, invert)
        below(x, mask, value, invert=invert)
        ctx.mark_dirty(x)
        return x

    backward = staticmethod(_masked_fill_gradients)

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor | None, _mask: None, of_value: Tensor | None, *_: None) -> Any:
        return _masked_fill_tangent(ctx, _api.masked_fill_, of_x, of_value)


def _differentiable(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def cast(name: str, below: Kernel, x: Tensor, dtype: torch.dtype) -> Any:
    if not (_differentiable(x.dtype) and _differentiable(dtype)):
        return below(x, dtype)
    return internals.record(Cast, x, dtype, below)


def roll(
    name: str,
    below: Kernel,
    x: Tensor,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Number | None = None,
) -> Any:
    return internals.record(Roll, x, shifts, dims, fill, below)


def masked_fill(
    name: str, below: Kernel, x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False
) -> Any:
    if not _differentiable(x.dtype):
        return below(x, mask, value, invert=invert)
    return internals.record(MaskedFill, x, mask, value, invert, below)


def masked_fill_(
    name: str, below: Kernel, x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False
) -> None:
    if not _differentiable(x.dtype) or x.is_inference():
        below(x, mask, value, invert=invert)
        return
    if torch.is_grad_enabled() and internals.any_requires_grad(x, value):
        obstacle = internals.why_not_rewritable(x)
        if obstacle:
            raise RuntimeError(f"{name}: x is {obstacle}, and is being used in an in-place operation")
        if mask.is_inference():
            raise RuntimeError(f"{name}: mask is an inference tensor, which cannot be saved for backward")
    internals.record(MaskedFillInPlace, x, mask, value, invert, below)


def update(name: str, below: Kernel, destination: Any, value: Any, **kwargs: Any) -> None:
    """Refuse a parameter update that autograd would have to see."""
    for role, operand in (("the destination", destination), ("the value", value)):
        for index, tensor in enumerate(operand if isinstance(operand, list) else [operand]):
            if not isinstance(tensor, Tensor):
                continue
            which = f"{role} at index {index}" if isinstance(operand, list) else role
            if tensor.requires_grad and torch.is_grad_enabled():
                raise RuntimeError(
                    f"{name}: {which} requires grad, but a parameter update is not differentiable. "
                    "Call it under torch.no_grad()."
                )
            if internals.has_tangent(tensor):
                raise RuntimeError(
                    f"{name}: {which} has a forward-mode tangent, but a parameter update is not "
                    "differentiable. Detach it first."
                )
    below(destination, value, **kwargs)
