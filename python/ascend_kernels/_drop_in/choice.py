"""Whether to serve a call or pass it on to the built-in. The choice is made once for each layout."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._built_ins import aclnn
from ascend_kernels._calls import cache
from ascend_kernels._compat import internals
from ascend_kernels._drop_in import measured
from ascend_kernels._drop_in.hooks import Described, Hook, count_views, views_among
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime.estimate import estimate
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import View

# Why a call is passed on, as `stats` and `survey` say it.
NO_GAIN = "saves no launch or pass"
MODELLED_SLOWER = "modelled as slower"
NOT_MEASURED_FASTER = "not measured as faster"
MEASURED_SLOWER = "measured as slower"
COULD_DIFFER = "the result could differ"
UNSUPPORTED = "unsupported"
TOO_RARE = "too rare to repay a plan"  # csrc/native/allowance.h decides this one.
OTHER_DEVICE = "on another device"

# An op that is served on a draw is passed on only when we would take this many times the built-in's time.
CLIFF = 2
# Nor is a call this short a cliff. It is all launch, and Huawei has timed no built-in that small.
_LEAST_CLIFF_US = 8
# Assumed: what CANN takes on the host to tile and issue each further kernel of a built-in.
_HOST_US_FOR_A_LAUNCH = 2
# torch_npu joins up to this many contiguous tensors in one launch.
_MOST_CONTIGUOUS_PARTS = 32

_remembered = cache.bounded(1 << 15, count_views)


class Shortcuts(NamedTuple):
    """The reasons for passing a call on that hold at any size, so that a new shape costs the host no plan."""

    every_call: str | None = None
    contiguous: str | None = None  # All its tensors are, and none is broadcast.
    most_contiguous_parts: int = 0
    rare: str | None = None  # Its layout is new. Only the native module counts a layout's calls.


def shortcuts(hook: Hook, on_cpu: bool, named: bool) -> Shortcuts:
    if named or (on_cpu and hook.served_on_a_draw):
        return Shortcuts()
    if on_cpu:
        return (
            Shortcuts(None, NOT_MEASURED_FASTER, 1)
            if hook.name == "copy_"
            else Shortcuts(NOT_MEASURED_FASTER)
        )
    if hook.updates_lists:
        return Shortcuts()  # An optimiser's lists come back at every step.
    # A result must not depend on how often its layout has been seen.
    rare = TOO_RARE if hook.keeps_bits else None
    if hook.served_on_a_draw:
        return Shortcuts(rare=rare)
    return Shortcuts(None, NO_GAIN, _MOST_CONTIGUOUS_PARTS, rare)


class Price(NamedTuple):
    """What a call costs on a chip, with either side's kernels."""

    launches: int = 0
    bytes_moved: int = 0
    modelled_us: float = 0.0


@_remembered
def our_price(hook: Hook, chip: Chip, described: Described) -> Price:
    """Bytes are counted as the built-in's are: each distinct one that is read, and each that is written."""
    prepared, parameters = hook.prepare(chip, described), hook.operator.written
    written = [prepared.result] if prepared.result else views_among(tuple(described[i] for i in parameters))
    read = views_among(tuple(each for i, each in enumerate(described) if hook.updates or i not in parameters))
    modelled_us = sum(estimate(launch.prepared.plan, chip).sustained_us for launch in prepared.launches)
    casts = hook.updates_lists and prepared.needs_inspection  # of a factor that the kernel cannot read
    return Price(len(prepared.launches) + casts, aclnn.minimum_traffic(read, written), modelled_us)


def built_in_price(hook: Hook, chip: Chip, described: Described) -> Price:
    cost = hook.built_in(chip, described)
    return Price(cost.launches, cost.bytes_moved, cost.modelled_us(chip))


def tensors_among(args: Sequence[Any]) -> list[Tensor]:
    return [
        each for arg in args for each in (arg if type(arg) is list else [arg]) if isinstance(each, Tensor)
    ]


