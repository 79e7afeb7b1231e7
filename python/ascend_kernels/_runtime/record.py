"""The record of one launch on a simulated chip."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ascend_kernels import _C
from ascend_kernels._tiling.chips import Chip


class CoreRecord(NamedTuple):
    """One core's part in a launch. The integers are counted, and the times are modelled."""

    bytes_read: int
    bytes_written: int
    copies: int
    vector_instructions: int
    scalar_instructions: int
    code_bytes: int
    elapsed_us: float
    scalar_us: float
    load_us: float
    vector_us: float
    store_us: float
    sustained_us: float


@dataclass(frozen=True)
class SimulatedLaunch:
    """One kernel launch. Bytes and instructions are counted as the kernel runs; times are modelled."""

    kernel: str
    entry: str  # the device function that the key selected
    tiling_key: int
    cores: int
    bytes_read: int
    bytes_written: int
    argument_bytes: int  # pointers and tiling data
    scalar_instructions: int  # on the busiest core, on the proxy of docs/cost-model.md
    modelled_us: float  # as a profiler would show it, from a cold and clean L2
    sustained_us: float  # that, and the write-back of what the launch leaves in L2
    code_bytes: int = field(repr=False)  # that one core runs, on the proxy
    launch_us: float = field(repr=False)  # the part of both times that starts the cores
    hbm_bytes_per_us: float = field(repr=False)  # the chip's nominal rate
    per_core: tuple[CoreRecord, ...] = field(repr=False)


def simulated_target(chip: Chip) -> _C.SimulatedTarget:
    return _C.SimulatedTarget(
        chip.arch, chip.cores, chip.buffer_bytes, chip.clock_mhz, chip.l2_bytes, chip.hbm_bytes_per_us
    )


def last_launch(target: _C.SimulatedTarget, chip: Chip, kernel: str, entry: str, key: int) -> SimulatedLaunch:
    """The record of what `target` ran last."""
    argument_bytes, launch_us, rows = target.report()
    cores = tuple(map(CoreRecord._make, rows))
    return SimulatedLaunch(
        kernel=kernel,
        entry=entry,
        tiling_key=key,
        cores=len(cores),
        bytes_read=sum(core.bytes_read for core in cores),
        bytes_written=sum(core.bytes_written for core in cores),
        argument_bytes=argument_bytes,
        scalar_instructions=max(core.scalar_instructions for core in cores),
        modelled_us=launch_us + max(core.elapsed_us for core in cores),
        sustained_us=launch_us + max(core.sustained_us for core in cores),
        code_bytes=max(core.code_bytes for core in cores),
        launch_us=launch_us,
        hbm_bytes_per_us=chip.hbm_bytes_per_us,
        per_core=cores,
    )
