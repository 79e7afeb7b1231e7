"""Cases for cast."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ascend_kernels._cases import rounding
from ascend_kernels._cases.case import (
    DTYPES,
    FLOAT8,
    FLOATS,
    INTEGERS,
    LARGE,
    MANY_DIMS,
    WIDE_UNSIGNED,
    Case,
    ops,
    scrambled,
    sources,
    values,
)

_ALL_INTEGERS = (*INTEGERS, *WIDE_UNSIGNED)


def _case(name: str, x: Tensor, dtype: torch.dtype) -> Case:
    # Hosts disagree on a float that does not fit a narrow integer. Through int64 it wraps on all.
    route = torch.int64 if dtype in _ALL_INTEGERS and x.dtype not in _ALL_INTEGERS else dtype
    if dtype == torch.float16:
        route = torch.float32  # As on x86-64. On aarch64, PyTorch rounds a float64 just once.
    return Case(
        f"{x.dtype} to {dtype}, {name}", (x,), partial(ops.cast, dtype=dtype), lambda x: x.to(route).to(dtype)
    )


def _limit(source: torch.dtype, target: torch.dtype) -> int | None:
    """PyTorch's result for a NaN in an integer, or for an overflow in fp8, varies with host and release."""
    truncates = target in _ALL_INTEGERS and source not in _ALL_INTEGERS
    return 448 if target in FLOAT8 or (truncates and source in FLOAT8) else 60000 if truncates else None


def _float8_edges() -> Iterator[Case]:
    """Huawei's documents do not spell out the subnormals, and disagree on e4m3's NaN."""
    for dtype in FLOAT8:
        every = torch.arange(256).to(torch.uint8).view(dtype)
        yield _case("every value", every, torch.float32)
        exact = every.float()
        yield _case("every value and tie", torch.cat([exact, (exact[1:] + exact[:-1]) / 2]), dtype)


def _stochastic(name: str, x: Tensor) -> Case:
    return Case(
        f"{x.dtype} rounded stochastically, {name}",
        (x, values(torch.int64, ())),
        lambda x, seed: ops.cast(x, torch.bfloat16, rounding_seed=seed),
        rounding.rounded,
    )


def cases() -> Iterator[Case]:
    for source, target in itertools.product(DTYPES, repeat=2):
        yield _case("dense", values(source, limit=_limit(source, target)), target)
    yield from _float8_edges()
    for name, x in sources(torch.float32):
        yield _case(name, x, torch.bfloat16)
        yield _stochastic(name, x)
    yield from (_stochastic("dense", values(dtype)) for dtype in (torch.float16, torch.float32))
    # Adding the random bits would carry these NaNs into zeros, and dropping the lower half into an infinity.
    nans = torch.tensor([0x7FFFFFFF, -1, 0x7F800001], dtype=torch.int32).repeat(99).view(torch.float32)
    yield _stochastic("NaNs with payloads", nans)
    for source, target in (*itertools.permutations(FLOATS, 2), (torch.int32, torch.int16)):
        inputs = values(target), next(sources(source))[1]
        yield Case(f"{source} to {target}, turned as well", inputs, ops.assign, Tensor.copy_)
    inputs = values(torch.bfloat16, MANY_DIMS), scrambled(torch.float32)
    yield Case("many dims", inputs, ops.assign, Tensor.copy_)
    yield _case("large", values(torch.float32, LARGE), torch.bfloat16)
    yield _case("large", values(torch.int64, LARGE), torch.int8)
    yield _stochastic("large", values(torch.float32, LARGE))
