"""State in 8 bits: which parameters get it, and converting it from and to ordinary moments."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _moment_codes
from ascend_kernels._compat import internals
from ascend_kernels._moment_codes import BLOCK

KEYS = ("exp_avg_codes", "exp_avg_sq_codes", "scales")

_FEWEST_ELEMENTS = 4096
# Norms and biases stay below this, so their state has one format whether or not they are sharded.
_SHORTEST_VECTOR = 32768
_PIECE = 1 << 22  # elements that are converted at a time


def row_dims(param: Tensor) -> int | None:
    """Return how many leading dims of `param` count rows of blocks, or None if it keeps ordinary moments.

    A DTensor is judged by its global shape, so that a checkpoint reshards as the parameter does.
    """
    is_partition = type(param) is Tensor or internals.is_fsdp1_shard(param)
    fewest = _FEWEST_ELEMENTS if param.dim() > 1 or is_partition else _SHORTEST_VECTOR
    shape = _moment_codes.scales_shape(param.shape)
    if shape is None or param.numel() < fewest:
        return None
    return len(shape) - 1 if _shards_hold_whole_blocks(param, len(shape) - 1) else None


def _shards_hold_whole_blocks(param: Any, dims: int) -> bool:
    pieces = 1
    for axis, placement in enumerate(getattr(param, "placements", ())):
        sharded = getattr(placement, "dim", -1)
        if sharded > dims or (sharded == 0 and dims == 0):  # A vector's format would depend on the ranks.
            return False
        pieces *= param.device_mesh.size(axis) if sharded == dims else 1
    length = math.prod(param.shape[dims:])
    return pieces == 1 or (param.shape[dims] % pieces == 0 and length % (BLOCK * pieces) == 0)


def local(tensor: Tensor) -> Tensor:
    part: Tensor = internals.local_tensors([tensor])[0]
    return part


def placed_like(param: Any, part: Tensor, shape: Sequence[int]) -> Tensor:
    """Return this rank's `part` of a contiguous tensor of `shape`, as a DTensor if `param` is one."""
    if not hasattr(param, "device_mesh"):
        return part
    from torch.distributed.tensor import DTensor

    whole = torch.empty(shape, device="meta")
    return DTensor.from_local(
        part, param.device_mesh, param.placements, shape=whole.shape, stride=whole.stride()
    )


def shapes(shape: Sequence[int], dims: int) -> list[tuple[int, ...]]:
    """Return the shape of each of KEYS."""
    return [tuple(shape), tuple(shape), _moment_codes.shape_of_rows(shape, dims)]


def _pieces(shape: torch.Size, dims: int) -> Iterator[tuple[slice, slice]]:
    """Yield slices along dim 0, of the elements and of their scales. Converting takes many temporaries."""
    unit = 1 if dims else BLOCK
    length = unit * max(1, _PIECE // max(1, unit * math.prod(shape[1:])))
    for start in range(0, shape[0], length):
        yield slice(start, start + length), slice(start // unit, (start + length) // unit)


def decoded(codes: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Return both moments of plain tensors, on the CPU, where there is room for them."""
    first, second, scales = codes
    moments = [torch.empty(first.shape, dtype=dtype, device="cpu") for _ in range(2)]
    for elements, blocks in _pieces(first.shape, scales.dim() - 1):
        piece = _moment_codes.decode(first[elements].cpu(), second[elements].cpu(), scales[blocks].cpu())
        moments[0][elements], moments[1][elements] = piece
    return moments


def encoded(moments: Sequence[Tensor], dims: int) -> list[Tensor]:
    """Return the nearest codes of two plain tensors, and their scales, on the CPU."""
    first, second = moments
    codes = [torch.empty(shape, dtype=torch.uint8, device="cpu") for shape in shapes(first.shape, dims)]
    for elements, blocks in _pieces(first.shape, dims):
        piece = _moment_codes.encode(first[elements].cpu(), second[elements].cpu(), codes[2][blocks].shape)
        codes[0][elements], codes[1][elements], codes[2][blocks] = piece
    return codes
