"""Tiling for the block casts: the key is the dtype of the floats. Each body's header describes its temp."""

import math

from ascend_kernels._tiling import blocks
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import Dense, Job, View
from ascend_kernels._tiling.kernel import Extent, Kernel, OperandSpec, Role
from ascend_kernels._tiling.plan import REPEAT_BYTES, ceil_div
from ascend_kernels._tiling.steps import Temp
from ascend_kernels._tiling.update import KEY_OF_FLOAT

_KEYS = {key: f"the floats are {dtype}" for dtype, key in KEY_OF_FLOAT.items()}
_X, _Y = OperandSpec("x"), OperandSpec("y", Role.OUT)
_ABSMAX, _CODE = OperandSpec("absmax", extent=Extent.BLOCK), OperandSpec("code", extent=Extent.TABLE)
_NEW_ABSMAX = _ABSMAX._replace(role=Role.OUT)

QUANTIZE_BLOCKWISE = Kernel(
    "quantize_blockwise", (OperandSpec("codes", Role.OUT), _NEW_ABSMAX, _X, _CODE), _KEYS
)
DEQUANTIZE_BLOCKWISE = Kernel("dequantize_blockwise", (_Y, OperandSpec("codes"), _ABSMAX, _CODE), _KEYS)
QUANTIZE_4BIT = Kernel(
    "quantize_4bit", (OperandSpec("packed", Role.OUT, Extent.NIBBLE), _NEW_ABSMAX, _X), _KEYS
)
DEQUANTIZE_4BIT = Kernel(
    "dequantize_4bit",
    (
        _Y,
        OperandSpec("packed", extent=Extent.NIBBLE),
        _ABSMAX,
        OperandSpec("nested_absmax", extent=Extent.TABLE),
        OperandSpec("nested_code", extent=Extent.TABLE),
    ),
    _KEYS,
    device_scalars=("nested_offset",),
)

_CODE_BYTES = 256 * 4


def _job(kernel: Kernel, floats: View, widths: tuple[int, ...], dense: Dense) -> Job:
    return blocks.job(kernel, KEY_OF_FLOAT[floats.dtype], math.prod(floats.shape), widths, dense)


def _streams(y: View, chip: Chip) -> bool:
    """A small result stays in L2, where the matrix product that follows will find it."""
    return math.prod(y.shape) * y.width > chip.l2_bytes // 8


def quantize_blockwise(x: View, block: int) -> Job:
    dense = Dense(TRAINING_FLOATS[x.dtype], Temp(4), block=block, fixed_bytes=2 * _CODE_BYTES)
    return _job(QUANTIZE_BLOCKWISE, x, (1, 4, x.width), dense)


def dequantize_blockwise(y: View, block: int, chip: Chip) -> Job:
    temp = Temp(1 + (y.width < 4))
    dense = Dense(
        TRAINING_FLOATS[y.dtype], temp, block=block, fixed_bytes=_CODE_BYTES, streams=_streams(y, chip)
    )
    return _job(DEQUANTIZE_BLOCKWISE, y, (y.width, 1, 4), dense)


def quantize_4bit(x: View, block: int, storage_width: int) -> Job:
    bins, mode = 2048 * 4, storage_width.bit_length() - 1
    dense = Dense(TRAINING_FLOATS[x.dtype], Temp(3), mode, block=block, fixed_bytes=bins + 2 * REPEAT_BYTES)
    return _job(QUANTIZE_4BIT, x, (1, 4, x.width), dense)


def dequantize_4bit(y: View, block: int, nested: bool, chip: Chip) -> Job:
    results, starts, spare = ceil_div(16 * y.width, block), 4096 * 2, 2048
    dense = Dense(
        TRAINING_FLOATS[y.dtype] + "_nested" * nested,
        Temp(results + 4, width=1),
        block=block,
        fixed_bytes=REPEAT_BYTES + _CODE_BYTES + starts + spare,
        streams=_streams(y, chip),
    )
    return _job(DEQUANTIZE_4BIT, y, (y.width, 1, 1 if nested else 4), dense)
