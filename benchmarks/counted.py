"""Calls on the two modelled chips, beside torch_npu's built-ins.

python benchmarks/counted.py            the rows of workloads.py, simulated in full but for the last table
python benchmarks/counted.py layouts    the calls of layouts.py, estimated
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import ascend_kernels as ak
from ascend_kernels._built_ins.costs import Cost
from ascend_kernels._calls import planning
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._runtime.estimate import estimate, floor_us
from ascend_kernels._runtime.record import SimulatedLaunch
from ascend_kernels._survey.traffic import one_pass
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.plan import Plan
from layouts import layouts
from workloads import (
    ADAMW_8BIT,
    BLOCK_CASTS,
    CLIFFS,
    DENSE,
    OPTIMISER,
    TRAINING,
    WORKLOADS,
    Workload,
    at_scale,
    tensors_in,
)

CHIPS = chips.find("Ascend910B2"), chips.find("Ascend950PR_9579")


class Outcome(NamedTuple):
    """One call on one chip."""

    chip: chips.Chip
    minimum_bytes: int  # every distinct input byte read once, and every output byte written once
    plans: Sequence[Plan]
    launches: Sequence[SimulatedLaunch]
    built_in: Cost

    @property
    def sustained_us(self) -> float:
        return sum(launch.sustained_us for launch in self.launches)

    @property
    def over_floor(self) -> float:
        return self.sustained_us / floor_us(self.chip, self.minimum_bytes)

    @property
    def built_in_us(self) -> float:
        return self.built_in.modelled_us(self.chip)

    @property
    def over_built_in(self) -> float:
        return self.sustained_us / self.built_in_us

    @property
    def traffic(self) -> float:
        return sum(launch.bytes_read + launch.bytes_written for launch in self.launches) / self.minimum_bytes

    @property
    def bound(self) -> str:
        """The busiest part of the longest launch. Copies wait for HBM, so "load" includes that."""
        launch = max(self.launches, key=lambda each: each.sustained_us)
        core = max(launch.per_core, key=lambda each: each.sustained_us)
        times = {pipe: getattr(core, f"{pipe}_us") for pipe in ("scalar", "load", "vector", "store")}
        times |= {"launch": launch.launch_us, "write-back": core.sustained_us - core.elapsed_us}
        return max(times, key=times.__getitem__)


class _Watcher(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.namespace == "ascend_kernels":
            self.operator = OPERATORS[op.overloadpacket.__name__]
            self.arguments = self.operator.bind(*args, **(kwargs or {}))
            self.result = [self.arguments[index] for index in self.operator.written] or result
        return result


def estimated(make_call: Callable[[], object], chip: chips.Chip) -> Outcome:
    """`make_call` calls one of our ops on meta tensors."""
    with _Watcher() as seen:
        make_call()
    described = planning.describe(seen.operator, seen.arguments)
    prepared = planning.prepare(seen.operator, chip, described)
    arguments = planning.spread(seen.operator, seen.arguments)
    written = tensors_in(seen.result)
    slots = dict(enumerate(arguments)) | {planning.RESULT_SLOT - at: each for at, each in enumerate(written)}
    offsets = {
        slot: each.storage_offset() * each.itemsize for slot, each in slots.items() if torch.is_tensor(each)
    }
    plans = [launch.prepared.plan for launch in prepared.launches]
    launches = [
        estimate(launch.prepared.plan, chip, [offsets.get(slot, 0) for slot in launch.slots])
        for launch in prepared.launches
    ]
    only_written = len(written) if seen.operator.name in ("assign", "foreach_assign") else 0
    minimum = one_pass(filter(torch.is_tensor, arguments[only_written:]), written)
    return Outcome(chip, minimum, plans, launches, seen.operator.twin(chip, *described, prepared.result))


def estimated_row(workload: Workload, chip: chips.Chip) -> Outcome:
    with torch.device("meta"):
        operands = workload.operands()
    return estimated(lambda: workload.ours(*operands), chip)


def simulated_row(workload: Workload, chip: chips.Chip, operands: Sequence[Any]) -> Outcome:
    with ak.simulate(chip) as run:
        workload.ours(*operands)
    return estimated_row(workload, chip)._replace(launches=run.launches)


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _both(outcomes: Sequence[Outcome], cell: Callable[[Outcome], str]) -> str:
    return " / ".join(map(cell, outcomes))


def _print_rows(workloads: Sequence[Workload], simulate: bool = True) -> None:
    _print_row("Row", "MB", "Ours, µs", "Built-in, µs", "Built-in's launches", "Ours over the floor")
    print("|---|--:|--:|--:|--:|--:|")
    for workload in workloads:
        if simulate:
            operands = workload.operands()
            outcomes = [simulated_row(workload, chip, operands) for chip in CHIPS]
        else:
            outcomes = [estimated_row(workload, chip) for chip in CHIPS]
        _print_row(
            workload.name,
            f"{outcomes[0].minimum_bytes / 1e6:.1f}",
            _both(outcomes, lambda each: f"{each.sustained_us:.1f}"),
            _both(outcomes, lambda each: f"{each.built_in_us:.1f}" if each.built_in.supported else "none"),
            _both(outcomes, lambda each: str(each.built_in.launches)),
            _both(outcomes, lambda each: f"{each.over_floor:.2f}"),
        )
    print()


def _print_layouts() -> None:
    kinds = defaultdict(list)
    for layout in layouts():
        kinds[layout.kind] += [(estimated(layout.call, chip), layout.model) for chip in CHIPS]
    _print_row("Kind", "Over the floor: median", "Worst", "On", "Bound by", "Over the built-in: worst")
    print("|---|--:|--:|---|---|--:|")
    for kind, cases in sorted(kinds.items(), key=lambda item: -max(case[0].over_floor for case in item[1])):
        worst, model = max(cases, key=lambda case: case[0].over_floor)
        median = statistics.median(outcome.over_floor for outcome, _ in cases)
        slowest = max(outcome.over_built_in for outcome, _ in cases)
        place = f"{model}, {'950' if worst.chip.all_lanes else 'A2'}"
        _print_row(kind, f"{median:.2f}", f"{worst.over_floor:.2f}", place, worst.bound, f"{slowest:.2f}")
    outcomes = [outcome for cases in kinds.values() for outcome, _ in cases]
    tenths = statistics.quantiles([outcome.over_floor for outcome in outcomes], n=10)
    print(f"\n{len(outcomes) // len(CHIPS)} calls on each chip.", end=" ")
    print(f"Over the floor: median {tenths[4]:.2f}, ninth decile {tenths[8]:.2f}.", end=" ")
    print(f"Quicker than the built-in: {statistics.mean(each.over_built_in < 1 for each in outcomes):.0%}.")


if __name__ == "__main__":
    if sys.argv[1:] == ["layouts"]:
        _print_layouts()
    else:
        print(f"Each cell gives {' / '.join(chip.name for chip in CHIPS)}.\n")
        for rows in WORKLOADS, DENSE, CLIFFS:
            _print_rows(rows)
        _print_rows(
            TRAINING + [at_scale(kind, 1) for kind in (*OPTIMISER, ADAMW_8BIT)] + BLOCK_CASTS, simulate=False
        )
