"""AdamW's moments in 8 bits each, as `foreach_adamw_8bit` keeps them. Checkpoints hold this format.

A block is 16 neighbours in a row, and has one scale, s = 2^(byte - 127). Each code is 8 bits of a float16:

    exp_avg    = (the sign, the exponent and 2 bits of the mantissa) * s
    exp_avg_sq = (the exponent and 3 bits of the mantissa) * s * s
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

BLOCK = 16
# The kernel takes a row that ends inside a block as a tile of its own, so short ones would be slow.
_SHORTEST_RAGGED_ROW = 256
_LARGEST_EXP_AVG = 57344.0
_INFINITE_CODE = 0xF8


def shape_of_rows(shape: Sequence[int], row_dims: int) -> tuple[int, ...]:
    """Return the shape of the scales, if the first `row_dims` dims count rows and the rest lie within one."""
    return *shape[:row_dims], (math.prod(shape[row_dims:]) + BLOCK - 1) // BLOCK


def scales_shape(shape: Sequence[int]) -> tuple[int, ...] | None:
    """Choose the rows for a parameter of this global shape. Return None if it has no suitable ones.

    Rows take as few of the last dims as will do, so that the others can be sharded anywhere.
    """
    if len(shape) < 2:
        return shape_of_rows(shape, 0)
    choices = [(dims, math.prod(shape[dims:])) for dims in range(len(shape) - 1, 0, -1)]
    whole = [dims for dims, length in choices if length % BLOCK == 0]
    suitable = whole or [dims for dims, length in choices if length >= _SHORTEST_RAGGED_ROW]
    return shape_of_rows(shape, suitable[0]) if suitable else None


def _spread(scales: Tensor, shape: torch.Size) -> Tensor:
    """Return each element's scale."""
    floats = (scales.int() << 23).view(torch.float32)
    in_rows = floats[..., None].expand(*scales.shape, BLOCK).flatten(-2)
    return in_rows[..., : math.prod(shape[scales.dim() - 1 :])].reshape(shape)


def decode(exp_avg_codes: Tensor, exp_avg_sq_codes: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Return both moments in float32. bfloat16 would hold them exactly too."""
    scale = _spread(scales, exp_avg_codes.shape)
    exp_avg = (exp_avg_codes.short() << 8).view(torch.float16).float().mul_(scale)
    exp_avg_sq = (exp_avg_sq_codes.short() << 7).view(torch.float16).float().mul_(scale).mul_(scale)
    return exp_avg, exp_avg_sq


def _choose_scales(exp_avg_sq: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the least scales under which each block's finite second moments fit."""
    # The largest may round up to the next power of two, in the two roundings that `_nearest_code` makes.
    exponents = exp_avg_sq.view(torch.int32) + (1 << 12) + (1 << 19) >> 23
    exponents.masked_fill_(exponents == 255, 0)
    rows = exponents.reshape(*shape[:-1], math.prod(exp_avg_sq.shape[len(shape) - 1 :]))
    rows = torch.nn.functional.pad(rows, (0, shape[-1] * BLOCK - rows.shape[-1]))
    largest = rows.reshape(*shape, BLOCK).amax(-1)
    return ((largest + 1 >> 1).clamp_(min=15) + 56).to(torch.uint8)


def _nearest_code(scaled: Tensor, dropped_bits: int) -> Tensor:
    return scaled.half().view(torch.int16).int() + (1 << dropped_bits - 1) >> dropped_bits & 0xFF


def encode(exp_avg: Tensor, exp_avg_sq: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the nearest codes of both moments, and scales of `shape`. Decoded moments lose nothing."""
    exp_avg = exp_avg.float().contiguous()
    exp_avg_sq = exp_avg_sq.float().contiguous().nan_to_num(math.inf, math.inf)
    scales = _choose_scales(exp_avg_sq, shape)
    inverse = _spread(254 - scales, exp_avg.shape)
    first = (exp_avg.nan_to_num() * inverse).clamp_(-_LARGEST_EXP_AVG, _LARGEST_EXP_AVG)
    second = _nearest_code(exp_avg_sq * inverse * inverse, 7).clamp_(max=_INFINITE_CODE)
    # A second moment that became 0 would leave its first to be divided by eps alone.
    second = torch.maximum(second, (exp_avg_sq > 0).int())
    return _nearest_code(first, 8).to(torch.uint8), second.to(torch.uint8), scales
