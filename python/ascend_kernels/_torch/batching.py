"""The shared parts of the rules for `torch.vmap`. Each rule makes one call over the whole batch.

A rule takes the op's name, vmap's `info`, each argument's batch dim (None where it has none) and the
op's arguments. It returns the result and the result's batch dim.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._torch import members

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


def by_signature(operator: Operator) -> Callable[..., Any]:
    """Return the op's rule for any of its overloads, which may take a keyword's tensor by position."""
    positional = sum(not parameter.keyword_only for parameter in operator.parameters)
    names = operator.names[positional:]

    def rule(info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        assert operator.vmap
        _require_unbatched(operator.name, in_dims[positional:])
        named = dict(zip(names, args[positional:], strict=False))
        return operator.vmap(operator.name, info, in_dims[:positional], *args[:positional], **named, **kwargs)

    return rule


def _align_member(name: str, written: int, operands: Sequence[Any], dims: Sequence[BatchDim]) -> list[Any]:
    """Put the batch first in one member's operands, of which the first `written` are destinations."""
    batched = [dim is not None for dim in dims]
    if not any(batched):
        return list(operands)
    if not all(batched[:written]):
        raise RuntimeError(f"{name}: vmap cannot write a batched operand into an unbatched destination")
    first = align(operands[0], dims[0], sample_rank(operands[0], dims[0]))
    aligned = [first]
    for operand, dim in zip(operands[1:], dims[1:], strict=True):
        operand = align_with_destination(name, first, 0, operand, dim)[1]
        # An op that broadcasts nothing must still take one source for all samples.
        if dim is None and isinstance(operand, Tensor) and 0 < operand.dim() == first.dim() - 1:
            operand = operand.expand(first.shape[0], *operand.shape)
        aligned.append(operand)
    return aligned


def update(name: str, info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> tuple[None, None]:
    """The rule of a parameter update, of one tensor or of lists."""
    operator = OPERATORS[name]
    _require_unbatched(name, [dim for at, dim in enumerate(in_dims) if at not in members.positions(operator)])
    columns, dims = members.columns(operator, args), members.columns(operator, in_dims)
    if columns[0] and len(set(map(len, columns))) == 1:  # otherwise the op itself says what is wrong
        each = zip(zip(*columns, strict=True), zip(*dims, strict=True), strict=True)
        aligned = [_align_member(name, len(operator.written), *member) for member in each]
        columns = [list(column) for column in zip(*aligned, strict=True)]
    getattr(torch.ops.ascend_kernels, name)(*members.replaced(operator, args, columns), **kwargs)
    return None, None
