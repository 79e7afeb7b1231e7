"""The host's short cuts start at sizes that the property tests do not reach."""

import random

import pytest
import torch

from targets import CPU

FLOATS = [torch.float16, torch.bfloat16, torch.float32]
INTEGERS = [torch.uint8, torch.int16, torch.int32, torch.int64]


def values(shape, dtype):
    return torch.randint(2 if dtype == torch.bool else 120, shape).to(dtype)


def random_shape(rng):
    row = rng.choice([2, 3, 10, 56, 197, 512, 1031, 4096, 70001])
    middle = rng.choice([1, 2, 7, 33] if row > 1000 else [3, 40, 130])
    return max(1, rng.randint(50_000, 400_000) // (row * middle)), middle, row


def random_view(rng, shape, dtype, broadcasts=False):
    """Permuted, with gaps, and at an odd offset, each some of the time."""
    shape = [1 if broadcasts and rng.random() < 0.3 else size for size in shape]
    order = rng.sample(range(3), 3) if rng.random() < 0.25 else [0, 1, 2]
    cuts = [rng.choice([(0, 1)] * 5 + [(1, 1), (1, 2), (0, 3)]) for _ in order]
    whole = values([start + step * shape[dim] for dim, (start, step) in zip(order, cuts, strict=True)], dtype)
    view = whole[tuple(slice(start, None, step) for start, step in cuts)]
    return view.permute([order.index(dim) for dim in range(3)])


@pytest.mark.parametrize("seed", range(30))
def test_random_layouts(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape, dtype = random_shape(rng), rng.choice(FLOATS + INTEGERS)
    x = random_view(rng, shape, dtype)
    CPU.check("assign", x, random_view(rng, shape, rng.choice([*FLOATS, *INTEGERS, torch.float64]), True))
    CPU.check("assign", x, 7)
    value = random_view(rng, shape, rng.choice(FLOATS) if dtype in FLOATS else dtype, True)
    CPU.check("assign_sub", x, value, alpha=rng.choice([1, 2]))
    mask = random_view(rng, shape, torch.bool, True)
    CPU.check(rng.choice(["masked_fill", "masked_fill_"]), x, mask, 121, invert=rng.random() < 0.5)
    CPU.check("roll", x, (rng.randint(-9, 9), rng.randint(-9, 9)), rng.sample(range(3), 2))
    CPU.check("roll", x, rng.randint(-9999, 9999))


@pytest.mark.parametrize("source", [torch.float32, torch.bfloat16])
def test_stores_round_the_cache_into_misaligned_rows(source):
    CPU.check("assign", values((1100, 4010), torch.float32)[:, 3:-2], values((1100, 4005), source))
