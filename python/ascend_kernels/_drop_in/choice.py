"""The choice between serving a call and passing it on to the built-in, made once for each layout.

On a chip, a call is served if the built-in takes several launches and we take no more, since ours make a
single pass. A destination that gaps cut into many short runs is passed on. A CPU's built-ins already make
one pass, so only the hooks that are `served_without_saving` serve there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._built_ins import aclnn
from ascend_kernels._calls import cache, memory
from ascend_kernels._compat import internals
from ascend_kernels._drop_in.hooks import Described, Hook, count_views, views_among
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View

# Why a call is passed on, as `stats` and `survey` say it.
NO_GAIN = "saves no launch or pass"
GAPS = "gaps in the destination"
COULD_DIFFER = "the result could differ"
UNSUPPORTED = "unsupported"
TOO_RARE = "too rare to repay a plan"  # csrc/native/allowance.h decides this one.
OTHER_DEVICE = "on another device"

# Each run of a destination costs us a transfer. Below this length, that is modelled as slower than the
# built-in's extra pass, unless the runs are so few that the launch hides them.
_SHORTEST_RUN_BYTES = 32
_FEW_RUNS = 4096
# torch_npu joins up to this many contiguous tensors in one launch.
_MOST_CONTIGUOUS_PARTS = 32


class Shortcuts(NamedTuple):
    """The reasons for passing a call on that hold at any size, so that a new shape costs the host no plan."""

    every_call: str | None = None
    contiguous: str | None = None  # for a call whose tensors are all contiguous, with none broadcast
    most_contiguous_parts: int = 0
    rare: str | None = None  # for a new layout. Only the native module counts a layout's calls.


def shortcuts(hook: Hook, on_cpu: bool, named: bool) -> Shortcuts:
    if named:
        return Shortcuts()
    if on_cpu:
        return Shortcuts(None if hook.served_without_saving else NO_GAIN)
    if hook.updates_lists:
        return Shortcuts()  # An optimiser's lists come back at every step.
    # A result must not depend on how often its layout has been seen.
    rare = TOO_RARE if hook.keeps_bits else None
    if hook.served_without_saving:
        return Shortcuts(rare=rare)
    return Shortcuts(None, NO_GAIN, _MOST_CONTIGUOUS_PARTS, rare)


def tensors_among(args: Sequence[Any]) -> list[Tensor]:
    return [
        each for arg in args for each in (arg if type(arg) is list else [arg]) if isinstance(each, Tensor)
    ]


def reason_from_tensors(hook: Hook, tensors: Sequence[Tensor]) -> str | None:
    """Return a reason that no layout shows. A 0-d CPU tensor may stand for a number, but not in a copy."""
    if not tensors or not all(map(internals.holds_plain_data, tensors)):
        return UNSUPPORTED
    device, takes_number = tensors[0].device, hook.name != "copy_"
    if any(
        each.device != device and not (takes_number and each.is_cpu and not each.dim()) for each in tensors
    ):
        return OTHER_DEVICE
    return None


@cache.bounded(1 << 15, count_views)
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
        return None if named or chip.name == "cpu" else _reason_on_chip(hook, chip, described)
    except Refusal:
        return UNSUPPORTED


def would_pay_if_named(hook: Hook, chip: Chip, described: Described) -> bool:
    """Tell whether a call is passed on only because its result could differ."""
    return not (reason_to_pass(hook, chip, described, True) or _reason_on_chip(hook, chip, described))


def our_launches(hook: Hook, chip: Chip, described: Described) -> int:
    prepared = hook.prepare(chip, described)
    casts = hook.updates_lists and prepared.needs_inspection  # of a factor that the kernel cannot read
    return len(prepared.launches) + casts


def _reason_on_chip(hook: Hook, chip: Chip, described: Described) -> str | None:
    most_short_runs = _FEW_RUNS
    if not hook.served_without_saving:
        built_in = hook.built_in(chip, described)
        if not built_in.supported:
            return UNSUPPORTED
        if built_in.launches <= 1 or (saved := built_in.launches - our_launches(hook, chip, described)) < 0:
            return NO_GAIN
        if not saved:
            most_short_runs = 0  # Only a pass is saved, which a few short runs can outweigh.
    destinations = views_among(tuple(described[each] for each in hook.operator.written))
    return GAPS if max(map(_short_runs, destinations), default=0) > most_short_runs else None


def _short_runs(view: View) -> int:
    """Count the runs into which gaps cut a view, if they are short."""
    run, dims = 1, memory.moving_dims(view)
    for size, stride in sorted(dims, key=lambda dim: dim[1]):
        if stride == run:
            run *= size
    runs = math.prod(size for size, _ in dims) // run
    return runs if runs > 1 and run * view.width < _SHORTEST_RUN_BYTES else 0


def _are_contiguous(hook: Hook, described: Described, most_parts: int) -> bool:
    """The same test as Arguments::AreContiguous in the native module."""
    if hook.name == "cat":
        return len(described[1]) <= most_parts and all(map(aclnn.is_contiguous, described[1]))
    views = views_among(described)
    sizes = {math.prod(view.shape) for view in views if view.shape or view is views[0]}
    return len(sizes) == 1 and all(map(aclnn.is_contiguous, views))
