"""Stochastic rounding as docs/reference.md defines it, in PyTorch."""

import math
from collections.abc import Sequence

import numpy
import torch
from torch import Tensor


def scramble(bits: int) -> int:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def random_bits(shape: Sequence[int], seed: int | Tensor, place: int = 0) -> Tensor:
    """Return each element's 16 bits. `place` is the tensor's in its list."""
    key = scramble((int(seed) + (place + 1) * 0x9E3779B97F4A7C15) % 2**64)
    second_key, first_key = map(numpy.uint32, divmod(key, 2**32))
    y = numpy.arange(math.prod(shape), dtype=numpy.uint32) * numpy.uint32(0x9E3779B1) + first_key
    h = y * (y >> 15) + second_key
    return torch.from_numpy(((h * (h >> 15) + y) >> 16).astype(numpy.int32)).view(tuple(shape))


def rounded(x: Tensor, seed: int | Tensor | None, place: int = 0) -> Tensor:
    """Return `x` as bfloat16. Without a seed it stays as it is."""
    if seed is None:
        return x
    x = x.float()
    truncated = (x.view(torch.int32) + random_bits(x.shape, seed, place)) >> 16
    return torch.where(x.isnan(), math.nan, truncated.short().view(torch.bfloat16))
