"""cast(x, dtype)."""

import torch
from torch import Tensor

from ascend_kernels._ops.call import Call, cached
from ascend_kernels._ops.numbers import NO_SCALARS
from ascend_kernels._ops.operands import (
    Description,
    describe,
    dtype_name,
    require_castable,
    view_of,
    warning_for,
)
from ascend_kernels._runtime.backend import select
from ascend_kernels._tiling import cast as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import CASTABLE
from ascend_kernels._tiling.job import View

_ALLOCATABLE = frozenset(getattr(torch, name) for name in CASTABLE)


def _check(x: Description, dtype: torch.dtype) -> View:
    source = view_of("cast", "x", x)
    require_castable("cast", "x", source.dtype, "the result", dtype_name(dtype))
    return source


@cached
def _prepare(chip: Chip, x: Description, dtype: torch.dtype, strides: tuple[int, ...]) -> Call:
    source = _check(x, dtype)
    result = View(source.shape, strides, dtype_name(dtype), dtype.itemsize)
    job = None if 0 in source.shape else tiling.job(source, result, chip)
    return Call(
        "cast", chip, job, [(1, "x", source)], warning=warning_for("cast", source.dtype, result.dtype)
    )


def run(x: Tensor, dtype: torch.dtype) -> Tensor:
    description = describe("cast", "x", x)
    backend = select("cast", (x,))
    if x.is_quantized or dtype not in _ALLOCATABLE:
        # empty_like would fail first, without naming the cause.
        _check(description, dtype)
    y = torch.empty_like(x, dtype=dtype)
    _prepare(backend.chip, description, dtype, y.stride()).run(backend, (y, x), NO_SCALARS)
    return y


def fake(x: Tensor, dtype: torch.dtype) -> Tensor:
    _check(describe("cast", "x", x), dtype)
    return torch.empty_like(x, dtype=dtype)
