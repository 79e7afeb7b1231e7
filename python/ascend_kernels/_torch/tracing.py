"""Writes that PyTorch's tracers would silently get wrong, restated as calls that they get right."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._torch import internals
from ascend_kernels._torch.internals import Overload

# When it cannot write an input in place. In 2.7 it does not, and the releases between are untested.
_INDUCTOR_COPIES_FROM_AN_OFFSET = torch.__version__ >= "2.13"


def _is_lazy(operand: Any) -> bool:
    return isinstance(operand, Tensor) and (operand.is_conj() or operand.is_neg())


def _copy(tensor: Tensor) -> Tensor:
    # Not clone(): Inductor would drop it, and use the view again.
    return _api.cast(tensor, tensor.dtype)


def _starts_storage(tensor: Tensor) -> bool:
    offset = tensor.storage_offset()
    return type(offset) is int and offset == 0


def _may_become_offset_view(tensor: Tensor) -> bool:
    """Tell whether Inductor could put a view in the place of `tensor`, by dropping a clone or a `* 1`."""
    last = internals.traced_node(tensor)
    pending = [] if last is None else [last]
    seen: set[torch.fx.Node] = set()
    while pending:
        node = pending.pop()
        if getattr(node.target, "namespace", None) not in ("aten", "prims"):
            continue
        for source in set(node.all_input_nodes) - seen:
            seen.add(source)
            value = source.meta.get("val")
            # As text, because comparing symbolic sizes would add guards.
            if isinstance(value, Tensor) and str(value.shape) == str(tensor.shape):
                if not _starts_storage(value):
                    return True
                pending.append(source)
    return False


def _needs_copy(destination: Tensor) -> bool:
    """Tell whether a functionalised write could land in the wrong place.

    Of a view, it keeps only the strides and the offset into the storage, in the base's dtype. That offset
    is misread when the base has one of its own, and a graph is reused for inputs at any offset. Inductor
    alone counts from wherever each input starts.
    """
    if _is_lazy(destination):
        return True
    base = internals.functional_base(destination)
    if not internals.tracing_for_inductor():
        return base is not destination
    if isinstance(destination.storage_offset(), torch.SymInt):  # Inductor may evaluate it as 0
        return True
    if base.dtype != destination.dtype or _may_become_offset_view(base):
        return True
    return not (_starts_storage(base) or (base is destination and _INDUCTOR_COPIES_FROM_AN_OFFSET))


def _independent_runs(destinations: list[Tensor], values: list[Tensor]) -> Iterator[slice]:
    """Cut a list before each member that, once functionalised, would miss an earlier member's write.

    A functional call writes into one copy of each destination's base, and reads the originals.
    """
    first = 0
    written: dict[int, Tensor] = {}
    for index, (destination, value) in enumerate(zip(destinations, values, strict=True)):
        storage, base = internals.functional_storage(destination), internals.functional_base(destination)
        if internals.functional_storage(value) in written or written.get(storage, base) is not base:
            yield slice(first, index)
            first, written = index, {}
        written[storage] = base
    yield slice(first, None)


def _member_by_member(name: str, destinations: list[Tensor], values: list[Tensor], **kwargs: Any) -> None:
    single = getattr(torch.ops.ascend_kernels, name.removeprefix("foreach_"))
    for destination, value in zip(destinations, values, strict=True):
        single(destination, value, **kwargs)


def register(name: str, op: Overload, library: torch.library.Library) -> None:
    """Register the rules of an op that writes its first argument."""

    def functionalise(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        destination, *sources = args
        by_copy = _needs_copy(destination)
        if not by_copy and not any(map(_is_lazy, sources)):
            return mode.__torch_dispatch__(op, types, args, kwargs)
        with mode:
            written = _copy(destination) if by_copy else destination
            op(written, *(_copy(source) if _is_lazy(source) else source for source in sources), **kwargs)
            if by_copy:
                destination.copy_(written)
        return None

    def functionalise_list(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        destinations, values = args
        if len(destinations) != len(values):  # the op itself says what is wrong
            return mode.__torch_dispatch__(op, types, args, kwargs)
        if any(map(_needs_copy, destinations)) or any(map(_is_lazy, values)):
            with mode:
                return _member_by_member(name, destinations, values, **kwargs)
        for run in _independent_runs(destinations, values):
            mode.__torch_dispatch__(op, types, (destinations[run], values[run]), kwargs)
        return None

    def trace_list(destinations: list[Tensor], values: list[Tensor], **kwargs: Any) -> None:
        _member_by_member(name, destinations, values, **kwargs)

    takes_lists = name.startswith("foreach_")
    rule = functionalise_list if takes_lists else functionalise
    torch.library.register_torch_dispatch(op, internals.FunctionalTensorMode, rule, lib=library)
    if takes_lists:
        # torch.jit.trace does not see a write into a list's members, and drops the call as dead.
        library.impl(op, trace_list, "Tracer")
