"""From a call's layouts to its launches. No tensor's data is seen, so a `Call` serves every call like it.

A call's slots are its arguments in the signature's order, with each list spread out.
"""

import functools
import itertools
import re
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ascend_kernels._calls import encoding, lists, memory, operands
from ascend_kernels._calls.record import Operator, Results, listed
from ascend_kernels._compat import internals
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import backend
from ascend_kernels._tiling import lists as list_tiling
from ascend_kernels._tiling import planner
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View
from ascend_kernels._tiling.kernel import Kernel

NO_SLOT = -1
RESULT_SLOT = -2  # of the first result; each later one has the next lower slot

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
    result: Results
    warning: str
    needs_inspection: bool  # only `call.run` can do it, and not the native module
    # From a count of elements, the plan of the same call on dense tensors of another shape.
    resize: Callable[[int], backend.Prepared] | None = None
    copies: Copies = ()  # of 0-d tensors that every launch reads, made before the first

    @property
    def makes_copies(self) -> bool:
        return bool(self.copies) or any(launch.copies for launch in self.launches)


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
    if (
        operator.elementwise
        and is_one_run
        and all(each.strides == described[0].strides for each in listed(result))
    ):
        resize = _resizer(job._replace(dims=(job.dims[0]._replace(size=0),)), chip)
    return Call((launch,), (encode,), result, warning, needs_inspection, resize)


@functools.cache
def _resizer(job: Job, chip: Chip) -> Callable[[int], backend.Prepared]:
    plan_for = planner.for_any_length(job, chip)
    return internals.hide_from_dynamo(lambda count: backend.prepare(plan_for(count)))


@functools.cache
def _pointer_parameters(operator: Operator, kernel: Kernel) -> tuple[int, ...]:
    """The parameter behind each of the kernel's pointers. Outside a list, that is also its slot."""
    slots = {name: slot for slot, name in enumerate(operator.names)}
    slots |= {name: RESULT_SLOT - index for index, name in enumerate(operator.results)}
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


def spread(operator: Operator, arguments: Sequence[Any]) -> list[Any]:
    """Return the arguments by slot."""
    count = lists.list_count(operator.single) if operator.single else 0
    return [*itertools.chain(*arguments[:count]), *arguments[count:]] if count else list(arguments)


def written_slots(operator: Operator, described: Sequence[Any]) -> Container[int]:
    if not operator.single:
        return operator.written
    count = len(described[0])
    return {parameter * count + member for parameter in operator.written for member in range(count)}
