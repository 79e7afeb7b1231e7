"""What the rules for `torch.vmap` share. Each rule makes one call over the whole batch.

A rule takes the op's name, vmap's `info`, each argument's batch dim (None where it has none) and the
op's arguments. It returns the result and the result's batch dim.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import schema
from ascend_kernels._calls.record import Operator

BatchDim = int | None


def sample_rank(tensor: Tensor, batch_dim: BatchDim) -> int:
    return tensor.dim() - (batch_dim is not None)


def align(tensor: Tensor, batch_dim: BatchDim, rank: int) -> Tensor:
    """Return a view that broadcasts against a batch-first tensor whose samples have `rank` dims."""
    if batch_dim is None:
        return tensor
    padding = (None,) * (rank - sample_rank(tensor, batch_dim))
    return tensor.movedim(batch_dim, 0)[(slice(None), *padding)]


def align_with_destination(
    name: str, destination: Tensor, destination_dim: BatchDim, source: Any, source_dim: BatchDim
) -> tuple[Tensor, Any]:
    if destination_dim is None and source_dim is not None:
        raise RuntimeError(f"{name}: vmap cannot write a batched operand into an unbatched destination")
    rank = sample_rank(destination, destination_dim)
    if isinstance(source, Tensor):
        # Unchecked, an extra dim would line up with the batch.
        if sample_rank(source, source_dim) > rank:
            raise RuntimeError(
                f"{name}: an operand of {sample_rank(source, source_dim)} dims does not broadcast "
                f"to a destination of {rank}"
            )
        source = align(source, source_dim, rank)
    return align(destination, destination_dim, rank), source


def _require_unbatched(name: str, shared_dims: Sequence[BatchDim]) -> None:
    if any(dim is not None for dim in shared_dims):
        raise NotImplementedError(f"{name}: vmap cannot give each sample its own number; loop over them")


def by_signature(operator: Operator, overload: schema.Overload) -> Callable[..., Any]:
    """Return the op's rule for one overload, which may take a keyword's tensor by position."""
    positional = sum(not parameter.keyword_only for parameter in operator.parameters)
    names = [parameter.name for parameter in overload.parameters[positional:]]

    def rule(info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        _require_unbatched(operator.name, in_dims[positional:])
        named = dict(zip(names, args[positional:], strict=False))
        return operator.vmap(operator.name, info, in_dims[:positional], *args[:positional], **named, **kwargs)

    return rule


def update(
    name: str,
    info: Any,
    in_dims: Sequence[BatchDim],
    destination: Tensor,
    value: Any,
    *shared: Any,
    **kwargs: Any,
) -> tuple[None, None]:
    _require_unbatched(name, in_dims[2:])
    aligned = align_with_destination(name, destination, in_dims[0], value, in_dims[1])
    getattr(torch.ops.ascend_kernels, name)(*aligned, *shared, **kwargs)
    return None, None


def update_list(
    name: str,
    info: Any,
    in_dims: Sequence[Any],
    destinations: list[Tensor],
    values: list[Tensor],
    *shared: Any,
    **kwargs: Any,
) -> tuple[None, None]:
    _require_unbatched(name, in_dims[2:])
    if len(destinations) == len(values):  # otherwise the op itself says what is wrong
        members = zip(destinations, in_dims[0], values, in_dims[1], strict=True)
        pairs = [align_with_destination(name, *member) for member in members]
        destinations, values = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    getattr(torch.ops.ascend_kernels, name)(destinations, values, *shared, **kwargs)
    return None, None
