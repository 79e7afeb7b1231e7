"""Where the cpu back end is clearly faster than PyTorch, or far slower. See benchmarks/drop_in_cpu.py."""

import math
from collections.abc import Sequence

from ascend_kernels._built_ins import aclnn
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import View, contiguous_strides


def is_faster(name: str, views: Sequence[View]) -> bool:
    """Only for transposing a large matrix, which PyTorch does an element at a time."""
    if name != "copy_" or len(views[0].shape) != 2:
        return False
    target, source = views
    return (
        min(target.shape) >= 256
        and math.prod(target.shape) >= 1 << 19
        and aclnn.is_contiguous(target)
        and (source.shape, source.strides) == (target.shape, (1, target.shape[0]))
        and target.dtype in aclnn.COMMON
        and (source.dtype == target.dtype or {source.dtype, target.dtype} <= {*TRAINING_FLOATS})
    )


def _innermost_dim(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    moving = [dim for dim, size in enumerate(shape) if size > 1 and strides[dim]]
    return min(moving, key=strides.__getitem__, default=None)


def is_cliff(name: str, views: Sequence[View]) -> bool:
    """Transposing a batch of small matrices costs us more to set up than PyTorch takes for the whole call."""
    shape = views[0].shape
    if name not in ("roll", "sub_") or len(shape) < 3 or not 1 << 12 <= math.prod(shape) < 1 << 18:
        return False
    source, written = views[-1], contiguous_strides(shape) if name == "roll" else views[0].strides
    if source.shape != shape or aclnn.distinct_bytes(source) < aclnn.packed_bytes(source):
        return False  # It is broadcast.
    return _innermost_dim(shape, source.strides) != _innermost_dim(shape, written)
