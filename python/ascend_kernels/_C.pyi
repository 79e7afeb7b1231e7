from collections.abc import Sequence

from ascend_kernels._tiling import plan as _plan

INSTRUCTION_SET: str
ENTRIES: dict[str, tuple[str, tuple[int, ...], int]]  # its kernel, its keys and its argument bytes
CAPACITIES: dict[str, tuple[int, int, int]]  # each entry's members, dims and steps
MAX_AXES: int
NO_AXIS: int
QUEUE_LOCATION: int

class KernelFault(RuntimeError): ...

class Plan:
    address: int
    def __init__(self, plan: _plan.Plan, /) -> None: ...

class Target:
    address: int

class HostTarget(Target):
    def __init__(self, threads: int, /) -> None: ...

class SimulatedTarget(Target):
    def __init__(
        self,
        arch: int,
        cores: int,
        buffer_bytes: int,
        clock_mhz: float,
        l2_bytes: float,
        hbm_bytes_per_us: float,
        /,
    ) -> None: ...
    def set_operands(
        self, operands: Sequence[tuple[int, int, bool, Sequence[int], Sequence[int], int]], /
    ) -> None: ...
    def run_external(self, name: str, function: int, cores: int, arguments: Sequence[int], /) -> None: ...
    def estimate(self, plan: Plan, offsets: Sequence[int], /) -> None: ...
    def report(self) -> tuple[int, float, list[tuple[float, ...]]]: ...
    def mixed_rate(self) -> float: ...
    def plain_launch_us(self, traffic_bytes: float, /) -> float: ...

def launch(target: Target, plan: Plan, addresses: Sequence[int], scalars: bytes, /) -> None: ...
