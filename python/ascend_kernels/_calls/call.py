"""From an operator's arguments to its launches.

`prepare` sees no tensor, so its `Call` serves every call of one layout. `run` does the rest in Python, and
the native module does the same in C++.

A call's slots are its arguments in the signature's order, with each list spread out.
"""

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ascend_kernels._calls import cache, encoding, lists, memory, operands
from ascend_kernels._calls.record import OPERATORS, RESULT, Operator
from ascend_kernels._compat import internals
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import backend, devices
from ascend_kernels._tiling import lists as list_tiling
from ascend_kernels._tiling import planner
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View
from ascend_kernels._tiling.kernel import Kernel

# A plan takes about 6 KB. A list takes about 300 bytes for each of its tensors.
CACHED_PLANS = 4096
CACHED_LIST_TENSORS = 1 << 18

NO_SLOT = -1
RESULT_SLOT = -2

# Tensors that a kernel cannot take where they lie: each one's slot, and the layout of its copy.
Copies: TypeAlias = tuple[tuple[int, View], ...]


# csrc/native/python.cpp reads the fields of these two by position.
class PlannedLaunch(NamedTuple):
    prepared: backend.Prepared
    slots: tuple[int, ...]  # for each of its pointers; one that holds no tensor on the device gives null
    encode: encoding.Encoder
    offsets: tuple[int, ...] = ()  # bytes to add to each pointer, if any; only the native module runs these
    copies: Copies = ()  # made just before it; those of written tensors are copied back


class Call(NamedTuple):
    launches: tuple[PlannedLaunch, ...]
    encoders: tuple[encoding.Encoder, ...]  # an empty tensor's too, since they check the numbers
    result: View | None
    warning: str
    needs_inspection: bool  # only `run` can do it, and not the native module
    # From a count of elements, the plan of the same call on dense tensors of another shape.
    resize: Callable[[int], backend.Prepared] | None = None
    copies: Copies = ()  # of 0-d tensors that every launch reads, made before the first


