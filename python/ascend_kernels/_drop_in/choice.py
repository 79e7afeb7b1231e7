"""Whether to serve a call or pass it on to the built-in. The choice is made once for each layout."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._built_ins import aclnn
from ascend_kernels._calls import call
from ascend_kernels._compat import internals
from ascend_kernels._drop_in import measured
from ascend_kernels._drop_in.hooks import Described, Hook, views_among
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
OTHER_DEVICE = "on another device"

# An op that is served on a draw is passed on only when we would take this many times the built-in's time.
CLIFF = 2
# Nor is a call this short a cliff. It is all launch, and Huawei has timed no built-in that small.
_LEAST_CLIFF_US = 8


class Price(NamedTuple):
    """What a call costs on a chip, with either side's kernels."""

    launches: int = 0
    bytes_moved: int = 0
    modelled_us: float = 0.0


@functools.lru_cache(call.CACHED_PLANS)
def our_price(hook: Hook, chip: Chip, described: Described) -> Price:
    """Bytes are counted as the built-in's are: each distinct one that is read, and each that is written."""
    prepared, views = hook.prepare(chip, described), views_among(described)
    if prepared.result:
        views.append(prepared.result)
    elif hook.reads_destination:
        views.append(views[0])
    modelled_us = sum(estimate(launch.prepared.plan, chip).sustained_us for launch in prepared.launches)
    return Price(len(prepared.launches), sum(map(aclnn.distinct_bytes, views)), modelled_us)


def built_in_price(hook: Hook, chip: Chip, described: Described) -> Price:
    cost = hook.built_in(chip, *described)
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


@functools.lru_cache(4 * call.CACHED_PLANS)
def reason_to_pass(hook: Hook, chip: Chip, described: Described, named: bool = False) -> str | None:
    """Return None to serve the call. An op that the user `named` is served wherever it can be."""
    try:
        hook.check(described)
        views = views_among(described)
        if any(0 in view.shape for view in views):
            return NO_GAIN  # and the built-in has its own rules for an empty result's strides
        if hook.name == "copy_" and len(views) == 1:
            return NO_GAIN  # A CPU kernel is converting the number in, say, `x * 2`.
        if hook.differs(*described) or (hook.may_differ(*described) and not named):
            return COULD_DIFFER
        if named:
            return None
        if chip.name == "cpu":
            return _reason_on_cpu(hook, views)
        if hook.name not in ("roll", "cat") and _are_dense_floats(views):
            return NO_GAIN if not hook.served_on_a_draw and aclnn.is_contiguous(views[0]) else None
        return _reason_on_chip(hook, chip, described)
    except Refusal:
        return UNSUPPORTED


def is_served_at_any_size(hook: Hook, chip: Chip, described: Described, named: bool) -> bool:
    """For a call that is served: whether it also is on dense tensors of any other shape."""
    return named or (
        hook.served_on_a_draw and chip.name != "cpu" and _are_dense_floats(views_among(described))
    )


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
    cost = hook.built_in(chip, *described)
    if not cost.supported:
        return None if hook.served_on_a_draw else UNSUPPORTED
    if cost.launches <= 1 and not hook.served_on_a_draw:
        return NO_GAIN  # without making a plan
    ours, their_us = our_price(hook, chip, described), cost.modelled_us(chip)
    if hook.served_on_a_draw:
        return MODELLED_SLOWER if ours.modelled_us > max(CLIFF * their_us, _LEAST_CLIFF_US) else None
    if ours.launches >= cost.launches and ours.bytes_moved >= cost.bytes_moved:
        return NO_GAIN
    return MODELLED_SLOWER if ours.modelled_us > their_us else None
