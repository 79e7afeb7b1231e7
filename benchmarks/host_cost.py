"""The host's time for our calls, and for whole steps with the drop-in, over PyTorch's own.

On the dry runtime every launch is free, so the built-in's time is a floor: it leaves out CANN's own work.
"""

import argparse
import contextlib
import ctypes
import gc
import itertools
import math
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak
from ascend_kernels._drop_in import switch

WIDTH = 8  # of a repeated call's square tensors
MEMBERS = 300
RANKS = 8
BATCH = 100  # calls between two readings of the clock; far fewer than torch_npu's queue holds
NEW_BATCH = 20
LIST_BATCH = 5


class Op(NamedTuple):
    """Statements about x, y and mask. `{}` stands for `ak` or for the namespace in `torch.ops`."""

    built_in: str
    ours: str
    differentiable: bool = False
    hooked: bool = True  # by the drop-in


OPS = {
    "assign": Op("x.copy_(y)", "{}.assign(x, y)"),
    "assign_sub": Op("x.sub_(y)", "{}.assign_sub(x, y)"),
    "assign_lerp": Op("x.lerp_(y, 0.25)", "{}.assign_lerp(x, y, 0.25)", hooked=False),
    "assign_mul": Op("x.mul_(0.5)", "{}.assign_mul(x, 0.5)", hooked=False),
    "cast": Op("x.to(bfloat16)", "{}.cast(x, bfloat16)", True),
    "masked_fill": Op("x.masked_fill(mask, 2.0)", "{}.masked_fill(x, mask, 2.0)", True),
    "masked_fill_": Op("x.masked_fill_(mask, 2.0)", "{}.masked_fill_(x, mask, 2.0)"),
    "roll": Op("torch.roll(x, 3, 0)", "{}.roll(x, 3, 0)", True),
}
# Here `mask` is the number.
LISTS = {
    "foreach_assign_lerp": Op("torch._foreach_lerp_(x, y, mask)", "{}.foreach_assign_lerp(x, y, mask)"),
    "foreach_assign_mul": Op("torch._foreach_mul_(x, mask)", "{}.foreach_assign_mul(x, mask)"),
    "foreach_assign": Op("torch._foreach_copy_(x, y)", "{}.foreach_assign(x, y)"),
    "foreach_assign_sub": Op(
        "torch._foreach_sub_(x, y, alpha=mask)", "{}.foreach_assign_sub(x, y, alpha=mask)"
    ),
}

Operands = Callable[[], list[tuple[Any, Any, Any]]]  # for each call of a batch


class Row(NamedTuple):
    case: str
    op: str
    operands: Operands


def rows(device: str, rounds: int) -> Iterator[Row]:
    def tensors(*shape: int) -> tuple[Tensor, Tensor, Tensor]:
        x = torch.rand(shape)
        return x.to(device), torch.zeros(shape).to(device), (x < 0.5).to(device)

    x, y, mask = tensors(WIDTH, WIDTH)
    tracked = x.detach().requires_grad_()
    for name, op in OPS.items():
        yield Row("repeated", name, lambda: [(x, y, mask)] * BATCH)
        if op.differentiable:
            yield Row("with grad", name, lambda: [(tracked, y, mask)] * BATCH)

    def new_layouts(padding: int) -> Operands:
        """Shapes of three dims, of which none comes twice. `padding` leaves a gap after each row."""
        longest = math.ceil((4 * rounds * 2 * NEW_BATCH) ** (1 / 3))
        shapes = list(itertools.product(range(2, longest + 2), repeat=3))
        random.Random(0).shuffle(shapes)
        flat = tensors((longest + 2 + padding) ** 3)

        def views(a: int, b: int, c: int) -> tuple[Any, Any, Any]:
            return tuple(each.as_strided((a, b, c), (b * (c + padding), c + padding, 1)) for each in flat)

        return lambda: [views(*shapes.pop()) for _ in range(NEW_BATCH)]

    for case, padding in (("new dense shape", 0), ("new strided layout", 3)):
        for name in OPS:
            yield Row(case, name, new_layouts(padding))

    written, read, _ = zip(*(tensors(WIDTH + index % 7, WIDTH) for index in range(MEMBERS)), strict=True)
    for name in LISTS:
        for case, members in (("list", [*written]), ("list, one tied", [*written[:-1], written[5]])):
            yield Row(case, name, lambda members=members: [(members, [*read], 0.5)] * LIST_BATCH)
    rates = (1 / step for step in itertools.count(3))
    yield Row(
        "list, new alpha",
        "foreach_assign_sub",
        lambda: [([*written], [*read], next(rates)) for _ in range(LIST_BATCH)],
    )


