"""Cases for the block casts, with the same arithmetic in PyTorch."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from ascend_kernels._cases.case import FLOATS, LARGE, SHAPE, Case, ops, values
from ascend_kernels._tiling.nibble_codes import VALUES

# Between them, they take every way of finding a block's maximum and of spreading its scale.
_BLOCKS = (32, 64, 128, 4096)
_LEAST_DIVISOR = 1e-38


def _per_element(scales: Tensor, blocksize: int, count: int) -> Tensor:
    return scales.repeat_interleave(blocksize)[:count]


def _dequantized(codes: Tensor, absmax: Tensor, table: Tensor, blocksize: int, dtype: torch.dtype) -> Tensor:
    return (table[codes.flatten().long()] * _per_element(absmax, blocksize, codes.numel())).to(dtype)


def _quantized(x: Tensor, table: Tensor, blocksize: int) -> tuple[Tensor, Tensor]:
    flat = x.flatten().float()
    absmax = torch.nn.functional.pad(flat, (0, -len(flat) % blocksize)).view(-1, blocksize).abs().amax(1)
    divisors = absmax.clamp(min=_LEAST_DIVISOR)
    scaled = flat * _per_element(1 / divisors, blocksize, len(flat))
    if partial := len(flat) % blocksize:
        absmax[-1], scaled[-partial:] = divisors[-1], flat[-partial:] / divisors[-1]
    ascending, codes = table.sort(stable=True)
    return codes[torch.bucketize(scaled, (ascending[:-1] + ascending[1:]) / 2)].byte(), absmax


def _exactly_scaled(dtype: torch.dtype, shape: tuple[int, ...], blocksize: int) -> Tensor:
    """Each block's absmax is a power of two, so the last place of a chip's Div plays no part."""
    x = values(dtype, shape, limit=1)
    flat = x.view(-1)
    flat[::blocksize] = 1
    scales = torch.randint(-8, 8, (-(-len(flat) // blocksize),)).exp2()
    flat *= _per_element(scales, blocksize, len(flat))
    flat[blocksize : 2 * blocksize] = 0
    flat[2 * blocksize + 1], flat[3 * blocksize + 2] = -torch.inf, torch.nan
    return x


def _layouts(blocks: tuple[int, ...]) -> Iterator[tuple[str, torch.dtype, tuple[int, ...], int]]:
    for dtype in FLOATS:
        for block in blocks:
            yield f"{dtype}, blocks of {block}", dtype, SHAPE, block
    yield "large", torch.bfloat16, LARGE, 64


def _code() -> Tensor:
    return torch.linspace(-1, 1, 256) ** 3


def _scales(count: int, blocksize: int) -> Tensor:
    return values(torch.float32, (-(-count // blocksize),))


def quantize_blockwise() -> Iterator[Case]:
    def pytorch(x: Tensor, code: Tensor, blocksize: int) -> tuple[Tensor, Tensor]:
        codes, absmax = _quantized(x, code, blocksize)
        return codes.view(x.shape), absmax

    for name, dtype, shape, block in _layouts((*_BLOCKS, 1000)):
        bound = [functools.partial(each, blocksize=block) for each in (ops.quantize_blockwise, pytorch)]
        yield Case(name, (_exactly_scaled(dtype, shape, block), _code()), bound[0], bound[1])


def dequantize_blockwise() -> Iterator[Case]:
    def pytorch(codes: Tensor, absmax: Tensor, code: Tensor, blocksize: int, dtype: torch.dtype) -> Tensor:
        return _dequantized(codes, absmax, code, blocksize, dtype).view(codes.shape)

    for name, dtype, shape, block in _layouts((*_BLOCKS, 1000)):
        codes = values(torch.uint8, shape)
        bound = [
            functools.partial(f, blocksize=block, dtype=dtype) for f in (ops.dequantize_blockwise, pytorch)
        ]
        yield Case(name, (codes, _scales(codes.numel(), block), _code()), bound[0], bound[1])


def _quantize_4bit(name: str, x: Tensor, blocksize: int, quant_type: str) -> Case:
    def pytorch(x: Tensor) -> tuple[Tensor, Tensor]:
        table = torch.from_numpy(VALUES[quant_type])
        codes, absmax = _quantized(x, table, blocksize)
        pairs = torch.nn.functional.pad(codes, (0, len(codes) % 2), value=table.tolist().index(0)).view(-1, 2)
        return pairs[:, :1] << 4 | pairs[:, 1:], absmax

    def ours(x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.quantize_4bit(x, blocksize, quant_type, torch.uint8)  # type: ignore[no-any-return]

    return Case(f"{quant_type}, {name}", (x,), ours, pytorch)


def quantize_4bit() -> Iterator[Case]:
    for name, dtype, shape, block in _layouts(_BLOCKS):
        for quant_type in VALUES:
            yield _quantize_4bit(name, _exactly_scaled(dtype, shape, block), block, quant_type)
    yield _quantize_4bit("any absmax", values(torch.bfloat16), 64, "nf4")


def _dequantize_4bit(name: str, dtype: torch.dtype, shape: tuple[int, ...], block: int, nested: bool) -> Case:
    count, quant_type = torch.Size(shape).numel(), "fp4" if block == 32 else "nf4"
    scales: tuple[Tensor, ...] = (_scales(count, block),)
    if nested:
        codes = values(torch.uint8, scales[0].shape)
        scales = codes, _scales(len(codes), 256), _code(), torch.tensor(0.03)

    def pytorch(packed: Tensor, absmax: Tensor, *outer: Tensor) -> Tensor:
        if nested:
            absmax = _dequantized(absmax, outer[0], outer[1], 256, torch.float32) + outer[2]
        codes = torch.cat([packed >> 4, packed & 15], 1).flatten()[:count]
        return _dequantized(codes, absmax, torch.from_numpy(VALUES[quant_type]), block, dtype).view(shape)

    def ours(packed: Tensor, absmax: Tensor, *outer: Tensor) -> Tensor:
        named = dict(zip(("nested_absmax", "nested_code", "nested_offset"), outer, strict=False))
        return ops.dequantize_4bit(packed, absmax, block, quant_type, shape, dtype, **named)  # type: ignore[no-any-return]

    return Case(
        name + ", nested" * nested, (values(torch.uint8, ((count + 1) // 2, 1)), *scales), ours, pytorch
    )


def dequantize_4bit() -> Iterator[Case]:
    for layout in _layouts(_BLOCKS):
        for nested in False, True:
            yield _dequantize_4bit(*layout, nested)
