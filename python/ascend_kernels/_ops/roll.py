"""roll(x, shifts, dims=[], *, fill=None)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend_kernels._ops import numbers
from ascend_kernels._ops.call import Call, cached
from ascend_kernels._ops.operands import Description, Number, describe, view_of
from ascend_kernels._runtime.backend import select
from ascend_kernels._tiling import roll as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides


def _check(x: Description, shifts: Sequence[int], dims: Sequence[int]) -> View:
    source = view_of("roll", "x", x)
    if not shifts:
        raise RuntimeError("roll: `shifts` required")
    if len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"roll: shifts and dims must align, but there are {len(shifts)} and {len(dims)}")
    rank = len(source.shape)
    for dim in dims:
        # PyTorch does not look at the dims of an empty tensor.
        if not -rank <= dim < rank and 0 not in source.shape:
            valid = f"expected to be in range of [{-rank}, {rank - 1}]" if rank else "x has no dimensions"
            raise IndexError(f"roll: Dimension out of range in dims ({valid}, but got {dim})")
    return source


def _result_strides(x: View, dims: Sequence[int]) -> tuple[int, ...]:
    """Contiguous, as PyTorch's result is, unless x is channels-last."""
    plain = contiguous_strides(x.shape)
    if not dims or len(x.shape) not in (4, 5):
        return plain
    batch, *spatial, channel = contiguous_strides((x.shape[0], *x.shape[2:], x.shape[1]))
    last = batch, channel, *spatial
    return last if _lies_as(x, last) and not _lies_as(x, plain) else plain


def _holds(condition: bool) -> bool:
    """While tracing, a size that depends on data cannot be compared. It is then taken to differ."""
    try:
        return bool(condition)
    except RuntimeError:
        return False


def _lies_as(x: View, strides: Sequence[int]) -> bool:
    return all(
        _holds(size == 1) or _holds(a == b) for size, a, b in zip(x.shape, x.strides, strides, strict=True)
    )


@cached
def _prepare(
    chip: Chip, x: Description, shifts: tuple[int, ...], dims: tuple[int, ...], fills: bool
) -> tuple[Call, tuple[int, ...]]:
    source = _check(x, shifts, dims)
    job, strides = None, _result_strides(source, dims)
    if 0 not in source.shape:
        totals = [0] * len(source.shape)
        for shift, dim in zip(shifts, dims, strict=False):
            totals[dim] += shift
        result = View(source.shape, strides, source.dtype, source.width)
        job = tiling.job(source, result, totals if dims else shifts[0], fills, chip)
    return Call("roll", chip, job, [(1, "x", source)]), strides


def run(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = (), *, fill: Number | None = None) -> Tensor:
    data = describe("roll", "x", x)
    backend = select("roll", (x,))
    call, strides = _prepare(backend.chip, data, tuple(shifts), tuple(dims), fill is not None)
    scalars = numbers.NO_SCALARS
    if fill is not None:
        scalars = numbers.constant("roll", "fill", fill, data[2]) + numbers.NO_ALPHA
    # new_empty would first copy a conjugated x, and torch_npu honours strides but no memory_format.
    y = torch.empty_strided(data[0], strides, dtype=data[2], device=data[3])
    call.run(backend, (y, x), scalars)
    return y


def fake(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = (), *, fill: Number | None = None) -> Tensor:
    source = _check(describe("roll", "x", x), shifts, dims)
    return x.new_empty_strided(source.shape, _result_strides(source, dims))
