"""masked_fill(x, mask, value, *, invert=False), and its in-place form."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend_kernels import _C
from ascend_kernels._ops import cast, memory, numbers
from ascend_kernels._ops.call import Call, cached
from ascend_kernels._ops.operands import (
    Description,
    Number,
    describe,
    describe_value,
    dtype_name,
    host_number,
    require_broadcast,
    require_castable,
    require_dtype,
    view_of,
)
from ascend_kernels._runtime.backend import select, thread_state
from ascend_kernels._tiling import masked_fill as tiling
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View, contiguous_strides


def _broadcast(op: str, x: Sequence[int], mask: Sequence[int]) -> tuple[int, ...]:
    if torch.SymInt in map(type, (*x, *mask)):  # a size that depends on data cannot be compared
        return tuple(torch.broadcast_shapes(x, mask))
    rank = max(len(x), len(mask))
    pairs = list(zip([1] * (rank - len(x)) + list(x), [1] * (rank - len(mask)) + list(mask), strict=True))
    if not all(a == b or a == 1 or b == 1 for a, b in pairs):
        raise RuntimeError(f"{op}: mask of shape {list(mask)} does not broadcast with x's shape {list(x)}")
    return tuple(a if a == b or b == 1 else b for a, b in pairs)


def _check(
    op: str, x: Description, mask: Description, value: Description | None
) -> tuple[View, View, View | None, tuple[int, ...]]:
    """Returns the operands and the result's shape."""
    data, flags = view_of(op, "x", x), view_of(op, "mask", mask, x[3])
    require_dtype(op, "x", data.dtype, tiling.KEY_OF_DTYPE)
    if flags.dtype != "bool":
        raise RuntimeError(f"{op}: only boolean masks are supported, but mask has dtype {flags.dtype}")
    fill = None
    if value is not None:
        fill = view_of(op, "value", value, x[3])
        if fill.shape:
            raise RuntimeError(
                f"{op}: value must be a 0-dimensional tensor, but has shape {list(fill.shape)}"
            )
        require_castable(op, "value", fill.dtype, "x", data.dtype)
    if op == "masked_fill":
        return data, flags, fill, _broadcast(op, data.shape, flags.shape)
    require_broadcast(op, "mask", flags.shape, "x", data.shape)
    return data, flags, fill, data.shape


@cached
def _prepare(
    op: str, chip: Chip, x: Description, mask: Description, value: Description | None, invert: bool
) -> tuple[Call, View]:
    data, flags, fill, shape = _check(op, x, mask, value)
    in_place = op == "masked_fill_"
    result = data if in_place else View(shape, contiguous_strides(shape), data.dtype, data.width)
    if in_place:
        memory.require_distinct_elements(op, "x", data)
    job = None if 0 in shape else tiling.job(data, flags, fill, result, invert, chip)
    return Call(op, chip, job, [(1, "x", data), (2, "mask", flags), (3, "value", fill)], in_place), result


def _run(
    op: str, x: Tensor, mask: Tensor, value: Tensor | Number, invert: bool, z: Tensor | None, key: bytes = b""
) -> Tensor:
    data, flags = describe(op, "x", x), describe(op, "mask", mask)
    fill = describe_value(op, value, data)
    backend = select(op, (x, mask) if fill is None else (x, mask, value))  # type: ignore[arg-type]
    call, result = _prepare(op, backend.chip, data, flags, fill, invert)
    tensor, scalars = None, numbers.NO_SCALARS
    if not isinstance(value, Tensor) or fill is None:
        number = host_number(op, value) if isinstance(value, Tensor) else value
        lazy = z is not None
        scalars = (
            numbers.constant(op, "value", number, data[2], lazy and data[4], lazy and data[5])
            + numbers.NO_ALPHA
        )
    else:
        # Such a call is never just repeated, because these checks depend on more than its layout.
        tensor, key = value, b""
        # On an NPU this would mean waiting for the value, so there it is converted as cast would.
        if value.is_cpu and fill[2] != data[2]:
            numbers.require_in_range(op, "value", host_number(op, value), dtype_name(data[2]))
        if z is not None and value.untyped_storage().data_ptr() == z.untyped_storage().data_ptr():
            # As in x.masked_fill_(mask, x[0]): one core would read it while another writes it.
            return _run(op, x, mask, cast.run(value, value.dtype), invert, z)
    if z is None:
        z = torch.empty_strided(result.shape, result.strides, dtype=data[2], device=data[3])
    call.run(backend, (z, x, mask, tensor), scalars, key)
    return z


def run(x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False) -> Tensor:
    return _run("masked_fill", x, mask, value, invert, None)


def run_inplace(x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False) -> None:
    key = _C.repeat("masked_fill", thread_state.simulation or torch.get_num_threads(), x, mask, value, invert)
    if key is not None:
        _run("masked_fill_", x, mask, value, invert, x, key)


def _result_shape(op: str, x: Tensor, mask: Tensor, value: Tensor | Number) -> tuple[int, ...]:
    data = describe(op, "x", x)
    return _check(op, data, describe(op, "mask", mask), describe_value(op, value, data))[3]


def fake(x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False) -> Tensor:
    return x.new_empty(_result_shape("masked_fill", x, mask, value))


def fake_inplace(x: Tensor, mask: Tensor, value: Tensor | Number, *, invert: bool = False) -> None:
    _result_shape("masked_fill_", x, mask, value)
