"""From an operator's arguments to its launches.

`prepare` sees no tensor, so its `Call` serves every call of one layout. `run` does the rest in Python, and
the native module does the same in C++.

A call's slots are its arguments in the signature's order, with each list spread out.
"""

import functools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._calls import encoding, lists, memory, operands
from ascend_kernels._calls.record import RESULT, Operator, Work
from ascend_kernels._compat import internals
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import backend, devices
from ascend_kernels._tiling import lists as list_tiling
from ascend_kernels._tiling import planner
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View
from ascend_kernels._tiling.kernel import Kernel

# A plan takes about 6 KB. A list's entry is far larger, and a training loop has few.
CACHED_PLANS = 4096
CACHED_LISTS = 64

NO_SLOT = -1
RESULT_SLOT = -2


# csrc/native/python.cpp reads the fields of these two by position.
class Launch(NamedTuple):
    prepared: backend.Prepared
    slots: tuple[int, ...]  # for each of its pointers; one that holds no tensor on the device gives null
    encode: encoding.Encoder
    offsets: tuple[int, ...] = ()  # bytes to add to each pointer, if any; only the native module runs these


class Call(NamedTuple):
    launches: tuple[Launch, ...]
    encoders: tuple[encoding.Encoder, ...]  # an empty tensor's too, since they check the numbers
    result: View | None
    warning: str
    needs_inspection: bool
    # From a count of elements, the plan of the same call on dense tensors of another shape.
    resize: Callable[[int], backend.Prepared] | None = None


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
        work = operator.prepare(chip, *described)
        for cluster in clusters:
            placed = {slot: memory.Placed(described[slot], offset) for slot, offset in cluster}
            written = placed.pop(0)
            for slot, source in placed.items():
                memory.require_apart(operator.names[slot], source, operator.names[0], written)
        job, encode, result, warning, needs_inspection = work
        if job is None:
            return Call((), (encode,), result, warning, needs_inspection)
        launch = Launch(
            backend.prepare(planner.plan(job, chip)), _pointer_slots(operator, job.kernel), encode
        )
        resize = None
        is_one_run = len(job.dims) == 1 and max(job.dims[0].strides) == 1
        if operator.elementwise and is_one_run and (result or described[0]).strides == described[0].strides:
            resize = _resizer(job._replace(dims=(job.dims[0]._replace(size=0),)), chip)
        return Call((launch,), (encode,), result, warning, needs_inspection, resize)
    except NotImplementedError as limit:  # of the tiling, which starts its messages with a kernel's name
        raise Refusal(NotImplementedError, re.sub(r"^\w+: ", "", str(limit))) from None


@functools.cache
def _resizer(job: Job, chip: Chip) -> Callable[[int], backend.Prepared]:
    plan_for = planner.for_any_length(job, chip)
    return internals.hide_from_dynamo(lambda count: backend.prepare(plan_for(count)))


@functools.cache
def _pointer_slots(operator: Operator, kernel: Kernel) -> tuple[int, ...]:
    slots = {name: slot for slot, name in enumerate(operator.names)} | {RESULT: RESULT_SLOT}
    return tuple(slots.get(name, NO_SLOT) for name in operator.operands + kernel.device_scalars)


def _prepare_list(
    operator: Operator,
    single: Operator,
    chip: Chip,
    described: tuple[Any, ...],
    clusters: tuple[memory.Cluster, ...],
) -> Call:
    works: list[Work] = lists.prepare_members(single, chip, *described)
    count, launches = len(works), []
    names = list(_slot_names(operator, described))
    for wave in lists.waves(works, spread(operator, described), names, clusters):
        jobs = [work.job if member in wave else None for member, work in enumerate(works)]
        for plan, members in list_tiling.launches(jobs, chip):
            slots = [member + side for member in members for side in (0, count)]
            slots += [names.index(name) if name in names else NO_SLOT for name in plan.kernel.device_scalars]
            launches.append(Launch(backend.prepare(plan), tuple(slots), works[members[0]].encode))
    encoders = tuple(dict.fromkeys(work.encode for work in works))
    return Call(
        tuple(launches),
        encoders,
        None,
        max(work.warning for work in works),
        any(work.needs_inspection for work in works),
    )


_prepare_single_once = functools.lru_cache(CACHED_PLANS)(prepare)
_prepare_list_once = functools.lru_cache(CACHED_LISTS)(prepare)


def spread(operator: Operator, arguments: Sequence[Any]) -> list[Any]:
    return [*arguments[0], *arguments[1], *arguments[2:]] if operator.single else list(arguments)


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
    operator: Operator, described: tuple[Any, ...], tensors: Sequence[Tensor | None]
) -> tuple[memory.Cluster, ...]:
    """Check that each tensor's storage holds it, and see which lie among one another."""
    written_slots = len(described[0]) if operator.single else len(operator.written)
    extents = []
    slots = zip(_slot_names(operator, described), spread(operator, described), tensors, strict=True)
    for slot, (name, view, tensor) in enumerate(slots):
        if tensor is not None and 0 not in view.shape:
            memory.require_in_storage(name, view, tensor)
            extents.append((backend.address(tensor, slot < written_slots), slot, memory.span(view)))
    return memory.clusters(extents, written_slots)


def run(operator: Operator, *args: Any, **kwargs: Any) -> Tensor | None:
    """Run a call on real tensors, below the dispatcher. Raises a Refusal before anything is written."""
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
    prepare_once = _prepare_list_once if operator.single else _prepare_single_once
    call = prepare_once(operator, where.chip, described, _find_clusters(operator, described, tensors))

    by_value = {
        name: read_number(name, argument) if layout.in_tensor else argument
        for name, argument, layout in zip(operator.names, arguments, described, strict=True)
        if isinstance(layout, operands.Scalar)
    }
    scalars = {encode: encode(**by_value) for encode in call.encoders}
    if call.warning:
        warnings.warn(f"{operator.name}: {call.warning}", stacklevel=2)
    result = None
    if call.result:
        shape, strides, dtype = call.result[:3]
        # torch_npu honours strides, but no memory_format.
        result = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=present[0].device)
    by_slot = {**dict(enumerate(tensors)), NO_SLOT: None, RESULT_SLOT: result}
    for prepared, slots, encode, _ in call.launches:
        where.launch(prepared, [by_slot[slot] for slot in slots], scalars[encode])
    return result


def fake(operator: Operator, *args: Any, **kwargs: Any) -> Tensor | None:
    """Check a call on tensors without data, and return a result of the right layout."""
    arguments = operator.bind(*args, **kwargs)
    operator.check(*describe(operator, arguments))
    return operator.fake_result(*arguments) if operator.fake_result else None