def sharded_row(device: str) -> Row:
    """A model's parameters under FSDP2. This process plays the last rank, and its collectives do nothing."""
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=RANKS - 1, world_size=RANKS, store=FakeStore())
    model = torch.nn.Sequential(*(torch.nn.Linear(2 + i % 5, RANKS) for i in range(MEMBERS // 2)))
    fully_shard(model.to(device), mesh=torch.distributed.init_device_mesh(device, (RANKS,)))
    params = [each.detach() for each in model.parameters()]
    grads = [torch.ones_like(each) for each in params]
    return Row("list of DTensors", "foreach_assign_sub", lambda: [(params, grads, 0.5)] * LIST_BATCH)


@contextlib.contextmanager
def queue_parked(device: str) -> Iterator[None]:
    """Hold the queue's thread, or a call's cost would include waking it, or not, by chance."""
    if "STAND_IN_SOC" not in os.environ:
        yield
    else:
        runtime = ctypes.CDLL("libascendcl.so")
        target, pinned = torch.empty(1, device=device), torch.empty(1).pin_memory()
        target.copy_(pinned, non_blocking=True)  # The first task on a device runs in the caller's thread.
        torch.npu.synchronize()
        runtime.stand_in_hold_copies(True)
        target.copy_(pinned, non_blocking=True)
        try:
            yield
        finally:
            runtime.stand_in_hold_copies(False)
    if device == "npu":
        torch.npu.synchronize()


def call_microseconds(row: Row, device: str, rounds: int) -> dict[str, float]:
    """Return each side's median time of the calling thread for a call. The sides take turns."""
    op = (OPS | LISTS)[row.op]
    statements = {
        "built-in": op.built_in,
        "torch.ops": op.ours.format("torch.ops.ascend_kernels"),
        "ak": op.ours.format("ak"),
    }
    if row.op in OPS and op.hooked:
        statements["drop-in"] = op.built_in
    loops = {}
    for side, statement in statements.items():
        scope = {"torch": torch, "ak": ak, "bfloat16": torch.bfloat16}
        exec(f"def loop(batch):\n    for x, y, mask in batch: {statement}", scope)
        loops[side] = scope["loop"]
    samples: dict[str, list[float]] = {side: [] for side in loops}
    for _ in range(rounds):
        for side, loop in loops.items():
            warm_up, batch = row.operands(), row.operands()
            with ak.enable(device=device) if side == "drop-in" else ak.disable(), queue_parked(device):
                loop(warm_up)
                start = time.thread_time()
                loop(batch)
                samples[side].append((time.thread_time() - start) / len(batch) * 1e6)
    return {side: statistics.median(times) for side, times in samples.items()}


def _served() -> int:
    return sum(each.served for each in ak.stats(reset=True).values())


def report_calls(chosen: Iterable[Row], device: str, rounds: int) -> list[dict[str, Any]]:
    columns = ("torch.ops", "ak", "drop-in")
    title = f"{device}: host time over the built-in"
    print(f"\n{title:39}{'built-in µs':>12}", *(f"{name:>9}" for name in columns))
    results = []
    for row in chosen:
        times = call_microseconds(row, device, rounds)
        ratios = [f"{times[name] / times['built-in']:9.2f}" for name in columns if name in times]
        outcome = "served" if _served() else "passed" * ("drop-in" in times)
        print(f"{row.case:20}{row.op:19}{times['built-in']:12.2f}", *ratios, outcome, flush=True)
        results.append({"case": row.case, "op": row.op, "microseconds": times, "drop_in": outcome})
    return results


def step_seconds(work: Callable[[], object], enabled: bool) -> float:
    """Return the CPU time of all threads: the caller's, autograd's and the task queue's."""
    gc.collect()
    # Both sides follow a change of the dispatcher's tables, which a real run makes only once.
    with ak.enable(), contextlib.nullcontext() if enabled else ak.disable():
        start = time.process_time()
        work()
        torch.npu.synchronize()
        return time.process_time() - start


def report_step(name: str, steps: Iterator[Callable[[], object]], rounds: int) -> None:
    """Run each step without the drop-in and with it. Planning is included, from the first step."""
    switch.renew_allowance()
    next(steps)()
    gc.collect()
    gc.freeze()
    pairs = []
    for index, work in enumerate(itertools.islice(steps, rounds)):
        # Thue and Morse's order, with which nothing periodic stays in step.
        first = index.bit_count() % 2 == 0
        seconds = {enabled: step_seconds(work, enabled) for enabled in (first, not first)}
        pairs.append((seconds[False], seconds[True]))
    without, enabled = zip(*pairs, strict=True)
    error = statistics.stdev(after / before for before, after in pairs) / rounds**0.5
    figures = f"{statistics.median(without) * 1e3:11.1f}{sum(enabled) / sum(without):17.3f}{error:11.3f}"
    print(f"{name:28}{figures}{_served() / rounds:9.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "dry", "npu"], default="dry", help="npu is a real chip")
    parser.add_argument("--rounds", type=int, help="by default 21 for a call, and 384 for a step")
    parser.add_argument("--only", default="", help="the rows whose name contains this text")
    args = parser.parse_args()
    if args.rounds is not None and args.rounds < 2:
        parser.error("--rounds must be at least 2")
    if args.device == "dry":
        from stand_in import dry

        return dry.run(*sys.argv, "--device=npu").returncode

    gc.freeze()  # A full collection would walk all of torch's objects, in one side's turn.
    every_row = [*rows(args.device, args.rounds or 21), sharded_row(args.device)]
    if chosen := [row for row in every_row if args.only in f"{row.case} {row.op}"]:
        report_calls(chosen, args.device, args.rounds or 21)
    if args.device == "npu":
        from steps import STEPS  # which needs transformers

        gc.disable()  # Collections run between the turns.
        print(f"\n{'a whole step':28}{'ms without':>11}{'ratio of totals':>17}{'error':>11}{'served':>9}")
        for name, steps in STEPS.items():
            if args.only in name:
                report_step(name, steps(), args.rounds or 384)
    return 0


if __name__ == "__main__":
    sys.exit(main())
