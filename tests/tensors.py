"""Test tensors: distinct values, in many layouts, with guard bytes on every side."""

import math

import torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
BASE = [*FLOATS, *INTEGERS, torch.bool]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
COMPLEX = [torch.complex32, torch.complex64, torch.complex128]
ALL = [*BASE, torch.float64, *FLOAT8, *UNSIGNED, *COMPLEX]
ONE_OF_EACH_WIDTH = [torch.int8, torch.bfloat16, torch.float32, torch.int64, torch.complex128]

# One run, odd rows, three dims, several tiles, rows shorter than a block, and rows of whole blocks.
SHAPES = [(1000,), (37, 53), (5, 7, 9), (130, 300), (300, 4), (40, 64)]

_GUARD = 64


def name_of(value):
    return str(value).removeprefix("torch.").replace(" ", "")


def random_bits(count, dtype, seed):
    """Floats get NaNs with payloads, infinities and subnormals. Half the bools are true, with any byte."""
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.bool:
        return torch.randint(-255, 256, (count,), generator=generator).clamp_(min=0).byte().view(dtype)
    words = torch.empty(-(-count * dtype.itemsize // 16) * 2, dtype=torch.int64)
    return words.random_(-(2**63), None, generator=generator).view(dtype)[:count]


def random_values(count, dtype, seed):
    """Finite floats that every integer type can take, or else random bits."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return random_bits(count, dtype, seed)
    generator = torch.Generator().manual_seed(seed)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return (50 * torch.randn(count, dtype=wide, generator=generator)).to(dtype)


def strided(shape, strides, dtype, offset=0, seed=0, fill=random_bits):
    reach = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    storage = fill(reach + offset + 1 + 2 * _GUARD, dtype, seed)
    return storage.as_strided(shape, strides, _GUARD + offset)


def strides_for(shape, order=None, step=1, gap=0):
    """`order` lists the dims from the fastest. `gap` elements follow each of them."""
    strides = [0] * len(shape)
    for dim in reversed(range(len(shape))) if order is None else order:
        strides[dim] = step
        step = step * max(shape[dim], 1) + gap
    return strides


LAYOUTS = {
    "contiguous": lambda shape: (strides_for(shape), 0),
    "offset": lambda shape: (strides_for(shape), 3),
    "sliced": lambda shape: (strides_for(shape, gap=5), 1),
    "stepped": lambda shape: (strides_for(shape, step=3), 2),
    "transposed": lambda shape: (strides_for(shape, range(len(shape))), 0),
}


def make(shape, dtype, layout="contiguous", seed=0, fill=random_bits):
    strides, offset = LAYOUTS[layout](shape)
    return strided(shape, strides, dtype, offset, seed, fill)


def values(shape, dtype, layout="contiguous", seed=0):
    return make(shape, dtype, layout, seed, random_values)


def broadcast_shapes(shape):
    """Every way to keep some of the dims."""
    for kept in range(2 ** len(shape) - 1):
        yield tuple(size if kept >> dim & 1 else 1 for dim, size in enumerate(shape))


def boundary_lengths(dtype):
    """Around a block, a repeat, a copy of 16 KB, a tile of 64 KB and the point where all cores start."""
    edges = [math.ceil(size / dtype.itemsize) for size in (32, 256, 16 << 10, 64 << 10, 896 << 10)]
    return sorted({0, 1, *(edge + beside for edge in edges for beside in (-1, 0, 1))})


def bit_patterns(dtype):
    count = 256**dtype.itemsize
    return torch.arange(count).to(torch.uint8 if count == 256 else torch.int16).view(dtype)
