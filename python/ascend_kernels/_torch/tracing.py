"""How PyTorch's tracers record an op that writes.

PyTorch's own way to make such an op functional misplaces writes into views, and lets Inductor overwrite
memory that is still needed. So each write is recorded as its pure form, from functional.py, instead.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._torch import functional, inductor, internals
from ascend_kernels._torch.functional import View, Window
from ascend_kernels._torch.internals import Overload


class _Call(NamedTuple):
    """The arguments of an op that writes. A single destination counts as a list of one."""

    destinations: list[Tensor]
    args: Sequence[Any]
    kwargs: dict[str, Any]

    def members(self, first: int, stop: int) -> "_Call":
        """Return the call for these members alone. This is the only place where a list is cut."""
        args = [arg[first:stop] if isinstance(arg, list) else arg for arg in self.args]
        return _Call(self.destinations[first:stop], args, self.kwargs)

    def sources(self, member: int) -> list[Tensor]:
        _, args, kwargs = self.members(member, member + 1)
        return [leaf for leaf in internals.tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]

    def lists_agree(self) -> bool:
        """If not, the op has an error to raise."""
        lengths = {len(arg) for arg in (self.destinations, *self.args) if isinstance(arg, list)}
        return len(lengths) == 1 and 0 not in lengths


def _is_lazy(tensor: Tensor) -> bool:
    return tensor.is_conj() or tensor.is_neg()


def _resolved(tensor: Tensor) -> Tensor:
    # Inductor's own kernels ignore the conjugate and negative bits.
    return torch.ops.ascend_kernels.cast(tensor, tensor.dtype) if _is_lazy(tensor) else tensor


def _locate(destination: Tensor) -> tuple[Tensor, Window | None]:
    """Return the tensor that a write to `destination` replaces, and the part of it that changes.

    The destination itself is always a right answer: PyTorch carries the change to its aliases. Its base is
    a better one, where fixed numbers can say which part, since views of one base can then share a call.
    """
    base = internals.functional_base(destination)
    if base is destination or base.dtype != destination.dtype or _is_lazy(base) or _is_lazy(destination):
        return destination, None
    part, whole = internals.current_value(destination), internals.current_value(base)
    layout = *part.shape, *part.stride(), part.storage_offset(), *whole.shape, *whole.stride()
    if any(type(number) is not int for number in (*layout, whole.storage_offset())):
        return destination, None
    if not (whole.is_contiguous() and internals.storage_id(part) == internals.storage_id(whole)):
        return destination, None
    offset = int(part.storage_offset() - whole.storage_offset())
    last = offset + sum((size - 1) * stride for size, stride in zip(part.shape, part.stride(), strict=True))
    if not (part.numel() and 0 <= offset <= last < whole.numel()):
        return destination, None
    return base, Window(part.shape, part.stride(), offset)


def _independent_runs(call: _Call) -> Iterator[_Call]:
    """Cut a list before each member that would otherwise miss an earlier member's write.

    A functional call writes into one copy of each base, and reads its sources as they were before.
    """
    first = 0
    written: dict[int, Tensor] = {}  # the base that stands for each storage
    for index, destination in enumerate(call.destinations):
        storage, (base, _) = internals.storage_id(destination), _locate(destination)
        reads_a_write = any(internals.storage_id(source) in written for source in call.sources(index))
        if reads_a_write or written.get(storage, base) is not base:
            yield call.members(first, index)
            first, written = index, {}
            base, _ = _locate(destination)  # the run before has just changed it
        written[storage] = base
    yield call.members(first, len(call.destinations))


def _write(functional_op: Overload, call: _Call) -> None:
    located = [_locate(destination) for destination in call.destinations]
    bases = list({id(base): base for base, _ in located}.values())
    index_of = {id(base): index for index, base in enumerate(bases)}
    views = functional.pack([View(index_of[id(base)], window) for base, window in located])
    args, kwargs = internals.tree_map_only(Tensor, _resolved, ((bases, views, *call.args), call.kwargs))
    for base, result in zip(bases, functional_op(*args, **kwargs), strict=True):
        if _is_lazy(base):
            base.copy_(result)
        else:
            internals.replace_value(base, result)


def register(name: str, op: Overload, library: torch.library.Library) -> None:
    """Register the rules of an op that writes its first argument."""
    functional_op, takes_lists = functional.define(op), functional.takes_lists(op)
    inductor.register(functional_op, op)

    def functionalise(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        call = _Call(args[0] if takes_lists else [args[0]], args[1:], kwargs)
        # A subclass such as DTensor goes first, and comes back here with the tensors that it wraps.
        if internals.has_subclass(types) or not call.lists_agree():
            return mode.__torch_dispatch__(op, types, args, kwargs)
        with mode:
            for run in _independent_runs(call):
                _write(functional_op, run)
        return None

    def trace_list(destinations: list[Tensor], *args: Any, **kwargs: Any) -> None:
        call = _Call(destinations, args, kwargs)
        single = getattr(torch.ops.ascend_kernels, name.removeprefix("foreach_"))
        if not call.lists_agree():
            raise RuntimeError(f"{name}: the lists must have the same number of tensors, and at least one")
        for index in range(len(destinations)):
            (destination,), args, kwargs = call.members(index, index + 1)  # type: ignore[assignment]
            single(destination, *(arg[0] if isinstance(arg, list) else arg for arg in args), **kwargs)

    torch.library.register_torch_dispatch(op, internals.FunctionalTensorMode, functionalise, lib=library)
    if takes_lists:
        # torch.jit.trace does not see a write into a list's members, and drops the call as dead.
        library.impl(op, trace_list, "Tracer")
