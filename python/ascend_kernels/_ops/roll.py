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
from ascend_kernels._tiling.job import View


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


def _new_result(x: Tensor, dims: Sequence[int]) -> Tensor:
    """Contiguous, as PyTorch's is, unless x is channels-last."""
    if dims and x.dim() in (4, 5) and not x.is_contiguous():
        last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        if x.is_contiguous(memory_format=last):
            # torch_npu ignores or refuses a memory_format, but honours strides.
            strides = torch.empty(x.shape, device="meta", memory_format=last).stride()
            return torch.empty_strided(x.shape, strides, dtype=x.dtype, device=x.device)
    # Not new_empty, which first copies a conjugated or negated x.
    return torch.empty(x.shape, dtype=x.dtype, device=x.device)


@cached
def _prepare(
    chip: Chip,
    x: Description,
    strides: tuple[int, ...],
    shifts: tuple[int, ...],
    dims: tuple[int, ...],
    fills: bool,
) -> Call:
    source = _check(x, shifts, dims)
    job = None
    if 0 not in source.shape:
        totals = [0] * len(source.shape)
        for shift, dim in zip(shifts, dims, strict=False):
            totals[dim] += shift
        result = View(source.shape, strides, source.dtype, source.width)
        job = tiling.job(source, result, totals if dims else shifts[0], fills, chip)
    return Call("roll", chip, job, [(0, "x", source)])


def run(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = (), *, fill: Number | None = None) -> Tensor:
    description = describe("roll", "x", x)
    backend = select("roll", (x,))
    if x.is_quantized:
        # Allocating the result would fail first, without naming the cause.
        _check(description, shifts, dims)
    y = _new_result(x, dims)
    call = _prepare(backend.chip, description, y.stride(), tuple(shifts), tuple(dims), fill is not None)
    scalars = numbers.NO_SCALARS
    if fill is not None:
        scalars = numbers.constant("roll", "fill", fill, description[2]) + numbers.NO_ALPHA
    call.run(backend, (x, y), scalars)
    return y


def fake(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = (), *, fill: Number | None = None) -> Tensor:
    _check(describe("roll", "x", x), shifts, dims)
    return _new_result(x, dims)
