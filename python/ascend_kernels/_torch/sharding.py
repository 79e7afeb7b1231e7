"""Sharding rules for DTensor: bring the operands to matching placements, then run on the local shards.

DTensor's own strategy tables may redistribute any argument of an op that returns nothing, and a write
would then land in a temporary. These rules never move a destination.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate

from ascend_kernels._torch import internals
from ascend_kernels._torch.internals import Kernel, Overload


def _sharded_dim(placement: Placement) -> int | None:
    # Not `is_shard()`: the strided shard of FSDP2 over tensor parallelism says no to that.
    return getattr(placement, "dim", None)


def _is_sum(placement: Placement) -> bool:
    return type(placement) is Partial and placement.reduce_op in ("sum", "avg")


def _whole(operand: Any) -> Any:
    """Return a meta tensor of the global shape. Checking those, every rank raises the same error."""
    if isinstance(operand, list):
        return [_whole(member) for member in operand]
    if isinstance(operand, Tensor):
        return torch.empty_strided(operand.shape, operand.stride(), dtype=operand.dtype, device="meta")
    return operand


def _local(
    name: str, operand: Any, mesh: DeviceMesh, placements: Sequence[Placement], shape: torch.Size
) -> Any:
    """Return the part of `operand` that meets this rank's part of a result of `shape` and `placements`."""
    if not isinstance(operand, Tensor):
        return operand
    if not isinstance(operand, DTensor):
        if operand.numel() == 1:
            return operand
        if not internals.replicates_plain_tensors(DTensor):
            raise RuntimeError(f"{name}: got mixed torch.Tensor and DTensor. Make every operand a DTensor.")
        operand = DTensor.from_local(operand, mesh, [Replicate()] * mesh.ndim)
    if operand.device_mesh != mesh:
        raise RuntimeError(f"{name}: the operands are on different meshes, {mesh} and {operand.device_mesh}")
    if operand.requires_grad:
        operand = operand.detach()  # or torch 2.7 cannot redistribute it under no_grad
    while 0 < operand.dim() < len(shape):
        operand = operand.unsqueeze(0)

    def follow(placement: Placement) -> Placement:
        dim = _sharded_dim(placement)
        broadcast = dim is not None and (operand.dim() == 0 or operand.shape[dim] != shape[dim])
        return Replicate() if broadcast else placement

    wanted = tuple(map(follow, placements))
    return (operand if wanted == operand.placements else operand.redistribute(mesh, wanted)).to_local()


def _distribute(local: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], whole: Tensor) -> DTensor:
    return DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())


def _local_update(name: str, destination: Tensor, sources: Sequence[Any]) -> list[Any]:
    """Return the local operands of a write to `destination`."""
    if not isinstance(destination, DTensor):
        if any(isinstance(source, DTensor) for source in sources):
            raise RuntimeError(f"{name}: cannot write a DTensor into a torch.Tensor. Use full_tensor().")
        return [destination, *sources]
    for axis, placement in enumerate(destination.placements):
        if placement.is_partial() and not (
            _is_sum(placement)
            and all(
                isinstance(source, DTensor) and source.placements[axis] == placement for source in sources
            )
        ):
            raise NotImplementedError(
                f"{name}: a destination placed {placement} takes only a partial sum placed the same way. "
                "Redistribute it first."
            )
    layout = destination.device_mesh, destination.placements, destination.shape
    return [destination.to_local(), *(_local(name, source, *layout) for source in sources)]


def _update(name: str, op: Overload, whole: None, destination: Tensor, *sources: Any, **kwargs: Any) -> None:
    op(*_local_update(name, destination, sources), **kwargs)


def _update_list(
    name: str, op: Overload, whole: None, destinations: list[Tensor], values: list[Tensor], **kwargs: Any
) -> None:
    pairs = [_local_update(name, member, [value]) for member, value in zip(destinations, values, strict=True)]
    op([pair[0] for pair in pairs], [pair[1] for pair in pairs], **kwargs)


def _cast(name: str, op: Overload, whole: Tensor, x: DTensor, dtype: torch.dtype) -> DTensor:
    # As with `.to`, partial sums stay partial between float types. Truncation does not distribute over a sum.
    linear = x.dtype == dtype or (x.dtype.is_floating_point and dtype.is_floating_point)
    placements = [Replicate() if p.is_partial() and not (linear and _is_sum(p)) else p for p in x.placements]
    local = op(_local(name, x, x.device_mesh, placements, x.shape), dtype)
    return _distribute(local, x.device_mesh, placements, whole)


def _masked_fill(name: str, op: Overload, whole: Tensor, *operands: Any, **kwargs: Any) -> DTensor:
    distributed = [operand for operand in operands if isinstance(operand, DTensor)]
    mesh = distributed[0].device_mesh

    def placement_along(axis: int) -> Placement:
        """Follow the first operand that is sharded on a dim along which it is not broadcast."""
        for operand in distributed:
            if operand.device_mesh != mesh or operand.dim() == 0:
                continue
            while operand.dim() < whole.dim():
                operand = operand.unsqueeze(0)  # type: ignore[assignment]
            dim = _sharded_dim(operand.placements[axis])
            if dim is not None and operand.shape[dim] == whole.shape[dim]:
                return operand.placements[axis]
        return Replicate()

    placements = [placement_along(axis) for axis in range(mesh.ndim)]
    local = op(*(_local(name, operand, mesh, placements, whole.shape) for operand in operands), **kwargs)
    return _distribute(local, mesh, placements, whole)


def _roll(
    name: str,
    op: Overload,
    whole: Tensor,
    x: DTensor,
    shifts: Sequence[int],
    dims: Sequence[int] = (),
    *,
    fill: Any = None,
) -> DTensor:
    rolled = {dim % max(x.dim(), 1) for dim in dims} if dims else range(x.dim())
    kept = [Replicate() if p.is_partial() and not (fill is None and _is_sum(p)) else p for p in x.placements]
    gathered = [Replicate() if _sharded_dim(p) in rolled else p for p in kept]
    local = op(_local(name, x, x.device_mesh, gathered, x.shape), shifts, dims, fill=fill)
    result = _distribute(local, x.device_mesh, gathered, whole)
    return result if gathered == kept else result.redistribute(x.device_mesh, kept)


_RULES: dict[str, Kernel] = {
    "assign": _update,
    "assign_sub": _update,
    "cast": _cast,
    "masked_fill": _masked_fill,
    "masked_fill_": _update,
    "roll": _roll,
    "foreach_assign": _update_list,
    "foreach_assign_sub": _update_list,
}


def register(name: str, op: Overload, library: torch.library.Library) -> None:
    rule = _RULES[name]

    def dispatch(_class: type, _op: Overload, _types: Any, args: Any, kwargs: Any) -> Any:
        # Autograd has already recorded the call on the whole tensors.
        with torch.no_grad():
            whole = op(*map(_whole, args), **kwargs)
            return rule(name, op, whole, *args, **kwargs)

    torch.library.register_torch_dispatch(op, DTensor, dispatch, lib=library)
