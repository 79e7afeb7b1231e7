"""Sharding rules for DTensor: bring the operands to matching placements, then run on the local shards.

DTensor's own strategy tables may redistribute any argument of an op that returns nothing, and a write
would then land in a temporary. These rules never move a destination.

A rule takes the op's name, its `Form`, `whole` (a meta result of the global shape, unless the op writes) and
the op's arguments.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._moment_codes import BLOCK
from ascend_kernels._torch import forms, members, seeds
from ascend_kernels._torch.forms import Form
from ascend_kernels._torch.import_hook import after_import

# `dist.tensor` is slow to import. Whoever made a DTensor has imported it by the time that a rule runs.
if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor, Placement

    # The mesh, the placements and the global shape. A plain tensor has no mesh, and a number no shape either.
    Layout = tuple[DeviceMesh | None, Sequence[Placement], torch.Size | None]


def _sharded_dim(placement: Placement) -> int | None:
    # Not `is_shard()`: the strided shard of FSDP2 over tensor parallelism says no to that.
    return getattr(placement, "dim", None)


def _is_sum(placement: Placement) -> bool:
    return type(placement) is dist.tensor.Partial and placement.reduce_op in ("sum", "avg")


def _meta(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _call_on_whole(form: Form, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call the op on meta tensors of the global shapes, so that every rank raises the same error."""
    return form.op(*forms.map_tensors(_meta, args), **kwargs)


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


def _layouts(column: Sequence[Any]) -> list[Layout]:
    return internals.placed_as(column, dist.tensor.DTensor)


def _local_member(name: str, written: int, operands: Sequence[Any]) -> list[Any]:
    """Return the local parts of one member's operands, of which the first `written` are destinations."""
    (mesh, placements, shape), *others = _layouts(operands)
    if mesh is None or shape is None:
        if any(layout[0] is not None for layout in others):
            raise RuntimeError(f"{name}: cannot write a DTensor into a torch.Tensor. Use full_tensor().")
        return list(operands)
    if any(layout[:2] != (mesh, placements) for layout in others[: written - 1]):
        raise RuntimeError(f"{name}: the destinations must all be DTensors with the same mesh and placements")
    for axis, placement in enumerate(placements):
        if placement.is_partial() and not (
            _is_sum(placement) and all(placement in layout[1][axis : axis + 1] for layout in others)
        ):
            raise NotImplementedError(
                f"{name}: a destination placed {placement} takes only a partial sum placed the same way. "
                "Redistribute it first."
            )
    sources = [_local(name, source, mesh, placements, shape) for source in operands[written:]]
    return internals.local_tensors(operands[:written]) + sources


def _is_one_number(layout: Layout, mesh: DeviceMesh | None) -> bool:
    return not layout[2] and layout[0] in (None, mesh) and all(each.is_replicate() for each in layout[1])


def _is_placed_alike(column: Sequence[Any], layouts: list[Layout], is_written: bool) -> bool:
    """Tell whether each member's local part fits its destination's as it is, as in an optimiser's lists."""
    own = _layouts(column)
    if own == layouts or is_written or len(own) != len(layouts):
        return own == layouts
    pairs = zip(own, [layout[0] for layout in layouts], strict=True)
    return all(_is_one_number(*pair) for pair, _ in itertools.groupby(pairs))


