"""assign(ref, value)."""

import torch
from torch import Tensor

from ascend_kernels import _C
from ascend_kernels._ops import cast, memory, numbers
from ascend_kernels._ops.call import Call, cached
from ascend_kernels._ops.operands import (
    Description,
    Number,
    describe,
    describe_value,
    host_number,
    is_host_scalar,
    require_broadcast,
    require_castable,
    view_of,
    warning_for,
)
from ascend_kernels._runtime.backend import select, thread_state
from ascend_kernels._tiling import assign as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import Job, View

Names = tuple[str, str, str]  # the op and its two arguments, for messages
_NAMES = "assign", "ref", "value"


def check(names: Names, ref: Description, value: Description | None) -> tuple[View, View | None]:
    op, ref_name, value_name = names
    target = view_of(op, ref_name, ref)
    if value is None:
        return target, None
    source = view_of(op, value_name, value, ref[3])
    require_castable(op, value_name, source.dtype, ref_name, target.dtype)
    require_broadcast(op, value_name, source.shape, ref_name, target.shape)
    return target, source


def job_for(names: Names, chip: Chip, target: View, source: View | None) -> Job | None:
    # As with fill_, a number may go into an expanded tensor: every writer agrees.
    memory.require_distinct_elements(names[0], names[1], target, allow_expanded=source is None)
    return None if 0 in target.shape else tiling.job(target, source, chip)


@cached
def _prepare(chip: Chip, ref: Description, value: Description | None) -> Call:
    target, source = check(_NAMES, ref, value)
    job = job_for(_NAMES, chip, target, source)
    warning = warning_for("assign", source.dtype, target.dtype) if source else ""
    given = [(0, "ref", target), (1, "value", source)]
    return Call("assign", chip, job, given, in_place=True, warning=warning)


def run(ref: Tensor, value: Tensor | Number) -> None:
    key = _C.repeat("assign", thread_state.simulation or torch.get_num_threads(), ref, value)
    if key is None:
        return
    target = describe("assign", "ref", ref)
    if not isinstance(value, Number):
        source = describe("assign", "value", value)
        if not is_host_scalar(source, target):
            backend = select("assign", (ref, value))
            call = _prepare(backend.chip, target, source)
            return call.run(backend, (ref, value), numbers.NO_SCALARS, key)
        value = host_number("assign", cast.run(value, ref.dtype))
    backend = select("assign", (ref,))
    call = _prepare(backend.chip, target, None)
    constant = numbers.constant("assign", "value", value, target[2], target[4], target[5])
    return call.run(backend, (ref, None), constant + numbers.NO_ALPHA, key)


def fake(ref: Tensor, value: Tensor | Number) -> None:
    target = describe("assign", "ref", ref)
    check(_NAMES, target, describe_value("assign", value, target))
