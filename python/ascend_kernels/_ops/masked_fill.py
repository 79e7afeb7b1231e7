"""masked_fill(x, mask, value, *, invert=False), and its in-place form."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import call, encoding, memory, operands
from ascend_kernels._calls.operands import Number, Scalar
from ascend_kernels._calls.record import RESULT, Gradient, Operator, Saved, Work
from ascend_kernels._cases.masked_fill import cases, in_place_cases
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._ops import cast
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import masked_fill as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides
from ascend_kernels._torch import autograd, batching, library, sharding
from ascend_kernels._torch.batching import BatchDim

_ops = torch.ops.ascend_kernels


def _broadcast(x: tuple[int, ...], mask: tuple[int, ...]) -> tuple[int, ...]:
    if operands.is_symbolic(x + mask):
        return tuple(torch.broadcast_shapes(x, mask))
    if x == mask:
        return x
    rank = max(len(x), len(mask))
    pairs = list(zip((1,) * (rank - len(x)) + x, (1,) * (rank - len(mask)) + mask, strict=True))
    if not all(a == b or a == 1 or b == 1 for a, b in pairs):
        raise Refusal(RuntimeError, f"mask of shape {list(mask)} does not broadcast with x's shape {list(x)}")
    return tuple([a if a == b or b == 1 else b for a, b in pairs])


def _check(x: View, mask: View, value: View | Scalar, invert: bool) -> None:
    """The shapes are compared when the result's is worked out."""
    operands.require_dtype("x", x.dtype, tiling.KEY_OF_DTYPE)
    if mask.dtype != "bool":
        raise Refusal(RuntimeError, f"only boolean masks are supported, but mask has dtype {mask.dtype}")
    if isinstance(value, View):
        operands.require_0d("value", value)
        operands.require_castable("value", value.dtype, "x", x.dtype)


def _check_in_place(x: View, mask: View, value: View | Scalar, invert: bool) -> None:
    _check(x, mask, value, invert)
    operands.require_broadcast("mask", mask.shape, "x", x.shape)


def _inspect(x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool) -> tuple[Any, ...]:
    # On an NPU this would mean waiting for the value, so there it is converted as cast would.
    if isinstance(value, Tensor) and value.is_cpu and value.dtype != x.dtype:
        encoding.require_in_range("value", call.read_number("value", value), operands.dtype_name(x.dtype))
    return x, mask, value, invert


def _fill(chip: Chip, x: View, mask: View, value: View | Scalar, invert: bool, result: View | None) -> Work:
    z, source = result or x, operands.tensor_or_none(value)
    job = None if 0 in z.shape else tiling.job(x, mask, source, z, invert, chip)
    if source:
        return Work(job, result=result, needs_inspection=source.dtype != x.dtype and chip.name == "cpu")
    return Work(job, encoding.value_encoder(z), result)


def _prepare(chip: Chip, x: View, mask: View, value: View | Scalar, invert: bool) -> Work:
    shape = _broadcast(x.shape, mask.shape)
    return _fill(chip, x, mask, value, invert, View(shape, contiguous_strides(shape), x.dtype, x.width))


def _prepare_in_place(chip: Chip, x: View, mask: View, value: View | Scalar, invert: bool) -> Work:
    memory.require_distinct_elements("x", x)
    return _fill(chip, x, mask, value, invert, None)


def _twin(
    fill: Callable[..., costs.Cost], chip: Chip, x: View, mask: View, value: Any, invert: bool, *_: Any
) -> costs.Cost:
    inversion = [costs.logical_not(chip, mask)] * invert
    return costs.in_turn([*inversion, fill(chip, x, mask, operands.tensor_or_none(value))])


def _fake_result(x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool) -> Tensor:
    return x.new_empty(_broadcast(tuple(x.shape), tuple(mask.shape)))


def _gradient(x: View, mask: View, value: View | Scalar, invert: bool) -> Gradient:
    return Gradient(_ops.masked_fill.Scalar, (Saved("mask"), 0, invert))


def _save(ctx: Any, x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(mask)
    ctx.save_for_forward(x, mask)
    ctx.invert = invert
    ctx.value_dtype = value.dtype if isinstance(value, Tensor) else None


def _backward(ctx: Any, gradient: Tensor | None) -> Any:
    if gradient is None:
        return (None,) * 5
    (mask,) = ctx.saved_tensors
    of_x = of_value = None
    if ctx.needs_input_grad[0]:
        # Autograd sums this over the dims along which x was broadcast.
        of_x = _ops.masked_fill(gradient, mask, 0, invert=ctx.invert)
    if ctx.needs_input_grad[2]:
        # Selected, not multiplied: a NaN outside the mask must not reach the sum.
        filled = _ops.masked_fill(gradient, mask, 0, invert=not ctx.invert)
        of_value = cast.gradient_in(ctx.value_dtype, filled.sum())
    return of_x, None, of_value, None, None


def _tangent(ctx: Any, of_x: Tensor | None, of_value: Tensor | None, in_place: bool) -> Any:
    x, mask = ctx.saved_tensors
    fill = 0 if of_value is None else of_value
    if of_x is None:
        of_x, in_place = torch.zeros_like(x), False
    with internals.forward_mode_on():
        if not in_place:
            return _ops.masked_fill(of_x, mask, fill, invert=ctx.invert)
        _ops.masked_fill_(of_x, mask, fill, invert=ctx.invert)
        return of_x


class MaskedFill(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, value: Any, invert: bool, below: DispatchKernel) -> Any:
        _save(ctx, x, mask, value, invert)
        return below(x, mask, value, invert=invert)

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor | None, _mask: None, of_value: Tensor | None, *_: None) -> Any:
        return _tangent(ctx, of_x, of_value, in_place=False)


class MaskedFillInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, value: Any, invert: bool, below: DispatchKernel) -> Any:
        _save(ctx, x, mask, value, invert)
        below(x, mask, value, invert=invert)
        ctx.mark_dirty(x)
        return x

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, of_x: Tensor | None, _mask: None, of_value: Tensor | None, *_: None) -> Any:
        return _tangent(ctx, of_x, of_value, in_place=True)


def _autograd(
    name: str, below: DispatchKernel, x: Tensor, mask: Tensor, value: Any, *, invert: bool = False
) -> Any:
    if not autograd.differentiable(x.dtype):
        return below(x, mask, value, invert=invert)
    return internals.record(MaskedFill, x, mask, value, invert, below)


def _autograd_in_place(
    name: str, below: DispatchKernel, x: Tensor, mask: Tensor, value: Any, *, invert: bool = False
) -> None:
    if not autograd.differentiable(x.dtype) or x.is_inference():
        below(x, mask, value, invert=invert)
        return
    if torch.is_grad_enabled() and (x.requires_grad or getattr(value, "requires_grad", False)):
        obstacle = internals.why_not_rewritable(x)
        if obstacle:
            raise RuntimeError(f"{name}: x is {obstacle}, and is being used in an in-place operation")
        if mask.is_inference():
            raise RuntimeError(f"{name}: mask is an inference tensor, which cannot be saved for backward")
    internals.record(MaskedFillInPlace, x, mask, value, invert, below)


def _select_per_sample(name: str, x: Tensor, mask: Tensor, values: Tensor, rank: int, invert: bool) -> Tensor:
    """Fill each sample with its own value. The kernel takes one value a launch, so `where` does this."""
    if values.dim() != 1:
        raise RuntimeError(f"{name}: value must be a 0-d tensor, but it has {values.dim() - 1} dims")
    if mask.dtype != torch.bool:
        raise RuntimeError(f"{name}: mask must be bool, but it is {mask.dtype}")
    values = batching.align(values.to(x.device, x.dtype), 0, rank)
    return torch.where(mask, x, values) if invert else torch.where(mask, values, x)


def _vmap(
    name: str,
    info: Any,
    in_dims: Sequence[BatchDim],
    x: Tensor,
    mask: Tensor,
    value: Any,
    *,
    invert: bool = False,
) -> tuple[Tensor, BatchDim]:
    x_dim, mask_dim, value_dim = in_dims
    rank = max(batching.sample_rank(x, x_dim), batching.sample_rank(mask, mask_dim))
    x, mask = batching.align(x, x_dim, rank), batching.align(mask, mask_dim, rank)
    if value_dim is not None:
        return _select_per_sample(name, x, mask, value, rank, invert), 0
    return _ops.masked_fill(x, mask, value, invert=invert), 0


def _fill_by_copy(x: Tensor, mask: Tensor, value: Any, **kwargs: Any) -> None:
    """Run masked_fill_ under a torch.func transform.

    `grad` and `jvp` must refuse a write to a tensor that the function captured, or its derivative is
    lost. They check only ops that return what they wrote, so `copy_` makes the write.
    """
    try:
        operands.require_broadcast("mask", tuple(mask.shape), "x", tuple(x.shape))
        x.copy_(_ops.masked_fill(x, mask, value, **kwargs))
    except (Refusal, RuntimeError) as error:
        raise RuntimeError(f"masked_fill_: {error}") from None
    torch.autograd.graph.increment_version(x)  # the older vmap's copy_ bumps only the tensor that x wraps


OPERATOR = library.register(
    Operator(
        name="masked_fill",
        signature="Tensor x, Tensor mask, Tensor|Scalar value, *, bool invert=False",
        operands=(RESULT, "x", "mask", "value"),
        check=_check,
        inspect=_inspect,
        prepare=_prepare,
        twin=functools.partial(_twin, costs.masked_fill),
        elementwise=True,
        fake_result=_fake_result,
        autograd=_autograd,
        gradient=_gradient,
        vmap=_vmap,
        dtensor=sharding.elementwise,
        cases=cases,
    )
)
library.register(
    Operator(
        name="masked_fill_",
        signature="Tensor(a!) x, Tensor mask, Tensor|Scalar value, *, bool invert=False",
        operands=("x", "x", "mask", "value"),
        check=_check_in_place,
        inspect=_inspect,
        prepare=_prepare_in_place,
        twin=functools.partial(_twin, costs.masked_fill_),
        elementwise=True,
        autograd=_autograd_in_place,
        gradient=_gradient,
        dtensor=sharding.update,
        cases=in_place_cases,
        other_kernels=dict.fromkeys(internals.TRANSFORM_KEYS, _fill_by_copy),
    )
)
