"""PyTorch's time over ours on the CPU for each kind of call, and whether the drop-in passes it on."""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor

import ascend_kernels as ak
from timing import Call, median_seconds, wall_seconds

f32, bf16, u8 = torch.float32, torch.bfloat16, torch.uint8


def rows(count: int, *shape: int, dtype: torch.dtype = f32) -> Tensor:
    """About `count` elements, in rows of `shape`."""
    return torch.ones(max(count // torch.Size(shape).numel(), 2), *shape, dtype=dtype)


def square(count: int, dtype: torch.dtype = f32) -> Tensor:
    return rows(count, int(count**0.5) // 8 * 8 + 8, dtype=dtype)


def heads(count: int, dtype: torch.dtype = f32) -> Tensor:
    return rows(count, 64, 8, 64, dtype=dtype).transpose(1, 2)


def channels_last(count: int, channels: int, dtype: torch.dtype) -> Tensor:
    return rows(count, 28, 28, channels, dtype=dtype).permute(0, 3, 1, 2)


def method(tensor: Tensor, name: str, *args: object) -> Call:
    return lambda: getattr(tensor, name)(*args)


def with_a_copy(view: Tensor, name: str) -> Call:
    return method(view, name, view.clone())


def with_a_mask(view: Tensor, name: str, *shape: int) -> Call:
    return method(view, name, torch.rand(shape or view.shape) < 0.5, 0)


def joined(*parts: Tensor) -> Call:
    return lambda: torch.cat(parts, -1)


# ATen's name for the op, and a call on about so many elements.
KINDS: dict[str, tuple[str, Callable[[int], Call]]] = {
    "contiguous cast": ("copy_", lambda n: method(square(n), "to", bf16)),
    "permuted cast": ("copy_", lambda n: method(heads(n, bf16), "to", f32)),
    "heads to contiguous": ("copy_", lambda n: method(heads(n), "contiguous")),
    "transpose, fp32": ("copy_", lambda n: method(square(n).T, "contiguous")),
    "transpose, bf16": ("copy_", lambda n: method(square(n, bf16).T, "contiguous")),
    "transpose, uint8": ("copy_", lambda n: method(square(n, u8).T, "contiguous")),
    "transpose, int64": ("copy_", lambda n: method(square(n, torch.long).T, "contiguous")),
    "transpose, 256 columns": ("copy_", lambda n: method(rows(n, 256).T, "contiguous")),
    "transpose, 256 rows": ("copy_", lambda n: method(rows(n, n // 256, dtype=bf16).T, "contiguous")),
    "transposing cast": ("copy_", lambda n: method(square(n, bf16).T.contiguous(), "copy_", square(n).T)),
    "batched transpose, fp32": ("copy_", lambda n: method(rows(n, 128, 64).mT, "contiguous")),
    "from 96 channels last": ("copy_", lambda n: method(channels_last(n, 96, f32), "contiguous")),
    "from 3 channels last": ("copy_", lambda n: method(channels_last(n, 3, u8), "contiguous")),
    "into a slice": ("copy_", lambda n: with_a_copy(rows(2 * n, 128)[:, :64], "copy_")),
    "fill a slice": ("fill_", lambda n: method(rows(2 * n, 128)[:, :64], "fill_", 1)),
    "cat of heads": ("cat", lambda n: joined(heads(n)[..., 32:], heads(n)[..., :32])),
    "sub_, dense": ("sub_", lambda n: with_a_copy(square(n), "sub_")),
    "sub_, rows of 32": ("sub_", lambda n: with_a_copy(rows(2 * n, 64)[:, :32], "sub_")),
    "sub_, rows of 2": ("sub_", lambda n: with_a_copy(rows(2 * n, 4)[:, :2], "sub_")),
    "sub_, every other": ("sub_", lambda n: with_a_copy(rows(2 * n, 64)[:, ::2], "sub_")),
    "masked_fill_, every other": (
        "masked_fill_",
        lambda n: with_a_mask(rows(2 * n, 64)[:, ::2], "masked_fill_"),
    ),
    "masked_fill, rows of 3": ("masked_fill", lambda n: with_a_mask(rows(n, 3), "masked_fill", 3)),
    "sub_, batched transpose": ("sub_", lambda n: method(rows(n, 64, 128), "sub_", rows(n, 128, 64).mT)),
    "sub_, from 3 channels last": (
        "sub_",
        lambda n: method(rows(n, 3, 28, 28), "sub_", channels_last(n, 3, f32)),
    ),
    "masked_fill, batched transpose": (
        "masked_fill",
        lambda n: with_a_mask(rows(n, 128, 64).mT, "masked_fill"),
    ),
    "roll, batched transpose": ("roll", lambda n: method(rows(n, 128, 64).mT, "roll", 1, 0)),
    "roll, flat from 3 channels last": ("roll", lambda n: method(channels_last(n, 3, u8), "roll", 5)),
    "roll, rows of 4": ("roll", lambda n: method(rows(n, 4), "roll", 1, 1)),
    "roll, flat and permuted": (
        "roll",
        lambda n: method(rows(n, 3, 56, 56, dtype=u8).permute(0, 2, 3, 1), "roll", 5),
    ),
    "roll, flat and transposed": ("roll", lambda n: method(square(n).T, "roll", 5)),
}


def cell(op: str, call: Call, rounds: int) -> str:
    def served() -> object:
        return call()

    def clock(timed: Call, repeats: int) -> float:
        with ak.enable([op] if timed is served else [], "cpu"):
            return wall_seconds(timed, repeats)

    seconds = median_seconds({"theirs": call, "ours": served}, rounds, clock)
    ak.stats(reset=True)
    with ak.enable(device="cpu"):
        call()
    return f"{seconds['theirs'] / seconds['ours']:.1f}{'' if ak.stats()[op].served else ', passed'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the kinds whose names have one of these")
    parser.add_argument("--elements", type=int, nargs="+", default=[1 << 16, 1 << 19, 1 << 22])
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    print(f"| Kind, on {torch.get_num_threads()} threads |", *(f"{n:,} elements |" for n in args.elements))
    print("|---|" + "--:|" * len(args.elements))
    for name, (op, make) in KINDS.items():
        if not args.words or any(word in name for word in args.words):
            print(f"| {name} |", *(f"{cell(op, make(n), args.rounds)} |" for n in args.elements), flush=True)


if __name__ == "__main__":
    main()
