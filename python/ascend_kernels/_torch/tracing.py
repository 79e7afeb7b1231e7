"""How PyTorch's tracers record an op that writes.

PyTorch's own way to make such an op functional misplaces writes into views, and lets Inductor overwrite
memory that is still needed. So each write is recorded as its pure form, from functional.py, instead.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._compat import internals, releases
from ascend_kernels._compat.internals import Overload
from ascend_kernels._torch import boxed, forms, functional, graphs, inductor, seeds
from ascend_kernels._torch.forms import Arguments, Form
from ascend_kernels._torch.functional import Destination, Window

_Target = tuple[Tensor, Window | None]  # the tensor that a write replaces, and the part of it that changes


class _Call(NamedTuple):
    """A call of an op that writes. One without lists counts as one member."""

    form: Form
    arguments: Arguments

    def length(self) -> int:
        lengths = [len(self.arguments[name]) for name in self.form.lists] or [1]
        if len(set(lengths)) > 1 or 0 in lengths:
            raise RuntimeError(
                f"{self.form.name}: the lists must have the same number of tensors, "
                f"and at least one tensor, but have {' and '.join(map(str, lengths))}"
            )
        return lengths[0]

    def members(self, first: int, stop: int) -> "_Call":
        """Return the call for these members alone."""
        cut = {name: self.arguments[name][first:stop] for name in self.form.lists}
        return _Call(self.form, seeds.from_member(self.arguments | cut, first))

    def tensors(self, member: int, names: Iterable[str]) -> list[Tensor]:
        given, lists = self.arguments, self.form.lists
        return forms.tensors_in(given[name][member] if name in lists else given[name] for name in names)

    def read(self) -> Arguments:
        return {name: value for name, value in self.arguments.items() if name not in self.form.written}


def _is_lazy(tensor: Tensor) -> bool:
    return tensor.is_conj() or tensor.is_neg()


def _is_empty(tensor: Tensor) -> bool:
    return any(type(size) is int and size == 0 for size in tensor.shape)


def _resolved(tensor: Tensor) -> Tensor:
    # Inductor's own kernels ignore the conjugate and negative bits.
    return torch.ops.ascend_kernels.cast(tensor, tensor.dtype) if _is_lazy(tensor) else tensor


def _locate(destination: Tensor) -> _Target:
    """Return the target of a write to `destination`.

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


def _locate_member(call: _Call, member: int) -> list[_Target]:
    """Return the target of each of a member's destinations.

    A base's new value would undo the write to any of its views that has a copy of its own. So destinations
    in one storage either have one base, or each stands for itself.
    """
    destinations = call.tensors(member, call.form.written)
    targets = [_locate(destination) for destination in destinations]
    bases = {id(base): base for base, _ in targets}.values()
    if len(set(map(internals.storage_id, bases))) < len(bases):
        return [(destination, None) for destination in destinations]
    return targets


def _independent_runs(call: _Call) -> Iterator[_Call]:
    """Cut a list before each member that would otherwise miss an earlier member's write.

    A functional call writes into one copy of each base, and reads its sources as they were before.
    """
    first, read = 0, call.read()
    written: dict[int, Tensor | None] = {}  # the base that stands for a storage, or None if several do
    for member in range(call.length()):
        bases = [base for base, _ in _locate_member(call, member)]
        sources = [source for source in call.tensors(member, read) if not _is_empty(source)]
        reads_a_write = any(internals.storage_id(source) in written for source in sources)
        if reads_a_write or any(written.get(internals.storage_id(base), base) is not base for base in bases):
            yield call.members(first, member)
            first, written = member, {}
            bases = [base for base, _ in _locate_member(call, member)]  # the run before has changed them
        for base in bases:
            storage = internals.storage_id(base)
            written[storage] = base if written.get(storage, base) is base else None
    yield call.members(first, call.length())


def _guard_viewed_tensor(written: Tensor) -> None:
    """PyTorch has just carried a write from a view to the tensor that it views. Inductor may do that in an
    input's own memory, and then return the input for a clone of it. Our op in between prevents this."""
    viewed = internals.functional_base(written)
    if viewed is not written and not _is_lazy(viewed):
        internals.replace_value(viewed, functional.UNCHANGED.op([viewed])[0])


