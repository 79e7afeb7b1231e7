"""Cases for masked_fill and masked_fill_."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ascend_kernels._cases.case import (
    DTYPES,
    LARGE,
    MANY_DIMS,
    ONE_PER_WIDTH,
    Case,
    destinations,
    ops,
    scrambled,
    sources,
    values,
)


def _select_bytes(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    """PyTorch's masked_fill lacks several of the dtypes."""
    x_bytes, value_bytes = (t.unsqueeze(-1).contiguous().view(torch.uint8) for t in (x, value))
    return torch.where(mask.unsqueeze(-1), value_bytes, x_bytes).contiguous().view(x.dtype).squeeze(-1)


def _case(name: str, x: Tensor, mask: Tensor) -> Case:
    return Case(f"{x.dtype}, {name}", (x, mask, values(x.dtype, ())), ops.masked_fill, _select_bytes)


def _fill_with_new_values(x: Tensor, mask: Tensor) -> Tensor:
    value = x.new_empty(())
    for number, invert in (3, False), (5, True):
        ops.assign(value, number)
        x = ops.masked_fill(x, mask, value, invert=invert)
    return x


def cases() -> Iterator[Case]:
    for dtype in DTYPES:
        yield _case("dense", values(dtype), values(torch.bool))
    for dtype in ONE_PER_WIDTH:
        yield from (_case(f"mask {name}", values(dtype), mask) for name, mask in sources(torch.bool))
        yield from (_case(f"x {name}", x, values(torch.bool)) for name, x in sources(dtype))
        yield _case("many dims", values(dtype, MANY_DIMS), scrambled(torch.bool))
    yield _case("large", values(torch.float32, LARGE), values(torch.bool, LARGE))
    yield Case(
        "x and value written by the previous launches",
        (values(torch.float32), values(torch.bool)),
        _fill_with_new_values,
        lambda x, mask: torch.where(mask, 3.0, 5.0),
    )
    yield Case(
        "a value of another dtype",
        (values(torch.float32), values(torch.bool), values(torch.float64, (), limit=60000)),
        ops.masked_fill,
        torch.masked_fill,
    )


def in_place_cases() -> Iterator[Case]:
    for dtype in ONE_PER_WIDTH:
        for name, x in [("dense", values(dtype)), *destinations(dtype)]:
            yield Case(
                f"{dtype}, number, inverted, {name}",
                (x, values(torch.bool)),
                partial(ops.masked_fill_, value=7, invert=True),
                lambda x, mask: x.masked_fill_(~mask, 7),
            )
