"""Running ops on CPU tensors with a chip's tiling, under that chip's rules."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from ascend_kernels import _C
from ascend_kernels._C import KernelFault
from ascend_kernels._runtime.backend import Backend, Prepared, address, thread_state, written_flags
from ascend_kernels._runtime.record import SimulatedLaunch, last_launch, simulated_target
from ascend_kernels._tiling import chips

__all__ = ["KernelFault", "simulate"]


@dataclass(frozen=True)
class Run:
    """The record that `simulate` yields: the chip's name, and the launches so far in order."""

    chip: str
    launches: list[SimulatedLaunch] = field(default_factory=list)


class Simulation(Backend):
    target: _C.SimulatedTarget

    def __init__(self, chip: chips.Chip) -> None:
        self.run = Run(chip.name)
        super().__init__(chip, simulated_target(chip))

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        plan = prepared.plan
        self.declare(list(zip(tensors, written_flags(plan), strict=False)))
        super().launch(prepared, tensors, scalars)
        self.record(plan.kernel.name, plan.entry, plan.key)

    def declare(self, operands: Sequence[tuple[torch.Tensor | None, bool]]) -> None:
        """Say which tensors the next launch may read, and which it may also write.

        Their views come from the tensors and not from the plan, so a wrong plan is caught too.
        """
        self.target.set_operands(
            [
                (address(t, written), t.element_size(), written, t.shape, t.stride(), int(t.storage_offset()))
                for t, written in operands
                if t is not None
            ]
        )

    def record(self, kernel: str, entry: str, key: int) -> SimulatedLaunch:
        launch = last_launch(self.target, self.chip, kernel, entry, key)
        self.run.launches.append(launch)
        return launch


def simulate(chip: str | chips.Chip) -> contextlib.AbstractContextManager[Run]:
    """Run this thread's ops on CPU tensors with `chip`'s tiling and kernel build, under its rules.

    `chip` is a SoC name such as "Ascend910B2". A kernel that breaks a rule raises `KernelFault`.

        with ak.simulate("Ascend910B2") as run:
            ak.roll(x, 3, 0)
        print(run.launches[0])
    """
    return activate(Simulation(chip if isinstance(chip, chips.Chip) else chips.find(chip)))


@contextlib.contextmanager
def activate(simulation: Simulation) -> Iterator[Run]:
    previous = thread_state.simulation
    thread_state.simulation = simulation
    try:
        yield simulation.run
    finally:
        thread_state.simulation = previous
