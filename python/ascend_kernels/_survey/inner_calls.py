"""The hooked calls that torch_npu's kernel for an op would make, for a survey of other tensors than an NPU's.

On a chip, `to` ends in a `copy_`, for example. PyTorch's CPU kernels make many more copies for their own use,
so a survey cannot look into them as it does into torch_npu's.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat.internals import Overload

aten = torch.ops.aten

InnerCalls = list[tuple[Overload, tuple[Any, ...]]]


def _copy(result: Tensor, x: Tensor, *_: Any) -> InnerCalls:
    return [(aten.copy_.default, (result, x))]


def _view_gradient(view: Overload) -> Callable[..., InnerCalls]:
    """Zeros, and then the gradient in the part that was viewed."""
    return lambda result, gradient, _sizes, *where: [
        (aten.zero_.default, (result,)),
        (aten.copy_.default, (view(result, *where), gradient)),
    ]


def _masked_fill(overload: Overload) -> Callable[..., InnerCalls]:
    return lambda result, x, mask, value: [
        *_copy(result, x.expand_as(result)),
        (overload, (result, mask, value)),
    ]


# From an op's result and positional arguments, the hooked calls that are all of its work on a chip.
_INNER_CALLS: dict[Overload, Callable[..., InnerCalls]] = {
    aten._to_copy.default: _copy,
    aten.clone.default: _copy,
    aten.slice_backward.default: _view_gradient(aten.slice.Tensor),
    aten.select_backward.default: _view_gradient(aten.select.int),
    aten.diagonal_backward.default: _view_gradient(aten.diagonal.default),
    aten.zeros_like.default: lambda result, _: [(aten.zero_.default, (result,))],
    aten.ones_like.default: lambda result, _: [(aten.fill_.Scalar, (result, 1))],
    aten.full_like.default: lambda result, _, value: [(aten.fill_.Scalar, (result, value))],
    aten.masked_fill.Scalar: _masked_fill(aten.masked_fill_.Scalar),
    aten.masked_fill.Tensor: _masked_fill(aten.masked_fill_.Tensor),
}


def inner_calls(op: Overload, result: Any, args: Sequence[Any]) -> InnerCalls:
    if op in _INNER_CALLS:
        return _INNER_CALLS[op](result, *args)
    if op in (aten.index_put_.default, aten.index_put.default):
        # x[mask] = number
        x, (mask, *more), value, *accumulate = args
        if not (more or any(accumulate) or mask is None) and mask.dtype == torch.bool and not value.dim():
            fill = aten.masked_fill_.Scalar, (result, mask[(..., *[None] * (x.dim() - mask.dim()))], 0)
            return [fill] if op is aten.index_put_.default else [*_copy(result, x), fill]
    return []
