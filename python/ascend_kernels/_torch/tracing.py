"""How PyTorch's tracers record an op that writes.

PyTorch's own way to make such an op functional misplaces writes into views, and lets Inductor overwrite
memory that is still needed. So each write is recorded as its pure form, from functional.py, instead.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._torch import boxed, functional, graphs, inductor, private_ops, seeds
from ascend_kernels._torch.functional import View, Window


class _Call(NamedTuple):
    """The arguments of an op that writes. A single destination counts as a list of one."""

    op: Overload
    destinations: list[Tensor]
    args: Sequence[Any]
    kwargs: dict[str, Any]

    def members(self, first: int, stop: int) -> "_Call":
        """Return the call for these members alone. This is the only place where a list is cut."""
        lists = [arg[first:stop] if isinstance(arg, list) else arg for arg in (self.destinations, *self.args)]
        (destinations, *args), kwargs = seeds.advanced(self.op, lists, self.kwargs, first * seeds.MEMBER_STEP)
        return _Call(self.op, destinations, args, kwargs)

    def sources(self, member: int) -> list[Tensor]:
        args = [arg[member] if isinstance(arg, list) else arg for arg in self.args]
        return [leaf for leaf in internals.tree_leaves((args, self.kwargs)) if isinstance(leaf, Tensor)]

    def require_equal_lists(self) -> None:
        lengths = [len(arg) for arg in (self.destinations, *self.args) if isinstance(arg, list)]
        if len(set(lengths)) > 1 or 0 in lengths:
            raise RuntimeError(
                f"{private_ops.name(self.op)}: the lists must have the same number of tensors, "
                f"and at least one tensor, but have {' and '.join(map(str, lengths))}"
            )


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


def _guard_viewed_tensor(written: Tensor) -> None:
    """PyTorch has just carried a write from a view to the tensor that it views. Inductor may do that in an
    input's own memory, and then return the input for a clone of it. Our op in between prevents this."""
    viewed = internals.functional_base(written)
    if viewed is not written and not _is_lazy(viewed):
        internals.replace_value(viewed, functional.UNCHANGED([viewed])[0])


def _write(functional_op: Overload, call: _Call) -> None:
    located = [_locate(destination) for destination in call.destinations]
    bases = list({id(base): base for base, _ in located}.values())
    for base in bases:
        graphs.keep_old_value(base)
    index_of = {id(base): index for index, base in enumerate(bases)}
    views = functional.pack([View(index_of[id(base)], window) for base, window in located])
    args, kwargs = internals.tree_map_only(Tensor, _resolved, ((bases, views, *call.args), call.kwargs))
    for base, result in zip(bases, functional_op(*args, **kwargs), strict=True):
        if _is_lazy(base):
            base.copy_(result)
        else:
            internals.replace_value(base, result)
            _guard_viewed_tensor(base)


def _box_for_aot_inductor(op: Overload, boxed_op: Overload) -> None:
    """Have AOTInductor trace `boxed_op` for a call of `op` with a number that it cannot pass."""

    def rule(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        if internals.compiling_ahead_of_time() and not boxed.suits_aot_inductor(op, args, kwargs):
            with mode:
                return boxed_op(*boxed.box(op, args, kwargs))
        return mode.__torch_dispatch__(op, types, args, kwargs)

    owner = private_ops.library(op.namespace)
    torch.library.register_torch_dispatch(op, internals.FunctionalTensorMode, rule, lib=owner)


def _register_write(op: Overload) -> Overload:
    """Register the rules of an op that writes its first argument, and return its functional form."""
    functional_op, takes_lists = functional.define(op), functional.takes_lists(op)

    def as_call(destination: Any, *args: Any, **kwargs: Any) -> _Call:
        call = _Call(op, destination if takes_lists else [destination], args, kwargs)
        call.require_equal_lists()
        return call

    def write(*args: Any, **kwargs: Any) -> None:
        for run in _independent_runs(as_call(*args, **kwargs)):
            _write(functional_op, run)

    def functionalise(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        # A subclass such as DTensor goes first, and comes back here with the tensors that it wraps.
        if internals.has_subclass(types):
            return NotImplemented
        with mode:
            return write(*args, **kwargs)

    def trace_each_member(*args: Any, **kwargs: Any) -> None:
        call = as_call(*args, **kwargs)
        single = internals.find_overload(*op.name().replace("::foreach_", "::").split("::"))
        for index, destination in enumerate(call.destinations):
            member = call.members(index, index + 1)
            single(
                destination,
                *(arg[0] if isinstance(arg, list) else arg for arg in member.args),
                **member.kwargs,
            )

    owner = private_ops.library(op.namespace)
    torch.library.register_torch_dispatch(op, internals.FunctionalTensorMode, functionalise, lib=owner)
    internals.register_functionalize_kernel(op, write)  # for a write inside nested_compile_region
    inductor.register(functional_op, op)
    if takes_lists:
        # torch.jit.trace does not see a write into a list's members, and drops the call as dead.
        owner.impl(op, trace_each_member, "Tracer")
    return functional_op


def register(op: Overload) -> None:
    """Register what the tracers need for one overload of a public op."""
    forms = [op, boxed.define(op)] if boxed.takes_numbers(op) else [op]
    if internals.schema(op).is_mutable:
        forms = [_register_write(form) for form in forms]
    if len(forms) == 2:
        _box_for_aot_inductor(*forms)
