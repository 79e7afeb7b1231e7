"""Choosing the back end for a tensor, and handing it a plan."""

import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import torch

from ascend_kernels import _C
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.plan import Plan


class Prepared(NamedTuple):
    """A plan, packed for its kernel."""

    plan: Plan
    packed: _C.Plan


def prepare(plan: Plan) -> Prepared:
    return Prepared(plan, _C.Plan(plan))


class Backend:
    """Runs plans made for `chip` on `target`."""

    def __init__(self, chip: chips.Chip, target: _C.Target) -> None:
        self.chip = chip
        self.target = target

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        """Run one launch.

        `tensors` are the entry's operands in its order, repeated for each member of a list, with None
        where a constant stands in. The first is the written one.
        """
        _C.launch(self.target, prepared.packed, tensors, scalars)


class _ThreadState(threading.local):
    simulation: Backend | None = None


thread_state = _ThreadState()


@functools.cache
def _host(threads: int) -> Backend:
    return Backend(chips.host(threads), _C.HostTarget(threads))


def select(op: str, tensors: Sequence[torch.Tensor]) -> Backend:
    """Return the back end for `tensors`, which share a device."""
    if tensors[0].is_cpu:
        return thread_state.simulation or _host(torch.get_num_threads())
    from ascend_kernels._runtime import npu

    return npu.select(op, tensors)
