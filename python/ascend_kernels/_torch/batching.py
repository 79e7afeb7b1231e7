"""Rules for `torch.vmap`: each makes one call over the whole batch.

A rule takes the op's name, vmap's `info`, each argument's batch dim (None where it has none) and the
op's arguments. It returns the result and the result's batch dim.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.types import Number

from ascend_kernels import _api
from ascend_kernels._torch import internals

BatchDim = int | None


def _sample_rank(tensor: Tensor, batch_dim: BatchDim) -> int:
    return tensor.dim() - (batch_dim is not None)


def _align(tensor: Tensor, batch_dim: BatchDim, rank: int) -> Tensor:
    """Return a view that broadcasts against a batch-first tensor whose samples have `rank` dims."""
    if batch_dim is None:
        return tensor
    padding = (None,) * (rank - _sample_rank(tensor, batch_dim))
    return tensor.movedim(batch_dim, 0)[(slice(None), *padding)]


def _align_with_destination(
    name: str, destination: Tensor, destination_dim: BatchDim, source: Any, source_dim: BatchDim
) -> tuple[Tensor, Any]:
    if destination_dim is None and source_dim is not None:
        raise RuntimeError(f"{name}: vmap cannot write a batched operand into an unbatched destination")
    rank = _sample_rank(destination, destination_dim)
    if isinstance(source, Tensor):
        # Unchecked, an extra dim would line up with the batch.
        if _sample_rank(source, source_dim) > rank:
            raise RuntimeError(
                f"{name}: an operand of {_sample_rank(source, source_dim)} dims does not broadcast "
                f"to a destination of {rank}"
            )
        source = _align(source, source_dim, rank)
    return _align(destination, destination_dim, rank), source


def update(
    name: str, info: Any, in_dims: Sequence[BatchDim], destination: Tensor, value: Any, **kwargs: Any
) -> tuple[None, None]:
    getattr(_api, name)(*_align_with_destination(name, destination, in_dims[0], value, in_dims[1]), **kwargs)
    return None, None


def update_list(
    name: str,
    info: Any,
    in_dims: Sequence[Sequence[BatchDim]],
    destinations: list[Tensor],
    values: list[Tensor],
    **kwargs: Any,
) -> tuple[None, None]:
    if len(destinations) == len(values):  # otherwise the op itself says what is wrong
        members = zip(destinations, in_dims[0], values, in_dims[1], strict=True)
        pairs = [_align_with_destination(name, *member) for member in members]
        destinations, values = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    getattr(_api, name)(destinations, values, **kwargs)
    return None, None


def cast(
    name: str, info: Any, in_dims: Sequence[BatchDim], x: Tensor, dtype: torch.dtype
) -> tuple[Tensor, BatchDim]:
    return _api.cast(x, dtype), in_dims[0]


def roll(
    name: str,
    info: Any,
    in_dims: Sequence[Any],
    x: Tensor,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Number | None = None,
) -> tuple[Tensor, BatchDim]:
    x = x.movedim(in_dims[0], 0)
    rank = x.dim() - 1
    if not dims:
        samples = x.flatten(1) if rank else x[:, None]
        return _api.roll(samples, shifts, 1, fill=fill).reshape(x.shape), 0
    for dim in dims:
        if not -rank <= dim < rank:
            raise IndexError(f"{name}: dim {dim} is out of range for a tensor of {rank} dims")
    return _api.roll(x, shifts, [dim % rank + 1 for dim in dims], fill=fill), 0


def _select_per_sample(name: str, x: Tensor, mask: Tensor, values: Tensor, rank: int, invert: bool) -> Tensor:
    """Fill each sample with its own value. The kernel takes one value a launch, so `where` does this."""
    if values.dim() != 1:
        raise RuntimeError(f"{name}: value must be a 0-d tensor, but it has {values.dim() - 1} dims")
    if mask.dtype != torch.bool:
        raise RuntimeError(f"{name}: mask must be bool, but it is {mask.dtype}")
    values = _align(values.to(x.device, x.dtype), 0, rank)
    return torch.where(mask, x, values) if invert else torch.where(mask, values, x)


def masked_fill(
    name: str,
    info: Any,
    in_dims: Sequence[BatchDim],
    x: Tensor,
    mask: Tensor,
    value: Any,
    *,
    invert: bool = False,
) -> tuple[Tensor, BatchDim]:
    x_dim, mask_dim, value_dim = in_dims
    rank = max(_sample_rank(x, x_dim), _sample_rank(mask, mask_dim))
    x, mask = _align(x, x_dim, rank), _align(mask, mask_dim, rank)
    if value_dim is not None:
        return _select_per_sample(name, x, mask, value, rank, invert), 0
    return _api.masked_fill(x, mask, value, invert=invert), 0


def masked_fill_(
    name: str,
    info: Any,
    in_dims: Sequence[BatchDim],
    x: Tensor,
    mask: Tensor,
    value: Any,
    *,
    invert: bool = False,
) -> tuple[None, None]:
    x_dim, mask_dim, value_dim = in_dims
    if x_dim is None and value_dim is not None:
        raise RuntimeError(f"{name}: vmap cannot write a batched value into an unbatched destination")
    x, mask = _align_with_destination(name, x, x_dim, mask, mask_dim)
    if value_dim is not None:
        x.copy_(_select_per_sample(name, x, mask, value, x.dim() - 1, invert))
    else:
        _api.masked_fill_(x, mask, value, invert=invert)
    return None, None


def masked_fill_by_copy(x: Tensor, mask: Tensor, value: Any, **kwargs: Any) -> None:
    x.copy_(_api.masked_fill(x, mask, value, **kwargs))
    internals.increment_versions((x,))  # the older vmap's copy_ bumps only the tensor that x wraps


def masked_fill_under_transform(x: Tensor, mask: Tensor, value: Any, **kwargs: Any) -> None:
    """Run masked_fill_ under any torch.func transform.

    `grad` and `jvp` must refuse a write to a tensor that the function captured, or its derivative is
    lost. They check only ops that return what they wrote, so under them `copy_` makes the write.
    """
    if internals.innermost_transform_is_vmap():
        rule = functools.partial(masked_fill_, "masked_fill_")
        internals.apply_mutating_vmap_rule(rule, x, mask, value, **kwargs)
    else:
        masked_fill_by_copy(x, mask, value, **kwargs)
