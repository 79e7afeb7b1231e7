"""The host's share of a call, beside the built-in's: on tiny CPU tensors, and on the real torch_npu.

For the second, the stand-in runtime of tests/npu makes both sides' launches free, and the queue's thread is
parked during a batch. So the built-in's figure is a floor: it leaves out CANN's own work.
"""

import argparse
import contextlib
import ctypes
import gc
import itertools
import json
import math
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak

WIDTH = 8  # of a repeated call's square tensors
MEMBERS = 300
BATCH = 100  # calls between two readings of the clock; far fewer than torch_npu's queue holds
NEW_BATCH = 20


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


class Side(NamedTuple):
    statement: str
    context: Callable[[], Any] = contextlib.nullcontext


class Row(NamedTuple):
    case: str
    op: str
    operands: Operands
    sides: dict[str, Side]


def _sides(op: Op, drop_in_device: str | None = None) -> dict[str, Side]:
    sides = {
        "built-in": Side(op.built_in),
        "torch.ops": Side(op.ours.format("torch.ops.ascend_kernels")),
        "ak": Side(op.ours.format("ak")),
    }
    if drop_in_device and op.hooked:
        sides["drop-in"] = Side(op.built_in, lambda: ak.enable(device=drop_in_device))
    return sides


def rows(device: str, rounds: int) -> Iterator[Row]:
    def tensors(*shape: int) -> tuple[Tensor, Tensor, Tensor]:
        x = torch.rand(shape)
        return x.to(device), torch.zeros(shape).to(device), (x < 0.5).to(device)

    x, y, mask = tensors(WIDTH, WIDTH)
    tracked = x.detach().requires_grad_()
    for name, op in OPS.items():
        yield Row("repeated", name, lambda: [(x, y, mask)] * BATCH, _sides(op, device))
        if op.differentiable:
            yield Row("with grad", name, lambda: [(tracked, y, mask)] * BATCH, _sides(op, device))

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
        for name, op in OPS.items():
            yield Row(case, name, new_layouts(padding), _sides(op, device))

    written, read, _ = zip(*(tensors(WIDTH + index % 7, WIDTH) for index in range(MEMBERS)), strict=True)
    rates = (1 / step for step in itertools.count(3))
    for name, op in LISTS.items():
        for case, members in (("list", [*written]), ("list, one tied", [*written[:-1], written[5]])):
            yield Row(case, name, lambda members=members: [(members, [*read], 0.5)] * 5, _sides(op))
    schedule = _sides(LISTS["foreach_assign_sub"])
    yield Row(
        "list, new alpha",
        "foreach_assign_sub",
        lambda: [([*written], [*read], next(rates)) for _ in range(5)],
        schedule,
    )


@contextlib.contextmanager
def queue_parked(device: str) -> Iterator[None]:
    """Otherwise a call's cost would include waking the queue's thread, or not, by chance."""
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


def measure(row: Row, device: str, rounds: int) -> dict[str, float]:
    """Return each side's microseconds of the calling thread for a call. The sides take turns."""
    loops = {}
    for name, side in row.sides.items():
        scope = {"torch": torch, "ak": ak, "bfloat16": torch.bfloat16}
        exec(f"def loop(batch):\n    for x, y, mask in batch: {side.statement}", scope)
        loops[name] = scope["loop"]
    samples: dict[str, list[float]] = {name: [] for name in row.sides}
    for _ in range(rounds):
        for name, side in row.sides.items():
            warm_up, batch = row.operands(), row.operands()
            with side.context(), queue_parked(device):
                loops[name](warm_up)
                start = time.thread_time()
                loops[name](batch)
                samples[name].append((time.thread_time() - start) / len(batch) * 1e6)
    return {name: sorted(times)[len(times) // 2] for name, times in samples.items()}


def report(device: str, rounds: int, only: str = "") -> list[dict[str, Any]]:
    columns = ("torch.ops", "ak", "drop-in")
    print(
        f"\n{device + ': host time over the built-in':39}{'built-in µs':>12}",
        *(f"{name:>9}" for name in columns),
    )
    results = []
    for row in rows(device, rounds):
        if only not in f"{row.case} {row.op}":
            continue
        ak.stats(reset=True)
        times = measure(row, device, rounds)
        ratios = [f"{times[name] / times['built-in']:9.2f}" for name in columns if name in times]
        outcome = (
            ""
            if "drop-in" not in times
            else "served"
            if any(each.served for each in ak.stats().values())
            else "passed"
        )
        print(f"{row.case:20}{row.op:19}{times['built-in']:12.2f}", *ratios, outcome, flush=True)
        results.append({"case": row.case, "op": row.op, "microseconds": times, "drop_in": outcome})
    return results


def run_on_stand_in(arguments: list[str]) -> int:
    from stand_in import dry

    return dry.run(__file__, *arguments, "--device", "npu").returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "stand-in", "npu"], default="cpu", help="npu is a real chip"
    )
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="the rows whose case and op contain this text")
    parser.add_argument("--json", type=Path, help="also save the microseconds here")
    args = parser.parse_args()
    if args.device == "stand-in":
        return run_on_stand_in(sys.argv[1:])
    gc.freeze()  # A full collection would walk all of torch's objects, in one side's batch.
    results = report(args.device, args.rounds, args.only)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
