"""Each of PyTorch's operators that the drop-in can serve, and the operator of ours that serves it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import aclnn, costs
from ascend_kernels._calls import call, operands
from ascend_kernels._calls.memory import Cluster
from ascend_kernels._calls.operands import Scalar, tensor_or_none
from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat.internals import Overload
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import COMPLEX_PART, FLOATS, INTEGERS
from ascend_kernels._tiling.job import View, contiguous_strides

# Our operator's arguments without their data: a `View` for a tensor, and a `Scalar` for a number.
Described = tuple[Any, ...]

aten = torch.ops.aten

# A new layout is planned for its price, and then again to be served.
_prepare = functools.lru_cache(8)(call.prepare)


def views_among(described: Described) -> list[View]:
    members = (member for each in described for member in (each if type(each) is tuple else [each]))
    return [member for member in members if isinstance(member, View)]


def _never(*_: Any) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Hook:
    """`built_in`, `differs` and `may_differ` take described arguments."""

    op: Overload
    operator_name: str
    translate: Callable[..., tuple[Any, ...]]  # from the overload's arguments to our operator's
    built_in: Callable[..., costs.Cost]  # also takes the chip, first
    differs: Callable[..., bool] = _never  # we would give another result or warning, so it is never served
    may_differ: Callable[..., bool] = _never  # only for values on which PyTorch's own back ends disagree
    served_on_a_draw: bool = False
    reads_destination: bool = False

    @functools.cached_property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.operator_name]

    def describe(self, *args: Any, **kwargs: Any) -> Described:
        return call.describe(self.operator, self.operator.bind(*self.translate(*args, **kwargs)))

    def translate_described(self, *layouts: Any) -> Described:
        """Do what `describe` does, for arguments that are already without their data."""
        arguments = zip(self.operator.parameters, self.operator.bind(*self.translate(*layouts)), strict=True)
        return tuple(
            operands.scalar_of(each) if parameter.takes_number and isinstance(each, operands.Number) else each
            for parameter, each in arguments
        )

    def check(self, described: Described) -> None:
        self.operator.check(*described[: len(self.operator.names)])

    def prepare(self, chip: Chip, described: Described) -> call.Call:
        return _prepare(self.operator, chip, described[: len(self.operator.names)], ())

    def prepare_whole(self, chip: Chip, described: Described, clusters: tuple[Cluster, ...]) -> call.Call:
        """Return all that `run` does, with the slots of the overload's own arguments."""
        return _prepare(self.operator, chip, described, clusters)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        checked = call.check(self.operator, *self.translate(*args, **kwargs))
        if checked.makes_copies:
            raise Refusal(RuntimeError, "an operand would have to be copied first")
        result = checked.launch()
        return args[0] if self.operator.written else result


