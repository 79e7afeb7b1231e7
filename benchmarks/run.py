"""Times each workload beside its twin in PyTorch or bitsandbytes, on an NPU if there is one."""

import argparse
import copy
import functools
import json
import os
import platform
import re
import statistics
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    # We ask for huge pages for a large result, so PyTorch should too. It reads this before its first tensor.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import torch

import caches
import chart
import counted
import host_cost
import timing
from ascend_kernels import _C
from ascend_kernels._runtime import npu
from workloads import (
    ADAMW_8BIT,
    BLOCK_CASTS,
    CLIFFS,
    DENSE,
    HOST_CLIFFS,
    KINDS,
    OPTIMISER,
    TRAINING,
    WORKLOADS,
    Workload,
    at_scale,
    minimum_traffic,
    resized,
    tensors_in,
)

TINY = "tiny"
# The kinds at their reference shapes: the default on an NPU, where the host's caches mean nothing.
REFERENCE = "reference"
OTHER_GROUPS = {
    "dense": DENSE,
    "cliffs": CLIFFS + HOST_CLIFFS,
    "training": TRAINING,
    "optimiser": [*OPTIMISER, ADAMW_8BIT],
    "block_casts": BLOCK_CASTS,
}
# Of the optimiser's rows, whose full size would not fit a small host twice.
CPU_SCALE = 1 / 16
# Two quantisers may put a value near a threshold on different sides of it.
MOST_CODES_APART = 0.01


def operands_on(device: str, workload: Workload) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return workload.operands()


def require_agreement(workload: Workload, device: str) -> tuple[Any, int]:
    """Returns the operands, and the minimum traffic."""
    operands = operands_on(device, workload)
    expected = workload.twin(*copy.deepcopy(operands))
    result = workload.ours(*operands)
    tolerance = {"rtol": 0, "atol": 0} if workload.exact else {}
    # The twin of the 8-bit step has only the parameters in common with it.
    for ours, theirs in zip(tensors_in(result), tensors_in(expected), strict=workload.exact):
        if not workload.exact and ours.dtype == torch.uint8:
            if (ours != theirs).float().mean() > MOST_CODES_APART:
                raise AssertionError(f"{workload.name}: the codes are not equal")
        # The first test is several times as quick.
        elif ours.dtype != theirs.dtype or not torch.equal(ours, theirs):
            torch.testing.assert_close(ours, theirs, **tolerance)
    return operands, minimum_traffic(workload, operands, result)


def on_threads(threads: int, call: timing.Call) -> timing.Call:
    def limited() -> None:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        call()
        torch.set_num_threads(before)

    return limited


def measure(workload: Workload, args: argparse.Namespace) -> dict[str, Any]:
    operands, traffic = require_agreement(workload, args.device)
    peers = {"ours": workload.ours, "twin": workload.twin}
    if args.compile:
        torch.compiler.reset()
        peers["compiled"] = torch.compile(lambda *operands: workload.twin(*operands))
    if args.device == "npu" and workload.substitute:
        peers["substitute"] = workload.substitute
    calls: dict[str, timing.Call] = {name: functools.partial(peer, *operands) for name, peer in peers.items()}
    if args.scaling:
        calls |= {f"{name}_on_one_thread": on_threads(1, calls[name]) for name in ("ours", "twin")}
    clock = timing.device_seconds if args.device == "npu" else timing.wall_seconds
    seconds = timing.median_seconds(calls, args.rounds, clock)
    row = {
        "name": workload.name,
        "bytes": traffic,
        "seconds": seconds,
        "ratio": seconds["twin"] / seconds["ours"],
        "gb_per_s": traffic / seconds["ours"] / 1e9,
    }
    if args.device == "npu":
        outcome = counted.estimated_row(workload, npu.current_backend(torch.npu.current_device()).chip)
        row["modelled_seconds"] = {"ours": outcome.sustained_us / 1e6}
        if outcome.built_in.supported:
            row["modelled_seconds"]["twin"] = outcome.built_in_us / 1e6
    return row


def describe(row: dict[str, Any]) -> str:
    seconds = row["seconds"]
    line = f"{seconds['ours'] * 1e6:9.1f} {seconds['twin'] * 1e6:10.1f}"
    line += f" {row['ratio']:6.2f} {row['gb_per_s']:7.1f}"
    for side, modelled in row.get("modelled_seconds", {}).items():
        line += f" {modelled * 1e6:10.1f} {f'({seconds[side] / modelled:.2f})':>7}"
    for peer in ("compiled", "substitute"):
        if peer in seconds:
            line += f"   {peer} / ours {seconds[peer] / seconds['ours']:5.2f}"
    if "ours_on_one_thread" in seconds:
        ours, twin = (seconds[f"{name}_on_one_thread"] / seconds[name] for name in ("ours", "twin"))
        line += f"   from one thread: ours {ours:.2f}, PyTorch {twin:.2f}"
    return line


