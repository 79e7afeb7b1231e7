"""Running ops on CPU tensors with a chip's tiling, under that chip's rules."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ascend_kernels import _C
from ascend_kernels._C import KernelFault
from ascend_kernels._runtime.backend import Backend, Prepared, address, thread_state, written_flags
from ascend_kernels._tiling import chips

__all__ = ["KernelFault", "simulate"]


class CoreRecord(NamedTuple):
    """One core's part in a launch. The first four are counted, and the times are modelled."""

    bytes_read: int
    bytes_written: int
    copies: int
    vector_instructions: int
    elapsed_us: float
    scalar_us: float
    load_us: float
    vector_us: float
    store_us: float


@dataclass(frozen=True)
class Launch:
    """One kernel launch. Bytes of global memory are counted as the kernel runs; times are modelled."""

    kernel: str
    tiling_key: int
    cores: int
    bytes_read: int
    bytes_written: int
    modelled_us: float
    launch_us: float = field(repr=False)  # the part of modelled_us that starts the cores
    hbm_bytes_per_us: float = field(repr=False)  # the chip's nominal rate, which sets the roofline
    per_core: tuple[CoreRecord, ...] = field(repr=False)


@dataclass(frozen=True)
class Run:
    """What `simulate` yields: the chip's name, and the launches so far in order."""

    chip: str
    launches: list[Launch] = field(default_factory=list)


class Simulation(Backend):
    target: _C.SimulatedTarget

    def __init__(self, chip: chips.Chip) -> None:
        self.run = Run(chip.name)
        super().__init__(
            chip,
            _C.SimulatedTarget(
                chip.arch, chip.cores, chip.buffer_bytes, chip.clock_mhz, chip.l2_bytes, chip.hbm_bytes_per_us
            ),
        )

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        plan = prepared.plan
        self.declare(list(zip(tensors, written_flags(plan), strict=False)))
        super().launch(prepared, tensors, scalars)
        self.record(plan.kernel.name, plan.key)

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

    def record(self, kernel: str, key: int) -> Launch:
        modelled_us, launch_us, rows = self.target.report()
        cores = tuple(map(CoreRecord._make, rows))
        launch = Launch(
            kernel=kernel,
            tiling_key=key,
            cores=len(cores),
            bytes_read=sum(core.bytes_read for core in cores),
            bytes_written=sum(core.bytes_written for core in cores),
            modelled_us=modelled_us,
            launch_us=launch_us,
            hbm_bytes_per_us=self.chip.hbm_bytes_per_us,
            per_core=cores,
        )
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
