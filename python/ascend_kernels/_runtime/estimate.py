"""Modelled times without tensors or data: of a plan, and of the yardsticks that it is held against."""

import dataclasses
from collections.abc import Sequence

from ascend_kernels import _C
from ascend_kernels._runtime.record import SimulatedLaunch, last_launch, simulated_target
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.plan import Plan

# Where a straight line through Huawei's timings of its built-in kernels meets zero bytes.
_FLOOR_LAUNCH_US = {chips.A2: 3.5, chips.ASCEND_950: 2.8}


def estimate(plan: Plan, chip: chips.Chip, offsets: Sequence[int] = ()) -> SimulatedLaunch:
    """Nearly the record that `simulate` would give, in about a millisecond at any size.

    The kernel runs on up to three cores, which are all that `per_core` holds, and a long run is
    extrapolated. `offsets` are the bytes from each operand's allocation to its first element.
    """
    target = simulated_target(chip)
    target.estimate(_C.Plan(plan), offsets)
    sample = last_launch(target, chip, plan.kernel.name, plan.entry, plan.key)
    return dataclasses.replace(
        sample,
        cores=plan.block_dim,
        bytes_read=sample.bytes_read * plan.written_bytes // sample.bytes_written,
        bytes_written=plan.written_bytes,
    )


def plain_launch_us(chip: chips.Chip, traffic_bytes: int) -> float:
    """The sustained time of one good dense kernel, under the model that times ours."""
    return simulated_target(chip).plain_launch_us(traffic_bytes)


def floor_us(chip: chips.Chip, traffic_bytes: int) -> float:
    """A built-in's launch on all the cores, and the traffic at the rate that HBM sustains."""
    return _FLOOR_LAUNCH_US[chip.arch] + traffic_bytes / simulated_target(chip).mixed_rate()
