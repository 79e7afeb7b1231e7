"""The calls that `selftest` makes: every tiling key and cast pair, and each kind of layout."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak


class Case(NamedTuple):
    name: str
    inputs: tuple[Tensor, ...]
    ours: Callable[..., Tensor]
    pytorch: Callable[..., Tensor]


_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
_WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_COMPLEX = (torch.complex32, torch.complex64, torch.complex128)
_CASTABLE = (*_FLOATS, *_INTEGERS, torch.bool, torch.float64, *_WIDE_UNSIGNED, *_FP8, *_COMPLEX)
_ONE_PER_WIDTH = (torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128)

_SHAPE = (131, 257)  # Several cores, and rows that end inside a 32-byte block.
_LARGE = (2053, 2051)  # In fp32, several tiles on every core.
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
        wide[count // 2 :][: len(_SPECIAL + _TIES)] = torch.tensor(_SPECIAL + _TIES)
        return (wide if limit is None else wide.nan_to_num().clamp(-limit, limit)).to(dtype)
    if limit is not None:
        return torch.randint(-limit if dtype.is_signed else 0, limit, (count,)).to(dtype)
    words = torch.empty(count * dtype.itemsize // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    return words.view(torch.uint8)[: count * dtype.itemsize].clone().view(dtype)


def _values(dtype: torch.dtype, shape: tuple[int, ...] = _SHAPE, *, limit: int | None = None) -> Tensor:
    """Random values, at an odd offset in a larger storage. With `limit`, they are finite and within it."""
    return _random(dtype, math.prod(shape) + 2 * _MARGIN, limit)[_MARGIN:-_MARGIN].view(shape)


def _layouts(dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
    rows, columns = _SHAPE
    yield "transposed", _values(dtype, (columns, rows)).t()
    yield "padded rows", _values(dtype, (rows, columns + 7))[:, :columns]
    yield "every third element", _values(dtype, (rows, 3 * columns))[:, ::3]


def _sources(dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
    yield from _layouts(dtype)
    yield "broadcast row", _values(dtype, (1, _SHAPE[1])).expand(_SHAPE)
    yield "broadcast column", _values(dtype, (_SHAPE[0], 1)).expand(_SHAPE)


def _foreach(op: Callable[..., object], *tensors: Tensor) -> Tensor:
    op(list(tensors[0::2]), list(tensors[1::2]))
    return tensors[0]


def _members() -> tuple[Tensor, ...]:
    return tuple(_values(torch.float32, (1 + 37 * i * i,)) for i in range(60) for _ in range(2))


def _assign() -> Iterator[Case]:
    def case(name: str, *inputs: Tensor) -> Case:
        return Case(f"{inputs[0].dtype}, {name}", inputs, ak.assign, Tensor.copy_)

    for dtype in _ONE_PER_WIDTH:
        yield case("copy", _values(dtype), _values(dtype))
        yield case("0-d value", _values(dtype), _values(dtype, ()))
        yield Case(f"{dtype}, number", (_values(dtype),), partial(ak.assign, value=7), lambda x: x.fill_(7))
        yield from (case(f"value {name}", _values(dtype), value) for name, value in _sources(dtype))
        yield from (case(f"ref {name}", ref, _values(dtype)) for name, ref in _layouts(dtype))
    yield case("large", _values(torch.float32, _LARGE), _values(torch.float32, _LARGE))
    yield Case(
        "list", _members(), partial(_foreach, ak.foreach_assign), partial(_foreach, torch._foreach_copy_)
    )


def _assign_sub() -> Iterator[Case]:
    def case(name: str, var: Tensor, value: Tensor, alpha: float = 1) -> Case:
        # Scaling by a power of two is exact in fp32, however PyTorch orders the arithmetic.
        wide = torch.float32 if var.is_floating_point() else var.dtype
        return Case(
            f"{var.dtype} - {alpha} * {value.dtype}, {name}",
            (var, value),
            partial(ak.assign_sub, alpha=alpha),
            lambda var, value: var.copy_(var.to(wide) - alpha * value.to(wide)),
        )

    for dtype in (*_FLOATS, *_INTEGERS):
        yield case("dense", _values(dtype), _values(dtype))
        yield case("dense", _values(dtype), _values(dtype), alpha=4 if dtype in _FLOATS else 3)
        yield case("0-d value", _values(dtype), _values(dtype, ()))
        yield from (case(f"value {name}", _values(dtype), value) for name, value in _sources(dtype))
        yield from (case(f"var {name}", var, _values(dtype)) for name, var in _layouts(dtype))
    for first, second in itertools.permutations(_FLOATS, 2):
        yield case("dense", _values(first), _values(second), alpha=4)
    yield case("large", _values(torch.float32, _LARGE), _values(torch.float32, _LARGE))
    yield Case(
        "list", _members(), partial(_foreach, ak.foreach_assign_sub), partial(_foreach, torch._foreach_sub_)
    )


def _cast() -> Iterator[Case]:
    def case(name: str, x: Tensor, dtype: torch.dtype) -> Case:
        # Hosts disagree on a float that does not fit a narrow integer. Through int64 it wraps on all.
        route = torch.int64 if dtype in integers and x.dtype not in integers else dtype
        if dtype == torch.float16:
            route = torch.float32  # As on x86-64. On aarch64, PyTorch rounds a float64 just once.
        return Case(
            f"{x.dtype} to {dtype}, {name}",
            (x,),
            partial(ak.cast, dtype=dtype),
            lambda x: x.to(route).to(dtype),
        )

    integers = (*_INTEGERS, *_WIDE_UNSIGNED)
    for source, target in itertools.product(_CASTABLE, repeat=2):
        # PyTorch's result for a NaN in an integer, or for an overflow in fp8, varies with host and release.
        truncates = target in integers and source not in integers
        limit = 448 if target in _FP8 or (truncates and source in _FP8) else 60000 if truncates else None
        yield case("dense", _values(source, limit=limit), target)
    yield from (case(name, x, torch.bfloat16) for name, x in _sources(torch.float32))
    yield case("large", _values(torch.float32, _LARGE), torch.bfloat16)
    yield case("large", _values(torch.int64, _LARGE), torch.int8)


def _masked_fill() -> Iterator[Case]:
    def reference(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
        # PyTorch's masked_fill lacks several of these dtypes, so select the bytes.
        x_bytes, value_bytes = (t.unsqueeze(-1).contiguous().view(torch.uint8) for t in (x, value))
        return torch.where(mask.unsqueeze(-1), value_bytes, x_bytes).contiguous().view(x.dtype).squeeze(-1)

    def case(name: str, x: Tensor, mask: Tensor) -> Case:
        return Case(f"{x.dtype}, {name}", (x, mask, _values(x.dtype, ())), ak.masked_fill, reference)

    for dtype in _CASTABLE:
        yield case("dense", _values(dtype), _values(torch.bool))
    for dtype in _ONE_PER_WIDTH:
        yield from (case(f"mask {name}", _values(dtype), mask) for name, mask in _sources(torch.bool))
        yield from (case(f"x {name}", x, _values(torch.bool)) for name, x in _sources(dtype))
        for name, x in [("dense", _values(dtype)), *_layouts(dtype)]:
            yield Case(
                f"{dtype}, in place and inverted, {name}",
                (x, _values(torch.bool)),
                partial(ak.masked_fill_, value=7, invert=True),
                lambda x, mask: x.masked_fill_(~mask, 7),
            )
    yield case("large", _values(torch.float32, _LARGE), _values(torch.bool, _LARGE))


# Shape, shifts and dims: at least one for each class of roll.
_ROLLS = (
    ((100003,), (12578,), (0,)),
    ((1247, 9), (3, 1), (0, 1)),
    ((200, 3, 4), (1, 2), (0, 1)),
    ((9, 9, 17, 41), (2, 3, 4), (0, 2, 3)),
    ((1700, 64), (3,), (0,)),
    ((700, 128), (3, 32), (0, 1)),
    ((2, 954, 71), (1, 2, 5), (0, 1, 2)),
    ((3, 70001), (-1, 4099), (0, 1)),
    ((2, 14, 14, 96), (-3, -3), (1, 2)),
)


def _roll_and_fill(x: Tensor, shifts: tuple[int, ...], dims: tuple[int, ...], fill: int) -> Tensor:
    result = x.roll(shifts, dims)
    for shift, dim in zip(shifts, dims, strict=True):
        result.narrow(dim, min(shift, 0), abs(shift)).fill_(fill)
    return result


def _roll() -> Iterator[Case]:
    def cases(name: str, x: Tensor, shifts: tuple[int, ...], dims: tuple[int, ...]) -> Iterator[Case]:
        name = f"{x.dtype} {list(x.shape)}, {name}, shifts {shifts}, dims {dims}"
        ours = partial(ak.roll, shifts=shifts, dims=dims)
        yield Case(name, (x,), ours, lambda x: x.roll(shifts, dims))
        yield Case(f"{name}, fill", (x,), partial(ours, fill=7), lambda x: _roll_and_fill(x, shifts, dims, 7))

    for dtype in _ONE_PER_WIDTH:
        for shape, shifts, dims in _ROLLS:
            yield from cases("dense", _values(dtype, shape), shifts, dims)
        for name, x in _sources(dtype):
            yield from cases(name, x, (5, -9), (0, 1))
    yield from cases("large", _values(torch.float32, _LARGE), (5, -9), (0, 1))


CASES = {
    "assign": _assign,
    "assign_sub": _assign_sub,
    "cast": _cast,
    "masked_fill": _masked_fill,
    "roll": _roll,
}