class _CatHook(Hook):
    """Assigns each part to its slice of the result. Its described arguments end with the dim."""

    def describe(self, tensors: Sequence[Tensor], dim: int = 0) -> Described:
        parts = tuple(operands.view_of("tensors", tensor, tensors[0].device) for tensor in tensors)
        return self.translate_described(parts, dim)

    def translate_described(self, *layouts: Any) -> Described:
        parts, dim = layouts
        strides = contiguous_strides(_joined_shape([part.shape for part in parts], dim))
        slices = tuple(View(part.shape, strides, parts[0].dtype, parts[0].width) for part in parts)
        return *self.operator.bind(slices, parts), dim

    def prepare_whole(self, chip: Chip, described: Described, clusters: tuple[Cluster, ...]) -> call.Call:
        slices, dim, count = described[0], described[-1], len(described[0])
        result = slices[0]._replace(shape=_joined_shape([each.shape for each in slices], dim))
        starts = itertools.accumulate(
            (each.shape[dim] * result.strides[dim] * result.width for each in slices), initial=0
        )
        # From a slot of foreach_assign's to one of cat's, and the bytes into it.
        places = {
            index: (call.RESULT_SLOT, start) for index, start in zip(range(count), starts, strict=False)
        }
        places |= {count + index: (index, 0) for index in range(count)}

        def relocated(launch: call.PlannedLaunch) -> call.PlannedLaunch:
            slots, offsets = zip(*(places.get(slot, (call.NO_SLOT, 0)) for slot in launch.slots), strict=True)
            return launch._replace(slots=slots, offsets=offsets)

        assignments = self.prepare(chip, described)
        return assignments._replace(launches=tuple(map(relocated, assignments.launches)), result=result)

    def run(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        result = tensors[0].new_empty(_joined_shape([tuple(tensor.shape) for tensor in tensors], dim))
        super().run(list(result.split([tensor.shape[dim] for tensor in tensors], dim)), tensors)
        return result


def _joined_shape(shapes: Sequence[tuple[int, ...]], dim: int) -> tuple[int, ...]:
    if not all(-len(shape) <= dim < len(shape) == len(shapes[0]) for shape in shapes):
        raise Refusal(RuntimeError, "the tensors differ in rank, or lack that dim")
    dim %= len(shapes[0])
    if len({shape[:dim] + shape[dim + 1 :] for shape in shapes}) > 1:
        raise Refusal(RuntimeError, "the tensors differ in another dim")
    return *shapes[0][:dim], sum(shape[dim] for shape in shapes), *shapes[0][dim + 1 :]


def _may_be_channels_last(x: View) -> bool:
    """Whether the built-in keeps this format depends on more, and a later `view` may rely on its choice."""
    permuted = len(x.shape) in (4, 5) and x.strides != contiguous_strides(x.shape)
    return permuted and 0 < x.strides[1] <= max(x.strides[-1], 1)


def _drops_imaginary_part(target: View, value: View | Scalar, *_: Any) -> bool:
    return value.dtype in COMPLEX_PART and target.dtype not in COMPLEX_PART


def _assignment_may_differ(target: View, value: View | Scalar, *_: Any) -> bool:
    """A number is checked against the dtype's range, but a tensor's elements cannot be."""
    if any(view and (view.conjugate or view.negate) for view in (target, tensor_or_none(value))):
        return True
    if value.dtype == target.dtype or (isinstance(value, Scalar) and not value.in_tensor):
        return False
    may_overflow = value.dtype in FLOATS and target.dtype in INTEGERS
    may_round_twice = value.dtype in ("float64", "complex128") and target.dtype in ("float16", "complex32")
    return may_overflow or may_round_twice or target.dtype in aclnn.FLOAT8


def _fill(op: Overload) -> Hook:
    return Hook(
        op,
        "assign",
        lambda x, value: (x, value),
        lambda chip, x, value, *_: costs.fill_(chip, x, tensor_or_none(value)),
        # fill_ refuses a value with dims, which assign would broadcast.
        lambda x, value, *_: _drops_imaginary_part(x, value) or bool(isinstance(value, View) and value.shape),
        _assignment_may_differ,
    )


def _masked_fill(name: str, overload: str) -> Hook:
    cost = getattr(costs, name)
    return Hook(
        getattr(getattr(aten, name), overload),
        name,
        lambda x, mask, value: (x, mask, value),
        lambda chip, x, mask, value, *_: cost(chip, x, mask, tensor_or_none(value)),
        lambda x, mask, value, *_: _drops_imaginary_part(x, value),
        served_on_a_draw=True,
        reads_destination=name == "masked_fill_",
    )


def _subtracts_in_float64(var: View, value: View | Scalar, *_: Any) -> bool:
    """assign_sub would round `value` to float32 first."""
    return value.dtype == "float64" and (isinstance(value, View) or value.in_tensor)


_ROLL = Hook(
    aten.roll.default,
    "roll",
    lambda x, shifts, dims=(): (x, shifts, dims),
    lambda chip, x, shifts, dims, *_: costs.roll(chip, x, dims),
    lambda x, shifts, dims, *_: bool(dims) and _may_be_channels_last(x),
    served_on_a_draw=True,
)
_SUB = Hook(
    aten.sub_.Tensor,  # which Python calls for a number too
    "assign_sub",
    lambda x, other, alpha=1: (x, other, alpha),
    lambda chip, x, other, alpha, *_: costs.sub_(chip, x, tensor_or_none(other), not alpha.is_one),
    _subtracts_in_float64,
    served_on_a_draw=True,
    reads_destination=True,
)
_COPY = Hook(
    aten.copy_.default,
    "assign",
    lambda x, source, non_blocking=False: (x, source),
    lambda chip, x, source, *_: costs.copy_(chip, x, source),
    _drops_imaginary_part,
    _assignment_may_differ,
)
_ZERO = Hook(
    aten.zero_.default,
    "assign",
    lambda x: (x, 0),
    lambda chip, x, *_: costs.zero_(chip, x),
    may_differ=_assignment_may_differ,
)
_CAT = _CatHook(
    aten.cat.default,
    "foreach_assign",
    lambda slices, parts: (slices, parts),
    lambda chip, slices, parts, *rest: costs.cat(chip, parts, rest[-1]),
    lambda slices, parts, *_: (
        len({part.dtype for part in parts}) > 1 or any(map(_may_be_channels_last, parts))
    ),
)

HOOKS: dict[Overload, Hook] = {
    hook.op: hook
    for hook in (
        _ROLL,
        *(
            _masked_fill(name, form)
            for name in ("masked_fill", "masked_fill_")
            for form in ("Scalar", "Tensor")
        ),
        _SUB,
        _COPY,
        _fill(aten.fill_.Scalar),
        _fill(aten.fill_.Tensor),
        _ZERO,
        _CAT,
    )
}
NAMES = tuple(dict.fromkeys(hook.name for hook in HOOKS.values()))
