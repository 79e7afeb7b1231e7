"""What the drop-in would do with a call on a chip, worked out without reading or writing its tensors."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._calls import cache, call, planning
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._compat import internals
from ascend_kernels._drop_in import choice
from ascend_kernels._drop_in.choice import Price
from ascend_kernels._drop_in.hooks import Described, Hook, count_views
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._tiling.chips import Chip


class Outcome(NamedTuple):
    passed: str | None
    built_in: Price  # of no launches, if the table of the built-ins cannot say
    enabled: Price
    direct: Price | None = None  # of our own op, if it is passed on only because the result could differ


@cache.bounded(call.CACHED_LIST_TENSORS, count_views)
def _outcome_of_layout(hook: Hook, chip: Chip, described: Described) -> Outcome:
    reason = choice.reason_to_pass(hook, chip, described)
    built_in = choice.built_in_price(hook, chip, described)
    if reason is None:
        return Outcome(None, built_in, choice.our_price(hook, chip, described))
    if reason == choice.COULD_DIFFER and choice.would_pay_if_named(hook, chip, described):
        return Outcome(reason, built_in, built_in, choice.our_price(hook, chip, described))
    return Outcome(reason, built_in, built_in)


def _call_if_memory_is_shared(
    hook: Hook, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any], described: Described
) -> planning.Call | None:
    """See what a layout does not show, without reading an address. Raises the refusals that follow."""
    for tensor in choice.tensors_among(args):
        if tensor.device.type == "npu" and not internals.is_fake(tensor):
            npu.require_plain_format(tensor)
    if hook.name == "cat" or not hook.operator.written:
        return None

    def made_up_address(tensor: Tensor, _written: bool) -> int:
        return (internals.storage_id(tensor) << 64) + int(tensor.storage_offset()) * tensor.itemsize

    own = described[: len(hook.operator.names)]
    by_slot = call.tensors_by_slot(hook.operator, hook.operator.bind(*hook.translate(*args, **kwargs)), own)
    clusters = call.find_clusters(hook.operator, own, by_slot, made_up_address)
    shared = hook.prepare_whole(chip, described, clusters) if clusters else None
    if shared and shared.makes_copies:
        raise Refusal(RuntimeError, "a tensor would have to be copied first")
    return shared


def predict(hook: Hook, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any]) -> Outcome:
    reason = choice.reason_from_tensors(hook, choice.tensors_among(args))
    if reason is None:
        with contextlib.suppress(Refusal):
            described = hook.describe(*args, **kwargs)
            shared = _call_if_memory_is_shared(hook, chip, args, kwargs, described)
            outcome = _outcome_of_layout(hook, chip, described)
            if shared and outcome.passed is None:  # Members that share memory take launches of their own.
                return outcome._replace(enabled=outcome.enabled._replace(launches=len(shared.launches)))
            return outcome
    return Outcome(reason or choice.UNSUPPORTED, Price(), Price())


@cache.bounded(call.CACHED_LIST_TENSORS, count_views)
def launches_of(name: str, chip: Chip, described: Described) -> int:
    return len(planning.prepare(OPERATORS[name], chip, described).launches)


def direct_launches(name: str, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    """For a call of one of our own ops."""
    operator = OPERATORS.get(name)
    if operator is None or not operator.single:
        return 1
    return launches_of(name, chip, planning.describe(operator, operator.bind(*args, **kwargs)))
