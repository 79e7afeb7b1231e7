"""Which calls reach the drop-in's hooks from inside another operator.

On a chip, few do: `to` ends in a `copy_`, for example. PyTorch's CPU kernels make many more copies for their
own use, where torch_npu's hand the whole job to CANN. `survey` and `simulate` must not count those.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, Overload
from ascend_kernels._drop_in.hooks import HOOKS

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
INNER_CALLS: dict[Overload, Callable[..., InnerCalls]] = {
    aten._to_copy.default: _copy,
    aten.clone.default: _copy,
    aten.slice_backward.default: _view_gradient(aten.slice.Tensor),
    aten.select_backward.default: _view_gradient(aten.select.int),
    aten.diagonal_backward.default: _view_gradient(aten.diagonal.default),
    aten.zeros_like.default: lambda result, _: [(aten.zero_.default, (result,))],
    aten.full_like.default: lambda result, _, value: [(aten.fill_.Scalar, (result, value))],
    aten.masked_fill.Scalar: _masked_fill(aten.masked_fill_.Scalar),
    aten.masked_fill.Tensor: _masked_fill(aten.masked_fill_.Tensor),
}


def inner_calls(op: Overload, result: Tensor, args: Sequence[Any]) -> InnerCalls:
    if op in INNER_CALLS:
        return INNER_CALLS[op](result, *args)
    if op in (aten.index_put_.default, aten.index_put.default):
        # x[mask] = number
        x, (mask, *more), value, *accumulate = args
        if not (more or any(accumulate) or mask is None) and mask.dtype == torch.bool and not value.dim():
            fill = aten.masked_fill_.Scalar, (result, mask[(..., *[None] * (x.dim() - mask.dim()))], 0)
            return [fill] if op is aten.index_put_.default else [*_copy(result, x), fill]
    return []


class _ThreadState(threading.local):
    reaches_a_chip: bool | None = None  # None outside the ops above and the hooked ones


_state = _ThreadState()


@contextlib.contextmanager
def reaching_a_chip(reaches: bool) -> Iterator[None]:
    earlier, _state.reaches_a_chip = _state.reaches_a_chip, reaches
    try:
        yield
    finally:
        _state.reaches_a_chip = earlier


def would_reach_a_chip(if_unmarked: bool) -> bool:
    """Whether the call that a hook has just met on CPU tensors would also be made on NPU tensors."""
    if _state.reaches_a_chip is None:
        return if_unmarked or torch.is_inference_mode_enabled()  # which skips the marks
    return _state.reaches_a_chip


def mark_outermost_calls(library: torch.library.Library) -> None:
    """Make `would_reach_a_chip` work. A call from inside a kernel skips autograd, and so these marks."""

    def mark(op: Overload, finish: Kernel) -> Kernel:
        def kernel(*args: Any, **kwargs: Any) -> Any:
            with reaching_a_chip(True):
                return finish(op, *args, **kwargs)

        return internals.hide_from_dynamo(kernel)

    for op in INNER_CALLS.keys() | {op for op, hook in HOOKS.items() if not hook.served_on_a_draw}:
        if op in (aten.zeros_like.default, aten.full_like.default):  # Factories always skip autograd.
            library.impl(op, mark(op, internals.call_backend), "BackendSelect", with_keyset=True)
        else:
            library.impl(op, mark(op, internals.call_autograd), "AutogradCPU")
