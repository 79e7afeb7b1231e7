"""The lists that a step passes to the operators. A member is one parameter with its gradient and state."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from ascend_kernels._calls import call
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime.extension import native
from ascend_kernels.optim._state import State

Member = list[Any]  # the operator's tensors, from the parameter to the step count
_Item = TypeVar("_Item")

_LONGEST_PIECE = 64  # A launch holds this many members, and not twice as many.


class Destination(NamedTuple):
    """Members of one group may share a call if they have this in common."""

    operator: str
    device: torch.device


def member_of(param: Tensor, grad: Tensor, state: State) -> Member:
    """Return a member with None for whatever `state` lacks. This runs for each parameter at each step."""
    get = state.get
    if "scales" in state:
        return [param, grad, get("exp_avg_codes"), get("exp_avg_sq_codes"), get("scales"), get("step")]
    return [param, grad, get("exp_avg"), get("exp_avg_sq"), get("step")]


def _layout_in_python(member: Member) -> Hashable:
    return tuple(
        (type(each), each.dtype, each.device, each.shape, each.stride(), each.is_inference())
        if isinstance(each, Tensor) and each.layout == torch.strided
        else None
        for each in member
    )


# Equal for two members whose tensors differ only in their addresses and values.
layout_of: Callable[[Member], Hashable] = native.layouts if native else _layout_in_python


def check(index: int, member: Member, keywords: dict[str, Any]) -> Destination:
    """Raise what the operator would for a group's parameter of this index, without writing anything."""
    param, grad = member[:2]
    if grad.layout != torch.strided:
        raise Refusal(RuntimeError, f"params[{index}] has a sparse gradient")
    if getattr(grad, "device_mesh", None) != getattr(param, "device_mesh", None):
        raise Refusal(RuntimeError, f"grads[{index}] is not on the mesh of params[{index}]")
    operator = "foreach_adamw_8bit" if member[2].dtype == torch.uint8 else "foreach_adamw"
    has_data = all(type(each) in (Tensor, torch.nn.Parameter) for each in member) and not param.is_meta
    try:
        (call.check if has_data else call.fake)(OPERATORS[operator], *([each] for each in member), **keywords)
    except Refusal as refusal:
        raise Refusal(refusal.kind, str(refusal).replace("s[0]", f"s[{index}]")) from None
    return Destination(operator, param.device)


def batches(alike: Iterable[Sequence[_Item]], is_subset: bool) -> Iterator[Sequence[_Item]]:
    """Yield the list of each call. Within each sequence of `alike`, all have one layout.

    Planning a list takes fifty times as long as repeating it, and a changing subset of the parameters
    would be a new list at every step. So a subset is cut into pieces that come again: each has one layout,
    and a power of two as its length.
    """
    if not is_subset:
        yield list(itertools.chain.from_iterable(alike))
        return
    for items in alike:
        start = 0
        while left := len(items) - start:
            length = min(_LONGEST_PIECE, 1 << left.bit_length() - 1)
            yield items[start : start + length]
            start += length
