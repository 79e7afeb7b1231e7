"""A selftest case, and the values and layouts that cases are made of."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor


class Case(NamedTuple):
    """Both functions get copies of the inputs. What they leave there must agree, and so must any result."""

    name: str
    inputs: tuple[Tensor, ...]
    ours: Callable[..., Tensor | tuple[Tensor, ...] | None]
    pytorch: Callable[..., object]
    tolerant: bool = False  # floats that it writes may differ in their last places


ops = torch.ops.ascend_kernels

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
COMPLEX = (torch.complex32, torch.complex64, torch.complex128)
DTYPES = (*FLOATS, *INTEGERS, torch.bool, torch.float64, *WIDE_UNSIGNED, *FLOAT8, *COMPLEX)
ONE_PER_WIDTH = (torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128)

SHAPE = (131, 257)  # Several cores, and rows that end inside a 32-byte block.
LARGE = (2053, 2051)  # In fp32, several tiles on every core.
LIST_LENGTHS = (5, 20)  # A short list has entries of its own.
MANY_DIMS = (2,) * 10  # Scrambled, it is more than any but the general entries take.

_SPECIAL = (0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, 6e-8, 65520.0)
_TIES = (1 + 2**-8, 1 + 2**-11, 1 + 3 * 2**-11)
_MARGIN = 65  # Elements before and after the values.


def _random(dtype: torch.dtype, count: int, limit: int | None) -> Tensor:
    if dtype.is_complex:
        return _random(dtype.to_real(), 2 * count, limit).view(dtype)
    if dtype == torch.bool:
        return torch.rand(count) < 0.5
    if dtype.is_floating_point:
        wide = torch.randn(count).mul_(4).exp2_().double().mul_(torch.rand(count).sub_(0.5))
        wide[count // 2 + 1 :][: len(_SPECIAL + _TIES)] = torch.tensor(_SPECIAL + _TIES)
        return (wide if limit is None else wide.nan_to_num().clamp(-limit, limit)).to(dtype)
    if limit is not None:
        return torch.randint(-limit if dtype.is_signed else 0, limit, (count,)).to(dtype)
    words = torch.empty(count * dtype.itemsize // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    return words.view(torch.uint8)[: count * dtype.itemsize].clone().view(dtype)


def values(dtype: torch.dtype, shape: tuple[int, ...] = SHAPE, *, limit: int | None = None) -> Tensor:
    """Random values, at an odd offset in a larger storage. With `limit`, they are finite and within it."""
    return _random(dtype, math.prod(shape) + 2 * _MARGIN, limit)[_MARGIN:-_MARGIN].view(shape)


def scrambled(dtype: torch.dtype) -> Tensor:
    """A tensor of MANY_DIMS, no two of which merge."""
    return values(dtype, MANY_DIMS).permute(*reversed(range(len(MANY_DIMS))))


def destinations(dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
    """Tensors of SHAPE that are not contiguous."""
    rows, columns = SHAPE
    yield "transposed", values(dtype, (columns, rows)).t()
    yield "padded rows", values(dtype, (rows, columns + 7))[:, :columns]
    yield "every third element", values(dtype, (rows, 3 * columns))[:, ::3]


def sources(dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
    yield from destinations(dtype)
    yield "broadcast row", values(dtype, (1, SHAPE[1])).expand(SHAPE)
    yield "broadcast column", values(dtype, (SHAPE[0], 1)).expand(SHAPE)


def members(first: torch.dtype, second: torch.dtype, count: int) -> tuple[Tensor, ...]:
    """Pairs for a list, one after the other. Some share a core, and some take several."""
    return tuple(values(dtype, (1 + 37 * i * i,)) for i in range(count) for dtype in (first, second))