def describe(operator: Operator, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Return all the arguments without their data. The tensors may be fake."""
    first = arguments[0][0] if operator.single and arguments[0] else arguments[0]
    device = torch.device("cpu") if not isinstance(first, Tensor) else first.device
    described: list[Any] = []
    for parameter, argument in zip(operator.parameters, arguments, strict=True):
        name = parameter.name
        if parameter.is_list:
            members = enumerate(argument or ())
            argument = tuple([operands.view_of(f"{name}[{i}]", member, device) for i, member in members])
        elif parameter.is_integer_list:
            argument = tuple(argument)
        elif parameter.takes_number and type(argument) in operands.DTYPE_OF_NUMBER:
            argument = operands.scalar_of(argument)
        elif parameter.takes_number and argument is not None and operands.is_host_scalar(argument, device):
            argument = operands.Scalar(operands.view_of(name, argument).dtype, False, in_tensor=True)
        elif parameter.takes_tensor and (argument is not None or not parameter.default_text):
            argument = operands.view_of(name, argument, device)
        described.append(argument)
    return tuple(described)


def prepare(
    operator: Operator, chip: Chip, described: tuple[Any, ...], clusters: tuple[memory.Cluster, ...] = ()
) -> Call:
    """Check a call and plan it. `clusters` says which of its tensors lie among one another."""
    operator.check(*described)
    try:
        if operator.single:
            return _prepare_list(operator, operator.single, chip, described, clusters)
        return _prepare_single(operator, chip, described, clusters)
    except NotImplementedError as limit:  # of the tiling, which starts its messages with a kernel's name
        raise Refusal(NotImplementedError, re.sub(r"^\w+: ", "", str(limit))) from None


def _prepare_single(
    operator: Operator, chip: Chip, described: tuple[Any, ...], clusters: tuple[memory.Cluster, ...]
) -> Call:
    job, encode, result, warning, needs_inspection, copies = operator.prepare(chip, *described)
    for cluster in clusters:
        placed = {slot: memory.Placed(described[slot], offset) for slot, offset in cluster}
        overlapping = memory.check_overlap(operator.names, operator.written, placed)
        copies += tuple((slot, described[slot]) for slot in overlapping)
    needs_inspection |= bool(copies)
    if job is None:
        return Call((), (encode,), result, warning, needs_inspection)
    prepared = backend.prepare(planner.plan(job, chip))
    launch = PlannedLaunch(prepared, _pointer_parameters(operator, job.kernel), encode, copies=copies)
    resize = None
    is_one_run = len(job.dims) == 1 and max(job.dims[0].strides) == 1
    if operator.elementwise and is_one_run and (result or described[0]).strides == described[0].strides:
        resize = _resizer(job._replace(dims=(job.dims[0]._replace(size=0),)), chip)
    return Call((launch,), (encode,), result, warning, needs_inspection, resize)


@functools.cache
def _resizer(job: Job, chip: Chip) -> Callable[[int], backend.Prepared]:
    plan_for = planner.for_any_length(job, chip)
    return internals.hide_from_dynamo(lambda count: backend.prepare(plan_for(count)))


@functools.cache
def _pointer_parameters(operator: Operator, kernel: Kernel) -> tuple[int, ...]:
    """The parameter behind each of the kernel's pointers. Outside a list, that is also its slot."""
    slots = {name: slot for slot, name in enumerate(operator.names)} | {RESULT: RESULT_SLOT}
    return tuple(slots.get(name, NO_SLOT) for name in operator.operands + kernel.device_scalars)


def _prepare_list(
    operator: Operator,
    single: Operator,
    chip: Chip,
    described: tuple[Any, ...],
    clusters: tuple[memory.Cluster, ...],
) -> Call:
    works, views = lists.prepare_members(single, chip, described), spread(operator, described)
    slot_of = functools.partial(lists.slot_of, single, len(works))
    waves, overlapping = lists.order_members(single, works, views, clusters)
    launches = []
    for wave in waves:
        jobs = [(member, job) for member in wave if (job := works[member].job)]
        for plan, members in list_tiling.launches(jobs, chip):
            parameters, own = _pointer_parameters(single, plan.kernel), len(single.operands)
            slots = [slot_of(parameter, member) for member in members for parameter in parameters[:own]]
            copies = {slot: views[slot] for slot in slots if slot in overlapping}
            copies |= {
                slot_of(each, member): view for member in members for each, view in works[member].copies
            }
            slots += [NO_SLOT if each == NO_SLOT else slot_of(each) for each in parameters[own:]]
            encode = works[members[0]].encode
            launches.append(
                PlannedLaunch(backend.prepare(plan), tuple(slots), encode, copies=tuple(copies.items()))
            )
    first_shared = slot_of(lists.list_count(single))
    return Call(
        tuple(launches),
        tuple(dict.fromkeys(work.encode for work in works)),
        None,
        max(work.warning for work in works),
        bool(overlapping) or any(work.needs_inspection or work.copies for work in works),
        copies=tuple((slot, views[slot]) for slot in overlapping if slot >= first_shared),
    )


def _count_slots(operator: Operator, chip: Chip, described: tuple[Any, ...], *_: Any) -> int:
    return len(spread(operator, described))


_prepare_single_once = functools.lru_cache(CACHED_PLANS)(prepare)
_prepare_list_once = cache.bounded(CACHED_LIST_TENSORS, _count_slots)(prepare)


def spread(operator: Operator, arguments: Sequence[Any]) -> list[Any]:
    """Return the arguments by slot."""
    count = lists.list_count(operator.single) if operator.single else 0
    return [*itertools.chain(*arguments[:count]), *arguments[count:]] if count else list(arguments)


def _written_slots(operator: Operator, described: Sequence[Any]) -> Container[int]:
    if not operator.single:
        return operator.written
    count = len(described[0])
    return {parameter * count + member for parameter in operator.written for member in range(count)}


def _slot_names(operator: Operator, arguments: Sequence[Any]) -> Iterator[str]:
    for parameter, argument in zip(operator.parameters, arguments, strict=True):
        if parameter.is_list:
            yield from (f"{parameter.name}[{index}]" for index in range(len(argument)))
        else:
            yield parameter.name


def read_number(name: str, tensor: Tensor) -> operands.Number:
    """Return what a 0-d CPU tensor holds."""
    memory.require_in_storage(name, operands.view_of(name, tensor), tensor)
    return tensor.tolist()  # type: ignore[return-value]


def _find_clusters(
    operator: Operator, described: tuple[Any, ...], tensors: Sequence[Tensor | None], written: Container[int]
) -> tuple[memory.Cluster, ...]:
    """Check that each tensor's storage holds it, and see which lie among one another."""
    located = []
    slots = zip(_slot_names(operator, described), spread(operator, described), tensors, strict=True)
    for slot, (name, view, tensor) in enumerate(slots):
        if tensor is not None and 0 not in view.shape:
            memory.require_in_storage(name, view, tensor)
            located.append((slot not in written, slot, tensor, memory.span(view)))
    # The written ones first: a copy-on-write tensor then gets memory of its own, which moves its views too.
    extents = [
        (backend.address(tensor, not read), slot, span) for read, slot, tensor, span in sorted(located)
    ]
    return memory.clusters(extents, written)


class Checked(NamedTuple):
    """A call on real tensors that nothing can refuse any more."""

    name: str
    call: Call
    where: backend.Backend
    tensors: list[Tensor | None]  # by slot
    written: Container[int]
    scalars: dict[encoding.Encoder, bytes]

    @property
    def makes_copies(self) -> bool:
        return bool(self.call.copies) or any(launch.copies for launch in self.call.launches)

    def launch(self) -> Tensor | None:
        call, result = self.call, None
        if call.warning:
            warnings.warn(f"{self.name}: {call.warning}", stacklevel=3)
        if call.result:
            result = _empty(call.result, beside=self.tensors[0])
        by_slot = {**dict(enumerate(self.tensors)), NO_SLOT: None, RESULT_SLOT: result}
        by_slot |= {slot: _copy(by_slot[slot], layout) for slot, layout in call.copies}
        for prepared, slots, encode, _, layouts in call.launches:
            copies = {slot: _copy(by_slot[slot], layout) for slot, layout in layouts}
            tensors = [copies[slot] if slot in copies else by_slot[slot] for slot in slots]
            self.where.launch(prepared, tensors, self.scalars[encode])
            for slot in copies:
                if slot in self.written:
                    run(OPERATORS["assign"], by_slot[slot], copies[slot])
        return result


def _empty(layout: View, beside: Any) -> Tensor:
    # torch_npu honours strides, but no memory_format.
    dtype = getattr(torch, layout.dtype)
    return torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device=beside.device)