def _write(functional_form: Form, call: _Call) -> None:
    by_member = [_locate_member(call, member) for member in range(call.length())]
    targets = [target for column in zip(*by_member, strict=True) for target in column]
    bases = list({id(base): base for base, _ in targets}.values())
    for base in bases:
        graphs.keep_old_value(base)
    index_of = {id(base): index for index, base in enumerate(bases)}
    views = functional.pack([Destination(index_of[id(base)], window) for base, window in targets])
    arguments = {"bases": bases, "views": views} | call.read()
    resolved = {name: forms.map_tensors(_resolved, value) for name, value in arguments.items()}
    for base, result in zip(bases, functional_form.call(resolved), strict=True):
        if _is_lazy(base):
            base.copy_(result)
        else:
            internals.replace_value(base, result)
            _guard_viewed_tensor(base)


def _box_for_aot_inductor(form: Form, boxed_form: Form) -> None:
    """Have AOTInductor trace the boxed form for a call with a number that it cannot pass."""

    def rule(mode: Any, op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        arguments = form.bind(args, kwargs)
        if internals.compiling_ahead_of_time() and not boxed.suits_aot_inductor(form, arguments):
            with mode:
                return boxed_form.call(boxed.box(form, arguments))
        return mode.__torch_dispatch__(op, types, args, kwargs)

    torch.library.register_torch_dispatch(form.op, internals.FunctionalTensorMode, rule, lib=form.library)


def _for_one_member(form: Form) -> Form:
    """Return the op that takes a tensor for each list of `form`. If no public one does, define one."""
    if single := forms.FORMS.get((form.namespace, form.name.removeprefix("foreach_"))):
        return single
    parameters = [
        dataclasses.replace(each, types=(each.types[0].removesuffix("[]"),)) for each in form.parameters
    ]

    def kernel(arguments: Arguments) -> None:
        form.call(arguments | {name: [arguments[name]] for name in form.lists})

    return forms.define_private(f"_member_{form.namespace}", form.name, parameters, "()", kernel)


def _trace_each_member(form: Form) -> None:
    """torch.jit.trace does not see a write into a list's members, and would drop the call as dead."""
    single = _for_one_member(form)

    def trace(*args: Any, **kwargs: Any) -> None:
        call = _Call(form, form.bind(args, kwargs))
        for member in range(call.length()):
            given = call.members(member, member + 1).arguments
            values = [value[0] if name in form.lists else value for name, value in given.items()]
            single.call({each.name: value for each, value in zip(single.parameters, values, strict=True)})

    form.implement("Tracer", trace)


def _register_write(form: Form) -> Form:
    """Register the rules of an op that writes, and return its functional form."""
    functional_form = functional.define(form)

    def write(*args: Any, **kwargs: Any) -> None:
        for run in _independent_runs(_Call(form, form.bind(args, kwargs))):
            _write(functional_form, run)

    def functionalise(mode: Any, _op: Overload, types: Any, args: Any, kwargs: Any) -> Any:
        # A subclass such as DTensor goes first, and comes back here with the tensors that it wraps.
        if internals.has_subclass(types):
            return NotImplemented
        with mode:
            return write(*args, **kwargs)

    if form.lists:
        _trace_each_member(form)
    inductor.register(form, functional_form)
    with releases.needed_for(releases.COMPILE):
        mode = internals.FunctionalTensorMode
        torch.library.register_torch_dispatch(form.op, mode, functionalise, lib=form.library)
        internals.register_functionalize_kernel(form.op, write)  # for a write inside nested_compile_region
    return functional_form


def register(form: Form, boxed_form: Form | None) -> None:
    """Register what the tracers need for one overload of a public op."""
    if form.written:
        form, boxed_form = _register_write(form), boxed_form and _register_write(boxed_form)
    if boxed_form:
        with releases.needed_for(releases.COMPILE):
            _box_for_aot_inductor(form, boxed_form)