def _check_each_kind(operator: Operator, form: Form, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Check lists whose members lie alike. Only their dtypes can be wrong, so one of each kind will do."""
    columns = members.columns(operator, args)
    kinds = zip(*([each.dtype for each in column] for column in columns), strict=True)
    chosen = dict(zip(kinds, itertools.count())).values()
    try:
        few = [[column[member] for member in chosen] for column in columns]
        _call_on_whole(form, members.replaced(operator, args, few), kwargs)
    except (RuntimeError, TypeError):
        _call_on_whole(form, args, kwargs)  # for the member's true index
        raise


def _shard_number(mesh: DeviceMesh | None, placements: Sequence[Placement]) -> int:
    """The same on ranks that hold replicas, and different on ranks that hold different parts."""
    number = 0
    for axis, placement in enumerate(placements):
        if mesh is not None and not placement.is_replicate():
            number = number * mesh.size(axis) + mesh.get_local_rank(axis)
    return number


def call_on_shard(
    form: Form,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    mesh: DeviceMesh | None,
    placements: Sequence[Placement],
) -> Any:
    """Call the op on local tensors. Replicas round alike, and each shard has random bits of its own."""
    arguments = form.bind([_replica(each) for each in args], kwargs)
    if seeds.has_seed(arguments):
        arguments = seeds.advanced(arguments, _shard_number(mesh, placements) * seeds.SHARD_STEP)
    return form.call(arguments)


def _replica(number: Any) -> Any:
    """Return a number or a 0-d tensor as each rank must see it."""
    if not isinstance(number, dist.tensor.DTensor):
        return number
    return (
        number.to_local() if all(each.is_replicate() for each in number.placements) else number.full_tensor()
    )


def _changes(layouts: list[Layout]) -> dict[int, tuple[DeviceMesh | None, Sequence[Placement]]]:
    """Return the mesh and the placements at each member where they change."""
    changes: dict[int, Any] = {}
    previous = None
    for member, (mesh, placements, _) in enumerate(layouts):
        if (mesh, placements) != previous:
            changes[member] = previous = mesh, placements
    return changes


def _runs(changes: dict[int, Any]) -> list[tuple[int, int]]:
    """Return the first member and the shard number of each call. A call has one seed, so one such number."""
    numbers = {placed: _shard_number(*placed) for placed in set(changes.values())}
    runs = itertools.groupby(changes, lambda member: numbers[changes[member]])
    return [(next(firsts), number) for number, firsts in runs]


def _scales_fit(name: str, scales: Sequence[Any], layouts: list[Layout]) -> bool:
    """Tell whether all scales are placed as their elements are. Refuse a shard that would split a block."""
    own = _layouts(scales)
    for (mesh, placements, shape), (_, _, scales_shape) in dict.fromkeys(zip(layouts, own, strict=False)):
        if mesh is None or shape is None or not scales_shape:
            continue
        row_dim = len(scales_shape) - 1
        dims = [_sharded_dim(placement) for placement in placements]
        parts = math.prod([mesh.size(axis) for axis, dim in enumerate(dims) if dim == row_dim])
        is_even = parts == 1 or (math.prod(shape[row_dim:]) % (parts * BLOCK) == shape[row_dim] % parts == 0)
        if not is_even or any(dim is not None and dim > row_dim for dim in dims):
            raise NotImplementedError(
                f"{name}: a parameter of shape {list(shape)} that is placed {list(placements)} splits its "
                f"blocks of {BLOCK} between ranks. Shard it on another dim, or give it ordinary moments."
            )
    return [each[:2] for each in own] == [each[:2] for each in layouts]


def update(name: str, form: Form, whole: None, *args: Any, **kwargs: Any) -> None:
    """The rule of an op that writes element by element, into one tensor, several, or lists of them.

    An operand named `scales` has one value for each block of a row.
    """
    operator = OPERATORS[name]
    columns, written = members.columns(operator, args), len(form.written)
    layouts = _layouts(columns[0])
    changes = _changes(layouts)
    runs = _runs(changes) if changes and seeds.has_seed(form.bind(args, kwargs)) else [(0, 0)]
    has_partial = any(each.is_partial() for _, placements in changes.values() for each in placements)
    names = [operator.names[position] for position in members.positions(operator)]
    alike = [
        _scales_fit(name, columns[at], layouts)
        if names[at] == "scales"
        else _is_placed_alike(columns[at], layouts, at < written)
        for at in range(1, len(columns))
    ]
    if not has_partial and all(alike):
        # Every rank finds the same faults in its own parts, but only one call finds them before any write.
        if len(runs) > 1:
            _check_each_kind(operator, form, args, kwargs)
        local = [internals.local_tensors(column) for column in columns]
    else:
        _call_on_whole(form, args, kwargs)
        by_member = [_local_member(name, written, member) for member in zip(*columns, strict=True)]
        local = [list(column) for column in zip(*by_member, strict=True)]
    shared = [_replica(each) for each in members.replaced(operator, args, local)]
    stops = [first for first, _ in runs[1:]]
    for (first, shard), stop in zip(runs, [*stops, None], strict=True):
        part = members.replaced(operator, shared, [column[first:stop] for column in local])
        form.call(seeds.from_member(seeds.advanced(form.bind(part, kwargs), shard * seeds.SHARD_STEP), first))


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


def elementwise(name: str, form: Form, whole: Tensor, *operands: Any, **kwargs: Any) -> DTensor:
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
    local = form.op(*(_local(name, operand, mesh, placements, whole.shape) for operand in operands), **kwargs)
    return _distribute(local, mesh, placements, whole)


def _register(operator: Operator, form: Form) -> None:
    from torch.distributed.tensor import DTensor

    def dispatch(_class: type, _op: Overload, _types: Any, args: Any, kwargs: Any) -> Any:
        assert operator.dtensor
        # Autograd has already recorded the call on the whole tensors.
        with torch.no_grad():
            whole = None if form.written else _call_on_whole(form, args, kwargs)
            return operator.dtensor(operator.name, form, whole, *args, **kwargs)

    torch.library.register_torch_dispatch(form.op, DTensor, dispatch, lib=form.library)


def register(operator: Operator, form: Form) -> None:
    # DTensor is slow to import, and no DTensor can exist until someone has imported it.
    after_import("torch.distributed.tensor", "DTensor", functools.partial(_register, operator, form))
