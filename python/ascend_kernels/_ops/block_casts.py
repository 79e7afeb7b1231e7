"""The four block casts, whose arguments and bits are those of bitsandbytes' ops of the same names."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import encoding, memory, operands
from ascend_kernels._calls.record import Operator, Results, Work
from ascend_kernels._cases import block_casts as cases
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling import block_casts as tiling
from ascend_kernels._tiling import blocks, nibble_codes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import CASTABLE, TRAINING_FLOATS, WIDTH
from ascend_kernels._tiling.job import Job, View, contiguous_strides
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.plan import ceil_div
from ascend_kernels._torch import autograd, library

_BLOCKS_OF_4_BITS = (32, 64, 128, 256, 512, 1024, 2048, 4096)
_NESTED_BLOCK = 256  # scales that share one of their own
_CODES = 256


def _plain(shape: Sequence[int], dtype: torch.dtype | str) -> View:
    name = dtype if isinstance(dtype, str) else operands.dtype_name(dtype)
    return View(tuple(shape), contiguous_strides(shape), name, WIDTH[name])


def _count(view: View) -> int:
    return math.prod(view.shape)


def _scales(floats: View, blocksize: int) -> View:
    return _plain([(_count(floats) + blocksize - 1) // blocksize], "float32")


def _require(name: str, view: View, dtype: str, count: int, purpose: str) -> None:
    operands.require_dtype(name, view.dtype, (dtype,))
    if _count(view) != count:
        raise Refusal(RuntimeError, f"{name} has {_count(view)} elements, but must have {count}: {purpose}")


def _require_scales(name: str, scales: View, dtype: str, count: int, blocksize: int) -> None:
    needed = (count + blocksize - 1) // blocksize
    _require(name, scales, dtype, needed, f"one for each {blocksize} of {count}")


def _require_code(name: str, code: View) -> None:
    _require(name, code, "float32", _CODES, "one for each 8-bit code")


def _require_block(blocksize: int) -> None:
    if not 1 <= blocksize <= blocks.LARGEST_BLOCK:
        raise Refusal(ValueError, f"blocksize must be from 1 to {blocks.LARGEST_BLOCK}, but is {blocksize}")


def _require_4_bits(blocksize: int, quant_type: str) -> None:
    if blocksize not in _BLOCKS_OF_4_BITS:
        raise Refusal(ValueError, f"blocksize must be a power of two from 32 to 4096, but is {blocksize}")
    if quant_type.lower() not in nibble_codes.VALUES:
        raise Refusal(ValueError, f"quant_type must be 'nf4' or 'fp4', but is {quant_type!r}")


# Each of these checks an op's arguments, and returns the layouts of its results.


def _quantize_blockwise(x: View, code: View, blocksize: int) -> tuple[View, View]:
    operands.require_dtype("x", x.dtype, TRAINING_FLOATS)
    _require_code("code", code)
    _require_block(blocksize)
    return _plain(x.shape, "uint8"), _scales(x, blocksize)


def _dequantize_blockwise(codes: View, absmax: View, code: View, blocksize: int, dtype: torch.dtype) -> View:
    operands.require_dtype("codes", codes.dtype, ("uint8",))
    operands.require_dtype("the result", operands.dtype_name(dtype), TRAINING_FLOATS)
    _require_code("code", code)
    _require_block(blocksize)
    _require_scales("absmax", absmax, "float32", _count(codes), blocksize)
    return _plain(codes.shape, dtype)


def _quantize_4bit(x: View, blocksize: int, quant_type: str, quant_storage: torch.dtype) -> tuple[View, View]:
    operands.require_dtype("x", x.dtype, TRAINING_FLOATS)
    operands.require_dtype("quant_storage", operands.dtype_name(quant_storage), CASTABLE)
    _require_4_bits(blocksize, quant_type)
    per_word = 2 * quant_storage.itemsize
    return _plain([(_count(x) + per_word - 1) // per_word, 1], quant_storage), _scales(x, blocksize)


def _dequantize_4bit(
    packed: View,
    absmax: View,
    blocksize: int,
    quant_type: str,
    shape: Sequence[int],
    dtype: torch.dtype,
    nested_absmax: View | None,
    nested_code: View | None,
    nested_offset: View | None,
) -> View:
    operands.require_dtype("the result", operands.dtype_name(dtype), TRAINING_FLOATS)
    _require_4_bits(blocksize, quant_type)
    if any(size < 0 for size in shape):
        raise Refusal(RuntimeError, f"shape {list(shape)} has a negative size")
    count, held = math.prod(shape), 2 * _count(packed) * packed.width
    if held < count:
        raise Refusal(RuntimeError, f"packed holds {held} values, too few for shape {list(shape)}")
    if nested_absmax and nested_code and nested_offset:
        _require_scales("absmax", absmax, "uint8", count, blocksize)
        _require_scales("nested_absmax", nested_absmax, "float32", _count(absmax), _NESTED_BLOCK)
        _require_code("nested_code", nested_code)
        _require("nested_offset", nested_offset, "float32", 1, "all blocks share it")
    elif nested_absmax or nested_code or nested_offset:
        raise Refusal(TypeError, "give nested_absmax, nested_code and nested_offset together, or none")
    else:
        _require_scales("absmax", absmax, "float32", count, blocksize)
    return _plain(shape, dtype)


def _work(job: Job, results: Results, described: Sequence[Any], encode: encoding.Encoder) -> Work:
    """The kernels take each tensor as one run of memory. One that lies otherwise is copied."""
    copies = []
    for parameter, view in enumerate(described):
        if isinstance(view, View):
            plain = view._replace(strides=contiguous_strides(view.shape), conjugate=False, negate=False)
            if view.negate or view.conjugate or memory.moving_dims(view) != memory.moving_dims(plain):
                copies.append((parameter, plain))
    return Work(job if job.dims[0].size else None, encode, results, copies=tuple(copies))


def _prepare_quantize_blockwise(chip: Chip, *described: Any) -> Work:
    x, _, blocksize = described
    job = tiling.quantize_blockwise(x, blocksize)
    return _work(job, _quantize_blockwise(*described), described, encoding.NO_NUMBERS)


def _prepare_dequantize_blockwise(chip: Chip, *described: Any) -> Work:
    y, blocksize = _dequantize_blockwise(*described), described[3]
    return _work(tiling.dequantize_blockwise(y, blocksize, chip), y, described, encoding.NO_NUMBERS)


def _prepare_quantize_4bit(chip: Chip, *described: Any) -> Work:
    x, blocksize, quant_type, storage = described
    encode = encoding.encoder(nibble_codes.intervals, quant_type.lower())
    job = tiling.quantize_4bit(x, blocksize, storage.itemsize)
    return _work(job, _quantize_4bit(*described), described, encode)


def _prepare_dequantize_4bit(chip: Chip, *described: Any) -> Work:
    _, absmax, blocksize, quant_type, *_ = described
    y, encode = _dequantize_4bit(*described), encoding.encoder(nibble_codes.values, quant_type.lower())
    return _work(tiling.dequantize_4bit(y, blocksize, absmax.dtype == "uint8", chip), y, described, encode)


def _blockwise_layouts(floats: View, blocksize: int, **_: Any) -> Mapping[str, View]:
    _require_block(blocksize)
    codes, code = _plain(floats.shape, "uint8"), _plain([_CODES], "float32")
    return {"x": floats, "codes": codes, "absmax": _scales(floats, blocksize), "code": code}


def _4bit_layouts(floats: View, blocksize: int, quant_type: str, **_: Any) -> Mapping[str, View]:
    _require_4_bits(blocksize, quant_type)
    packed = _plain([ceil_div(_count(floats), 2), 1], "uint8")
    return {"x": floats, "packed": packed, "absmax": _scales(floats, blocksize)}


def _fake_result(results_of: Callable[..., Any], first: Tensor, *rest: Any) -> Any:
    described = [operands.view_of("", each) if isinstance(each, Tensor) else each for each in (first, *rest)]
    results = results_of(*described)

    def empty(view: View) -> Tensor:
        return first.new_empty(view.shape, dtype=getattr(torch, view.dtype))

    return empty(results) if isinstance(results, View) else tuple(map(empty, results))


def _register(kernel: Kernel, signature: str, results_of: Callable[..., Any], **own: Any) -> None:
    library.register(
        Operator(
            name=kernel.name,
            signature=signature,
            operands=tuple(operand.name for operand in kernel.operands),
            check=results_of,
            fake_result=functools.partial(_fake_result, results_of),
            autograd=autograd.not_differentiable,
            **own,
        )
    )


_register(
    tiling.QUANTIZE_BLOCKWISE,
    "Tensor x, Tensor code, int blocksize",
    _quantize_blockwise,
    prepare=_prepare_quantize_blockwise,
    layouts_for=_blockwise_layouts,
    cases=cases.quantize_blockwise,
)
_register(
    tiling.DEQUANTIZE_BLOCKWISE,
    "Tensor codes, Tensor absmax, Tensor code, int blocksize, ScalarType dtype",
    _dequantize_blockwise,
    prepare=_prepare_dequantize_blockwise,
    layouts_for=_blockwise_layouts,
    cases=cases.dequantize_blockwise,
)
_register(
    tiling.QUANTIZE_4BIT,
    "Tensor x, int blocksize, str quant_type, ScalarType quant_storage",
    _quantize_4bit,
    prepare=_prepare_quantize_4bit,
    layouts_for=_4bit_layouts,
    cases=cases.quantize_4bit,
)
_register(
    tiling.DEQUANTIZE_4BIT,
    "Tensor packed, Tensor absmax, int blocksize, str quant_type, SymInt[] shape, ScalarType dtype, *, "
    "Tensor? nested_absmax=None, Tensor? nested_code=None, Tensor? nested_offset=None",
    _dequantize_4bit,
    prepare=_prepare_dequantize_4bit,
    layouts_for=_4bit_layouts,
    cases=cases.dequantize_4bit,
)