def reason_from_tensors(hook: Hook, tensors: Sequence[Tensor]) -> str | None:
    """What a layout does not show. A 0-d CPU tensor may stand for a number, but not in a copy."""
    if not tensors or not all(map(internals.holds_plain_data, tensors)):
        return UNSUPPORTED
    device, takes_number = tensors[0].device, hook.name != "copy_"
    if any(
        each.device != device and not (takes_number and each.is_cpu and not each.dim()) for each in tensors
    ):
        return OTHER_DEVICE
    return None


@_remembered
def reason_to_pass(hook: Hook, chip: Chip, described: Described, named: bool = False) -> str | None:
    """Return None to serve the call. An op that the user `named` is served wherever it can be."""
    quick, views = shortcuts(hook, chip.name == "cpu", named), views_among(described)
    if quick.every_call:
        return quick.every_call
    if hook.name == "copy_" and len(views) == 1:
        return NO_GAIN  # A CPU kernel is converting the number in, say, `x * 2`.
    if quick.contiguous and _are_contiguous(hook, described, quick.most_contiguous_parts):
        return quick.contiguous
    try:
        hook.check(described)
        if not hook.updates_lists and any(0 in view.shape for view in views):
            return NO_GAIN  # and the built-in has its own rules for an empty result's strides
        if hook.differs(*described) or (hook.may_differ(*described) and not named):
            return COULD_DIFFER
        if hook.updates_lists and hook.prepare(chip, described).makes_copies:
            return UNSUPPORTED
        if named:
            return None
        if chip.name == "cpu":
            return _reason_on_cpu(hook, views)
        if hook.name != "roll" and not hook.operator.single and _are_dense_floats(views):
            return None
        return _reason_on_chip(hook, chip, described)
    except Refusal:
        return UNSUPPORTED


def is_served_at_any_size(hook: Hook, chip: Chip, described: Described, named: bool) -> bool:
    """For a call that is served: whether it also is on dense tensors of any other shape."""
    return named or (
        hook.served_on_a_draw and chip.name != "cpu" and _are_dense_floats(views_among(described))
    )


def would_pay_if_named(hook: Hook, chip: Chip, described: Described) -> bool:
    """For a call that is passed on only because its result could differ."""
    return not (reason_to_pass(hook, chip, described, True) or _reason_on_chip(hook, chip, described))


def _are_contiguous(hook: Hook, described: Described, most_parts: int) -> bool:
    """As Arguments::AreContiguous in the native module."""
    if hook.name == "cat":
        return len(described[1]) <= most_parts and all(map(aclnn.is_contiguous, described[1]))
    views = views_among(described)
    sizes = {math.prod(view.shape) for view in views if view.shape or view is views[0]}
    return len(sizes) == 1 and all(map(aclnn.is_contiguous, views))


def _are_dense_floats(views: Sequence[View]) -> bool:
    """Most calls are like this, in ever new sizes, and the model's answer is the same at any size."""
    first = views[0]
    return (
        first.dtype in TRAINING_FLOATS
        and len(first.shape) <= aclnn.MAX_RANK
        and all(view[:2] == first[:2] and view.dtype in (*TRAINING_FLOATS, "bool") for view in views[1:])
        and aclnn.is_dense(first)
    )


def _reason_on_cpu(hook: Hook, views: Sequence[View]) -> str | None:
    if hook.served_on_a_draw:
        return MEASURED_SLOWER if measured.is_cliff(hook.name, views) else None
    return None if measured.is_faster(hook.name, views) else NOT_MEASURED_FASTER


def _reason_on_chip(hook: Hook, chip: Chip, described: Described) -> str | None:
    cost = hook.built_in(chip, described)
    if not cost.supported:
        return None if hook.served_on_a_draw else UNSUPPORTED
    if cost.launches <= 1 and not hook.served_on_a_draw:
        return NO_GAIN  # without making a plan
    ours, their_us = our_price(hook, chip, described), cost.modelled_us(chip)
    if hook.served_on_a_draw:
        return MODELLED_SLOWER if ours.modelled_us > max(CLIFF * their_us, _LEAST_CLIFF_US) else None
    if ours.launches >= cost.launches and ours.bytes_moved >= cost.bytes_moved:
        return NO_GAIN
    host_us_saved = (cost.launches - ours.launches) * _HOST_US_FOR_A_LAUNCH
    return MODELLED_SLOWER if ours.modelled_us > their_us + host_us_saved else None
