"""Sharding rules for DTensor: bring the operands to matching placements, then run on the local shards.

DTensor's own strategy tables may redistribute any argument of an op that returns nothing, and a write
would then land in a temporary. These rules never move a destination.

A rule takes the op's name, the overload, `whole` (a meta result of the global shape) and the op's arguments.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, Overload
from ascend_kernels._torch import seeds

# `dist.tensor` is slow to import. Whoever made a DTensor has imported it by the time that a rule runs.
if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor, Placement


def _sharded_dim(placement: Placement) -> int | None:
    # Not `is_shard()`: the strided shard of FSDP2 over tensor parallelism says no to that.
    return getattr(placement, "dim", None)


def _is_sum(placement: Placement) -> bool:
    return type(placement) is dist.tensor.Partial and placement.reduce_op in ("sum", "avg")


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
    if not isinstance(operand, dist.tensor.DTensor):
        if operand.numel() == 1:
            return operand
        if not internals.replicates_plain_tensors(dist.tensor.DTensor):
            raise RuntimeError(f"{name}: got mixed torch.Tensor and DTensor. Make every operand a DTensor.")
        operand = dist.tensor.DTensor.from_local(operand, mesh, [dist.tensor.Replicate()] * mesh.ndim)
    if operand.device_mesh != mesh:
        raise RuntimeError(f"{name}: the operands are on different meshes, {mesh} and {operand.device_mesh}")
    if operand.requires_grad:
        operand = operand.detach()  # or torch 2.7 cannot redistribute it under no_grad
    while 0 < operand.dim() < len(shape):
        operand = operand.unsqueeze(0)

    def follow(placement: Placement) -> Placement:
        dim = _sharded_dim(placement)
        broadcast = dim is not None and (operand.dim() == 0 or operand.shape[dim] != shape[dim])
        return dist.tensor.Replicate() if broadcast else placement

    wanted = tuple(map(follow, placements))
    return (operand if wanted == operand.placements else operand.redistribute(mesh, wanted)).to_local()


def _distribute(local: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], whole: Tensor) -> DTensor:
    return dist.tensor.DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())


def _local_update(name: str, destination: Tensor, sources: Sequence[Any]) -> list[Any]:
    """Return the local operands of a write to `destination`."""
    if not isinstance(destination, dist.tensor.DTensor):
        if any(isinstance(source, dist.tensor.DTensor) for source in sources):
            raise RuntimeError(f"{name}: cannot write a DTensor into a torch.Tensor. Use full_tensor().")
        return [destination, *sources]
    for axis, placement in enumerate(destination.placements):
        if placement.is_partial() and not (
            _is_sum(placement)
            and all(
                isinstance(source, dist.tensor.DTensor) and source.placements[axis] == placement
                for source in sources
            )
        ):
            raise NotImplementedError(
                f"{name}: a destination placed {placement} takes only a partial sum placed the same way. "
                "Redistribute it first."
            )
    layout = destination.device_mesh, destination.placements, destination.shape
    return [destination.to_local(), *(_local(name, source, *layout) for source in sources)]


def in_place(name: str, op: Overload, whole: None, destination: Tensor, *sources: Any, **kwargs: Any) -> None:
    """The rule of an op that writes its first argument, element by element."""
    op(*_local_update(name, destination, sources), **kwargs)


def _layout(destination: Tensor) -> tuple[DeviceMesh | None, Sequence[Placement]]:
    return (
        (destination.device_mesh, destination.placements)
        if isinstance(destination, dist.tensor.DTensor)
        else (None, ())
    )


def _shard_number(mesh: DeviceMesh | None, placements: Sequence[Placement]) -> int:
    """The same on ranks that hold replicas, and different on ranks that hold different parts."""
    number = 0
    for axis, placement in enumerate(placements):
        if mesh is not None and not placement.is_replicate():
            number = number * mesh.size(axis) + mesh.get_local_rank(axis)
    return number


def call_on_shard(
    op: Overload,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    mesh: DeviceMesh | None,
    placements: Sequence[Placement],
    first_member: int = 0,
) -> Any:
    """Call `op` on local tensors. Replicas round alike, and each shard has random bits of its own."""
    args = [replica(each) for each in args]
    if seeds.has_seed(op, args, kwargs):
        by = _shard_number(mesh, placements) * seeds.SHARD_STEP + first_member * seeds.MEMBER_STEP
        args, kwargs = seeds.advanced(op, args, kwargs, by)
    return op(*args, **kwargs)


def update(
    name: str, op: Overload, whole: None, destination: Tensor, value: Any, *shared: Any, **kwargs: Any
) -> None:
    """The same for a parameter update, whose further arguments are numbers."""
    call_on_shard(op, (*_local_update(name, destination, [value]), *shared), kwargs, *_layout(destination))


def update_list(
    name: str,
    op: Overload,
    whole: None,
    destinations: list[Tensor],
    values: list[Tensor],
    *shared: Any,
    **kwargs: Any,
) -> None:
    pairs = [_local_update(name, member, [value]) for member, value in zip(destinations, values, strict=True)]
    rounds = seeds.has_seed(op, (destinations, values, *shared), kwargs)

    def shard_of(member: int) -> int:
        return _shard_number(*_layout(destinations[member])) if rounds else 0

    # A call has one seed, so it takes only neighbours of one shard number.
    for _, run in itertools.groupby(range(len(pairs)), shard_of):
        members = list(run)
        lists = [[pairs[member][side] for member in members] for side in (0, 1)]
        call_on_shard(op, (*lists, *shared), kwargs, *_layout(destinations[members[0]]), members[0])


def replica(number: Any) -> Any:
    """Return a number or a 0-d tensor as each rank must see it."""
    return number.full_tensor() if isinstance(number, dist.tensor.DTensor) else number


def unary(
    name: str,
    function: Callable[[Tensor, Sequence[Placement]], Tensor],
    whole: Tensor,
    x: DTensor,
    *,
    linear: bool,
    whole_dims: Container[int] = (),
) -> DTensor:
    """Call `function(shard, placements)`, with all of `whole_dims`, and with partial sums if `linear`."""
    mesh, replicated = x.device_mesh, dist.tensor.Replicate()
    kept = [replicated if p.is_partial() and not (linear and _is_sum(p)) else p for p in x.placements]
    gathered = [replicated if _sharded_dim(p) in whole_dims else p for p in kept]
    result = _distribute(function(_local(name, x, mesh, gathered, x.shape), gathered), mesh, gathered, whole)
    return result if gathered == kept else result.redistribute(mesh, kept)


def elementwise(name: str, op: Overload, whole: Tensor, *operands: Any, **kwargs: Any) -> DTensor:
    """The rule of an op whose operands broadcast to a new result."""
    distributed = [operand for operand in operands if isinstance(operand, dist.tensor.DTensor)]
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
        return dist.tensor.Replicate()

    placements = [placement_along(axis) for axis in range(mesh.ndim)]
    local = op(*(_local(name, operand, mesh, placements, whole.shape) for operand in operands), **kwargs)
    return _distribute(local, mesh, placements, whole)


def register(name: str, op: Overload, rule: Kernel, library: torch.library.Library) -> None:
    from torch.distributed.tensor import DTensor

    def dispatch(_class: type, _op: Overload, _types: Any, args: Any, kwargs: Any) -> Any:
        # Autograd has already recorded the call on the whole tensors.
        with torch.no_grad():
            whole = op(*map(_whole, args), **kwargs)
            return rule(name, op, whole, *args, **kwargs)

    torch.library.register_torch_dispatch(op, DTensor, dispatch, lib=library)
