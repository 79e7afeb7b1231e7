"""Measures the four block casts against bitsandbytes' own, side by side.

python benchmarks/block_casts.py [--threads N] [--shapes 4096x4096 ...]
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial

import bitsandbytes
import torch

import ascend_kernels as ak
import timing
from ascend_kernels import _C

DTYPES = torch.bfloat16, torch.float16, torch.float32
ROUNDS = 15


def calls(shape: tuple[int, ...], dtype: torch.dtype) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Each op's name and arguments, with the block sizes that transformers uses."""
    x = torch.randn(shape, dtype=dtype)
    code = bitsandbytes.functional.create_dynamic_map()
    yield "quantize_4bit", (x, 64, "nf4", torch.uint8)
    yield "dequantize_4bit", (*ak.quantize_4bit(x, 64, "nf4", torch.uint8), 64, "nf4", shape, dtype)
    yield "quantize_blockwise", (x, code, 256)
    yield "dequantize_blockwise", (*ak.quantize_blockwise(x, code, 256), code, 256, dtype)


def thread_seconds(call: timing.Call, repeats: int) -> float:
    start = time.thread_time()
    for _ in range(repeats):
        call()
    return (time.thread_time() - start) / repeats


def report(shapes: list[tuple[int, ...]]) -> None:
    # One thread's own time leaves out whatever else the machine runs.
    clock = thread_seconds if torch.get_num_threads() == 1 else timing.wall_seconds
    print("| Op | Shape | dtype | Ours, us | bitsandbytes, us | Speed-up |\n|---|---|---|--:|--:|--:|")
    for shape in shapes:
        for dtype in DTYPES:
            for op, arguments in calls(shape, dtype):
                sides = {"ours": ak, "theirs": torch.ops.bitsandbytes}
                timed = {side: partial(getattr(ops, op), *arguments) for side, ops in sides.items()}
                ours, theirs = timing.median_seconds(timed, ROUNDS, clock).values()
                case = f"{op} | {' x '.join(map(str, shape))} | {str(dtype).removeprefix('torch.')}"
                print(
                    f"| {case} | {ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {theirs / ours:.1f} |", flush=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--shapes", nargs="+", default=["64x576", "1536x576", "3584x3584"])
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    print(f"bitsandbytes {bitsandbytes.__version__}, {_C.INSTRUCTION_SET}, threads: {options.threads}\n")
    report([tuple(map(int, shape.split("x"))) for shape in options.shapes])


if __name__ == "__main__":
    main()
