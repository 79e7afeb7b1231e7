"""Each workload on the simulated chips: counted launches, traffic and balance, and modelled time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import ascend_kernels as ak
from ascend_kernels._runtime.estimate import floor_us
from ascend_kernels._tiling import chips
from workloads import WORKLOADS, Workload, minimum_traffic

CHIPS = "Ascend910B2", "Ascend950PR_9579"


def _on_zeros(name: str, op: Callable[..., Any], *operands: tuple[tuple[int, ...], torch.dtype]) -> Workload:
    return Workload(name, lambda: [torch.zeros(shape, dtype=dtype) for shape, dtype in operands], op, op)


# Kinds of call that are modelled above 1.25 x the floor on some chip.
BEYOND_TARGET = [
    _on_zeros("short_row_roll", lambda x: ak.roll(x, -1, -1), ((256, 5120, 4), torch.bfloat16)),
    _on_zeros("short_row_max", ak.assign_sub, ((500000, 10), torch.half), ((500000, 1), torch.half)),
    _on_zeros(
        "misaligned_transpose",
        lambda x: ak.assign(torch.empty(1000, 3000, dtype=torch.bfloat16), x.T),
        ((3000, 1000), torch.float),
    ),
    _on_zeros("int64_alpha", functools.partial(ak.assign_sub, alpha=3), *[((1000000,), torch.long)] * 2),
]


class Counts(NamedTuple):
    minimum_bytes: int
    launches: int
    traffic: float  # over the minimum
    balance: float  # the busiest core's bytes over the mean, in the worst launch
    sustained_us: float
    over_floor: float


def count(workload: Workload) -> list[Counts]:
    """One for each of CHIPS."""
    operands, found = workload.operands(), []
    for chip in CHIPS:
        with ak.simulate(chip) as run:
            minimum = minimum_traffic(workload, operands, workload.ours(*operands))
        moved = [[core.bytes_read + core.bytes_written for core in each.per_core] for each in run.launches]
        sustained_us = sum(launch.sustained_us for launch in run.launches)
        found.append(
            Counts(
                minimum,
                len(moved),
                sum(map(sum, moved)) / minimum,
                max(max(cores) * len(cores) / sum(cores) for cores in moved),
                sustained_us,
                sustained_us / floor_us(chips.find(chip), minimum),
            )
        )
    return found


def main() -> None:
    print(f"Each cell gives {' / '.join(CHIPS)}.\n")
    print("| Row | MiB | Launches | Traffic | Busiest core | Sustained µs | Over the floor |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for workload in WORKLOADS + BEYOND_TARGET:
        on_each = count(workload)
        cells = [
            " / ".join(format(counts[field], form) for counts in on_each)
            for field, form in enumerate(["d", ".2f", ".2f", ".1f", ".2f"], start=1)
        ]
        print(
            f"| {workload.name} | {on_each[0].minimum_bytes / 2**20:.0f} | {' | '.join(cells)} |", flush=True
        )


if __name__ == "__main__":
    main()