def _copy(tensor: Any, layout: View) -> Tensor:
    copy = _empty(layout, beside=tensor)
    copy = copy.conj() if layout.conjugate else copy
    copy = internals.neg_view(copy) if layout.negate else copy
    run(OPERATORS["assign"], copy, tensor)
    return copy


def check(operator: Operator, *args: Any, **kwargs: Any) -> Checked:
    """Do all that `run` does before its first write."""
    arguments = operator.bind(*args, **kwargs)
    described = describe(operator, arguments)
    if operator.inspect:
        operator.check(*described)
        given, arguments = arguments, operator.inspect(*arguments)
        if any(before is not after for before, after in zip(given, arguments, strict=True)):
            described = describe(operator, arguments)
    tensors = [
        argument if isinstance(layout, View) else None
        for argument, layout in zip(spread(operator, arguments), spread(operator, described), strict=True)
    ]
    present = [tensor for tensor in tensors if tensor is not None]
    if not present:
        operator.check(*described)  # refuses the empty lists
    where = devices.select(operator.name, present)
    written = _written_slots(operator, described)
    prepare_once = _prepare_list_once if operator.single else _prepare_single_once
    call = prepare_once(
        operator, where.chip, described, _find_clusters(operator, described, tensors, written)
    )

    by_value = {
        name: read_number(name, argument) if layout.in_tensor else argument
        for name, argument, layout in zip(operator.names, arguments, described, strict=True)
        if isinstance(layout, operands.Scalar)
    }
    scalars = {encode: encode(**by_value) for encode in call.encoders}
    return Checked(operator.name, call, where, tensors, written, scalars)


def run(operator: Operator, *args: Any, **kwargs: Any) -> Tensor | None:
    """Run a call on real tensors, below the dispatcher. Raises a Refusal before anything is written."""
    return check(operator, *args, **kwargs).launch()


def fake(operator: Operator, *args: Any, **kwargs: Any) -> Tensor | None:
    """Check a call on tensors without data, and return a result of the right layout."""
    arguments = operator.bind(*args, **kwargs)
    operator.check(*describe(operator, arguments))
    return operator.fake_result(*arguments) if operator.fake_result else None
