"""A back end: a chip to plan for, and a target that runs the plans."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import torch

from ascend_kernels import _C
from ascend_kernels._compat import internals
from ascend_kernels._runtime.extension import native
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.kernel import Role
from ascend_kernels._tiling.plan import Plan


class Prepared(NamedTuple):
    """A plan, packed for its kernel."""

    plan: Plan
    packed: _C.Plan


def prepare(plan: Plan) -> Prepared:
    return Prepared(plan, _C.Plan(plan))


def address(tensor: torch.Tensor, written: bool) -> int:
    """A copy-on-write tensor gets memory of its own only if it is written."""
    return tensor.data_ptr() if written else internals.address_for_reading(tensor)


def written_flags(plan: Plan) -> list[bool]:
    """Say for each of a launch's tensors whether the kernel writes it."""
    kernel = plan.kernel
    return [Role.OUT in role for role in kernel.roles] * plan.members + [False] * len(kernel.device_scalars)


class Backend:
    """Runs plans made for `chip` on `target`."""

    def __init__(self, chip: chips.Chip, target: _C.Target) -> None:
        self.chip = chip
        self.target = target

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        """Run one launch.

        `tensors` are the entry's operands in its order, repeated for each member of a list, with None
        where a constant stands in.
        """
        operands = zip(tensors, written_flags(prepared.plan), strict=False)
        addresses = [0 if tensor is None else address(tensor, written) for tensor, written in operands]
        _C.launch(self.target, prepared.packed, addresses, scalars)


class _ThreadState(threading.local):
    _simulation: Backend | None = None

    @property
    def simulation(self) -> Backend | None:
        """The back end that stands in for the cpu one in this thread, if any."""
        return self._simulation

    @simulation.setter
    def simulation(self, backend: Backend | None) -> None:
        self._simulation = backend
        if native:
            native.set_simulating(backend is not None)


thread_state = _ThreadState()
