"""Each of PyTorch's operators that the drop-in can serve, and the operator of ours that serves it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import aclnn, costs
from ascend_kernels._calls import cache, call, lists, operands, planning
from ascend_kernels._calls.memory import Cluster
from ascend_kernels._calls.operands import Scalar, tensor_or_none
from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import backend
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import COMPLEX_PART, FLOATS, INTEGERS, TRAINING_FLOATS
from ascend_kernels._tiling.job import View, contiguous_strides

# Our operator's arguments without their data: a `View` for a tensor, and a `Scalar` for a number.
Described = tuple[Any, ...]

aten = torch.ops.aten


def views_among(described: Described) -> list[View]:
    members = (member for each in described for member in (each if type(each) is tuple else [each]))
    return [member for member in members if isinstance(member, View)]


def count_views(_: Any, chip: Chip, described: Described, *rest: Any) -> int:
    """Measure a cache's key, in tensors."""
    return len(views_among(described))


# A new layout is planned to count its launches, and then at once again to be served.
_prepare = cache.bounded(256, count_views)(planning.prepare)


def _without_copies(planned: planning.Call) -> planning.Call:
    if planned.makes_copies:
        raise Refusal(RuntimeError, "the built-in has its own rules for tensors that overlap")
    return planned


def _never(*_: Any) -> bool:
    return False


