"""Times calls against each other, interleaved so that they meet the same noise."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

Call = Callable[[], object]

# Calls are timed in batches of about this long, so that the clock's own cost vanishes.
_BATCH_SECONDS = 0.01
# A slow call gets fewer rounds, down to this many.
_LEAST_ROUNDS = 7


def wall_seconds(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def device_seconds(call: Call, repeats: int) -> float:
    npu = torch.get_device_module("npu")
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / repeats


def median_seconds(
    calls: Mapping[str, Call], rounds: int, clock: Callable[[Call, int], float] = wall_seconds
) -> dict[str, float]:
    """Each round runs one batch of every call, and the order reverses from round to round."""
    repeats, round_seconds = {}, 0.0
    for name, call in calls.items():
        clock(call, 2)
        seconds = max(clock(call, 2), 1e-6)
        repeats[name] = max(2, min(10_000, round(_BATCH_SECONDS / seconds)))
        round_seconds += repeats[name] * seconds
    affordable = round(2 * rounds * len(calls) * _BATCH_SECONDS / round_seconds)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for index in range(min(rounds, max(_LEAST_ROUNDS, affordable))):
        for name in list(calls)[:: -1 if index % 2 else 1]:
            samples[name].append(clock(calls[name], repeats[name]))
    return {name: statistics.median(times) for name, times in samples.items()}