def processor_name() -> str:
    names = re.findall(r"^(?:model name|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return names[0] if names else "CPU"


def machine(device: str) -> str:
    if device == "npu":
        return f"{torch.get_device_module('npu').get_device_name()}, torch {torch.__version__}"
    threads = torch.get_num_threads()
    pages = "both sides" if os.environ.get("THP_MEM_ALLOC_ENABLE") == "1" else "ours alone"
    details = f"{platform.machine()}, {_C.INSTRUCTION_SET}, threads: {threads}, huge pages: {pages}"
    return f"{processor_name()} ({details}), torch {torch.__version__}"


def parse_arguments() -> argparse.Namespace:
    has_npu = hasattr(torch, "npu") and torch.npu.is_available()
    groups = {"kinds": KINDS, **OTHER_GROUPS}
    names = [*groups, TINY, *(workload.name for group in groups.values() for workload in group)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument(
        "--size",
        action="append",
        choices=[*caches.LEVELS, REFERENCE],
        help=f"of the kinds; may be repeated; by default the first three, or {REFERENCE} on an NPU",
    )
    parser.add_argument(
        "--device", choices=["cpu", "npu"], type=str.lower, default="npu" if has_npu else "cpu"
    )
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both sides")
    parser.add_argument("--rounds", type=int, default=31, help="batches of each call; the median counts")
    parser.add_argument("--compile", action="store_true", help="also time the twin under torch.compile")
    parser.add_argument("--scaling", action="store_true", help="also time both sides on one thread")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("results"), help="a folder")
    args = parser.parse_args()
    if unknown := [row for row in args.rows if row not in names]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(names)}")
    if args.device == "npu" and not has_npu:
        parser.error("no NPU is available; see `python -m ascend_kernels info`")
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    args.rows = args.rows or names
    args.rows += [workload.name for row in args.rows for workload in groups.get(row, [])]
    args.size = args.size or ([REFERENCE] if args.device == "npu" else caches.LEVELS)
    return args


def chosen_groups(args: argparse.Namespace, working_sets: dict[str, int]) -> dict[str, list[Workload]]:
    def chosen(group: list[Workload]) -> list[Workload]:
        return [workload for workload in group if workload.name in args.rows]

    groups = {
        size: chosen(WORKLOADS)
        if size == REFERENCE
        else [resized(kind, working_sets[size]) for kind in chosen(KINDS)]
        for size in args.size
    }
    groups |= {name: chosen(group) for name, group in OTHER_GROUPS.items()}
    scale = 1 if args.device == "npu" else CPU_SCALE
    groups["optimiser"] = [at_scale(kind, scale) for kind in groups["optimiser"]]
    return {name: group for name, group in groups.items() if group}


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    args.output.mkdir(parents=True, exist_ok=True)
    working_sets = caches.working_sets(args.threads)
    rows: list[dict[str, Any]] = []
    means: dict[str, float] = {}
    report: dict[str, Any] = {
        "measured_on": machine(args.device),
        "working_sets": working_sets,
        "rows": rows,
        "geometric_means": means,
    }
    print(f"Measured on {report['measured_on']}. A ratio above 1 means that ours is faster.")
    modelled_columns = ""
    if args.device == "npu":
        print("The last columns are the cost model's µs, and in brackets the measured time over that.")
        modelled_columns = f" {'ours, modelled':>18} {'twin, modelled':>18}"
    for name, group in chosen_groups(args, working_sets).items():
        title = f"{name}: {working_sets[name] / 2**20:.1f} MiB" if name in working_sets else name
        print(f"\n{title:28} {'ours µs':>9} {'twin µs':>10} {'ratio':>6} {'GB/s':>7}{modelled_columns}")
        for index, workload in enumerate(group, start=1):
            print(f"[{index:2}/{len(group):2}] {workload.name:20}", end=" ", flush=True)
            rows.append({"group": name, **measure(workload, args)})
            print(describe(rows[-1]))
        means[name] = statistics.geometric_mean(row["ratio"] for row in rows if row["group"] == name)
        print(f"{'geometric mean':49} {means[name]:6.2f}")
    if kinds := [row for row in rows if row["group"] not in OTHER_GROUPS]:
        report["geometric_mean"] = statistics.geometric_mean(row["ratio"] for row in kinds)
        print(f"\n{'geometric mean of the kinds':49} {report['geometric_mean']:6.2f}")
    if rows:
        chart.save({**report, "rows": kinds or rows}, args.output / "benchmark.svg")
    if TINY in args.rows:
        report[TINY] = host_cost.report_calls(
            host_cost.rows(args.device, args.rounds), args.device, args.rounds
        )
    (args.output / "benchmark.json").write_text(json.dumps(report, indent=1) + "\n")
    print(f"\nSaved in {args.output}")


if __name__ == "__main__":
    main()