@dataclasses.dataclass(frozen=True, eq=False)
class Hook:
    """One overload of ATen's, and how ours serves it. `differs`, `may_differ` and `cost` take `Described`."""

    op: Overload
    operator_name: str
    translate: Callable[..., tuple[Any, ...]]  # from the overload's arguments to our operator's
    differs: Callable[..., bool] = _never  # in result, error or warning, so the call is never served
    may_differ: Callable[..., bool] = _never  # only for values on which PyTorch's own back ends disagree
    cost: Callable[..., costs.Cost] | None = None  # if the built-in is not our operator's twin
    # Takes our operator's arguments, and raises a Refusal for a number that only the built-in would refuse.
    check_numbers: Callable[..., object] = _never
    served_without_saving: bool = False  # even where the built-in takes one launch, as we do
    keeps_bits: bool = True  # The result is the built-in's bit for bit, so either side may run any one call.
    updates: bool = False  # The op reads its destination too.
    bumps_versions: bool = False  # The built-in bumps version counters in the kernel that we replace.

    @functools.cached_property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.operator_name]

    @property
    def updates_lists(self) -> bool:
        return self.updates and self.operator.single is not None

    @property
    def parameters(self) -> Sequence[str]:
        """The overload's parameters, in the order that gives each tensor its slot in our operator."""
        return [each.name for each in internals.schema(self.op).arguments]

    def describe(self, *args: Any, **kwargs: Any) -> Described:
        return planning.describe(self.operator, self.operator.bind(*self.translate(*args, **kwargs)))

    def our_arguments(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Return all our operator's arguments, from those of the overload in the order of `parameters`."""
        return self.operator.bind(*self.translate(*arguments))

    def translate_described(self, *layouts: Any) -> Described:
        """Do what `describe` does, for arguments that are already without their data."""
        return tuple(
            operands.scalar_of(each) if parameter.takes_number and isinstance(each, operands.Number) else each
            for parameter, each in zip(self.operator.parameters, self.our_arguments(layouts), strict=True)
        )

    def check(self, described: Described) -> None:
        self.operator.check(*described[: len(self.operator.names)])

    def built_in(self, chip: Chip, described: Described) -> costs.Cost:
        if self.cost:
            return self.cost(chip, *described)
        return self.operator.twin(chip, *described[: len(self.operator.names)], None)

    def prepare(self, chip: Chip, described: Described) -> planning.Call:
        return _prepare(self.operator, chip, described[: len(self.operator.names)], ())

    def prepare_whole(self, chip: Chip, described: Described, clusters: tuple[Cluster, ...]) -> planning.Call:
        """Plan the whole call, with each pointer taken from the overload's own arguments."""
        return _prepare(self.operator, chip, described[: len(self.operator.names)], clusters)

    def prepare_for_tensors(
        self,
        chip: Chip,
        described: Described,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        address: Callable[[Tensor, bool], int] = backend.address,
    ) -> planning.Call:
        """Plan a call for where its tensors lie. Refuse it if one would have to be copied first."""
        own = described[: len(self.operator.names)]
        tensors = call.tensors_by_slot(
            self.operator, self.operator.bind(*self.translate(*args, **kwargs)), own
        )
        clusters = call.find_clusters(self.operator, own, tensors, address)
        return _without_copies(self.prepare_whole(chip, described, clusters))

    def run(self, *args: Any, **kwargs: Any) -> Any:
        ours = self.operator.bind(*self.translate(*args, **kwargs))
        self.check_numbers(*ours)
        if (
            self.bumps_versions
            and not torch.is_inference_mode_enabled()
            and any(map(Tensor.is_inference, args[0]))
        ):
            raise Refusal(RuntimeError, "an inference tensor cannot be written here")
        checked = call.check(self.operator, *ours)
        _without_copies(checked.call)
        result = checked.launch()
        if self.bumps_versions:
            torch.autograd.graph.increment_version(args[0])
        return args[0] if self.operator.written and isinstance(args[0], Tensor) else result


class _CatHook(Hook):
    """Assigns each part to its slice of the result. Its described arguments end with the dim."""

    def describe(self, tensors: Sequence[Tensor], dim: int = 0) -> Described:
        parts = tuple(operands.view_of("tensors", tensor, tensors[0].device) for tensor in tensors)
        return self.translate_described(parts, dim)

    def translate_described(self, *layouts: Any) -> Described:
        parts, dim = layouts
        result, _ = _join(parts, dim)
        return *self.operator.bind(tuple(result._replace(shape=part.shape) for part in parts), parts), dim

    def prepare_whole(self, chip: Chip, described: Described, clusters: tuple[Cluster, ...]) -> planning.Call:
        result, starts = _join(described[1], described[-1])
        # From a slot of foreach_assign's to one of cat's, and the bytes into it.
        in_result = [(planning.RESULT_SLOT, start * result.width) for start in starts]
        moved = dict(enumerate(in_result + [(part, 0) for part in range(len(starts))]))

        def relocated(launch: planning.PlannedLaunch) -> planning.PlannedLaunch:
            slots, offsets = zip(
                *(moved.get(slot, (planning.NO_SLOT, 0)) for slot in launch.slots), strict=True
            )
            return launch._replace(slots=slots, offsets=offsets)

        assignments = self.prepare(chip, described)
        return assignments._replace(launches=tuple(map(relocated, assignments.launches)), result=result)

    def run(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        layout, starts = _join(self.describe(tensors, dim)[1], dim)
        result = tensors[0].new_empty(layout.shape)
        parts = zip(tensors, starts, strict=True)
        super().run([result.as_strided(part.shape, layout.strides, start) for part, start in parts], tensors)
        return result


class _AdamWHook(Hook):
    """Fused AdamW. The last described argument says whether the call asks for AMSGrad, or has its state."""

    @property
    def parameters(self) -> Sequence[str]:
        return (
            *("self", "grads", "exp_avgs", "exp_avg_sqs", "state_steps", "lr", "beta1", "beta2", "eps"),
            *("weight_decay", "maximize", "grad_scale", "found_inf", "amsgrad", "max_exp_avg_sqs"),
        )

    def describe(self, *args: Any, **kwargs: Any) -> Described:
        return *super().describe(*args, **kwargs), kwargs["amsgrad"] or bool(args[4])

    def our_arguments(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        return self.operator.bind(*arguments[:-2])

    def translate_described(self, *layouts: Any) -> Described:
        return *super().translate_described(*layouts), any(layouts[-2:])


class _AddNumberHook(Hook):
    """Adds a number to each member of a list, which is how PyTorch's optimisers count their steps."""

    @functools.cached_property
    def operator(self) -> Operator:
        """The list form of assign_sub, but with one `value` for all the members."""
        single = OPERATORS["assign_sub"]
        signature = single.signature.replace("Tensor|Scalar value", "Scalar value")
        return lists.list_form(dataclasses.replace(single, signature=signature))


def _join(parts: Sequence[View], dim: int) -> tuple[View, list[int]]:
    """Return the result of a cat, and the element at which each part starts in it."""
    shapes = [part.shape for part in parts]
    if not all(-len(shape) <= dim < len(shape) == len(shapes[0]) for shape in shapes):
        raise Refusal(RuntimeError, "the tensors differ in rank, or lack that dim")
    dim %= len(shapes[0])
    if len({shape[:dim] + shape[dim + 1 :] for shape in shapes}) > 1:
        raise Refusal(RuntimeError, "the tensors differ in another dim")
    *starts, length = itertools.accumulate((shape[dim] for shape in shapes), initial=0)
    joined = *shapes[0][:dim], length, *shapes[0][dim + 1 :]
    strides = contiguous_strides(joined)
    return View(joined, strides, parts[0].dtype, parts[0].width), [start * strides[dim] for start in starts]


def _may_be_channels_last(x: View) -> bool:
    """The built-in may give such a tensor a channels-last result, on which a later `view` may rely."""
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
        # fill_ refuses a value with dims, which assign would broadcast.
        lambda x, value, *_: _drops_imaginary_part(x, value) or bool(isinstance(value, View) and value.shape),
        _assignment_may_differ,
        lambda chip, x, value, *_: costs.fill_(chip, x, tensor_or_none(value)),
    )


def _masked_fill(name: str, overload: str) -> Hook:
    return Hook(
        getattr(getattr(aten, name), overload),
        name,
        lambda x, mask, value: (x, mask, value),
        lambda x, mask, value, *_: _drops_imaginary_part(x, value),
        served_without_saving=True,
        updates=name == "masked_fill_",
    )


def _subtracts_in_float64(var: View, value: View | Scalar, *_: Any) -> bool:
    """assign_sub would round `value` to float32 first."""
    return value.dtype == "float64" and (isinstance(value, View) or value.in_tensor)


def _require_small(number: Any) -> None:
    """assign_sub takes a number as a float32. The built-in refuses one that overflows a narrower dtype."""
    if abs(number) > torch.finfo(torch.float16).max:
        raise Refusal(RuntimeError, "the number may overflow")


def _multiplies_in_another_dtype(tensors: Sequence[View], factor: View | Scalar, *_: Any) -> bool:
    """We multiply in float32. So does torch_npu, but it may first round a CPU factor to a tensor's dtype."""
    if isinstance(factor, Scalar) and any(each.dtype != "float32" for each in tensors):
        return True
    return factor.dtype not in TRAINING_FLOATS


def _fused_adamw(op: Overload) -> Hook:
    def translate(*tensors: Any, lr: Any, **named: Any) -> tuple[Any, ...]:
        params, grads, exp_avgs, exp_avg_sqs, _, steps = tensors
        rest = ("beta1", "beta2", "eps", "weight_decay", "maximize", "grad_scale", "found_inf")
        return params, grads, exp_avgs, exp_avg_sqs, steps, lr, *map(named.get, rest)

    def differs(*described: Any) -> bool:
        """torch_npu's kernel ignores a GradScaler's two tensors. The CPU's also unscales the gradients."""
        *_, grad_scale, found_inf, _, amsgrad = described
        return amsgrad or grad_scale is not None or found_inf is not None

    return _AdamWHook(op, "foreach_adamw", translate, differs, keeps_bits=False, updates=True)


_ROLL = Hook(
    aten.roll.default,
    "roll",
    lambda x, shifts, dims=(): (x, shifts, dims),
    lambda x, shifts, dims, *_: bool(dims) and _may_be_channels_last(x),
    served_without_saving=True,
)
_SUB = Hook(
    aten.sub_.Tensor,  # which Python calls for a number too
    "assign_sub",
    lambda x, other, alpha=1: (x, other, alpha),
    _subtracts_in_float64,
    check_numbers=lambda var, value, alpha, *_: _require_small(alpha),
    served_without_saving=True,
    keeps_bits=False,
    updates=True,
)
_COPY = Hook(
    aten.copy_.default,
    "assign",
    lambda x, source, non_blocking=False: (x, source),
    _drops_imaginary_part,
    _assignment_may_differ,
)
_ZERO = Hook(
    aten.zero_.default,
    "assign",
    lambda x: (x, 0),
    may_differ=_assignment_may_differ,
    cost=lambda chip, x, *_: costs.zero_(chip, x),
)
_CAT = _CatHook(
    aten.cat.default,
    "foreach_assign",
    lambda slices, parts: (slices, parts),
    lambda slices, parts, *_: (
        len({part.dtype for part in parts}) > 1 or any(map(_may_be_channels_last, parts))
    ),
    cost=lambda chip, slices, parts, *rest: costs.cat(chip, parts, rest[-1]),
)
_FOREACH_MUL = Hook(
    aten._foreach_mul_.Tensor,
    "foreach_assign_mul",
    lambda tensors, factor: (tensors, factor),
    _multiplies_in_another_dtype,
    updates=True,
    bumps_versions=True,
)
_FOREACH_ADD = _AddNumberHook(
    aten._foreach_add_.Scalar,
    "foreach_assign_sub",
    lambda tensors, number: (tensors, number, -1),
    # Back ends disagree on whether the number is first rounded to a narrower dtype.
    lambda tensors, *_: any(each.dtype != "float32" for each in tensors),
    cost=lambda chip, tensors, *_: costs.foreach_add_number_(chip, tensors),
    check_numbers=lambda tensors, number, *_: _require_small(number),
    updates=True,
    bumps_versions=True,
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
        _FOREACH_ADD,
        _FOREACH_MUL,
        _fused_adamw(aten._fused_adamw_.default),
        _fused_adamw(aten._fused_adamw_.tensor_lr),
    )
}
NAMES = tuple(dict.fromkeys(hook.name for hook in HOOKS.values()))
