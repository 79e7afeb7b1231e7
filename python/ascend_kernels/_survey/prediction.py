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


def _made_up_address(tensor: Tensor, _written: bool) -> int:
    """An address that keeps storages apart. Asking for the real one could make a tensor copy itself."""
    return (internals.storage_id(tensor) << 64) + int(tensor.storage_offset()) * tensor.itemsize


def predict(hook: Hook, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any]) -> Outcome:
    tensors = choice.tensors_among(args)
    reason = choice.reason_from_tensors(hook, tensors)
    if reason is None:
        with contextlib.suppress(Refusal):
            for tensor in tensors:
                if tensor.device.type == "npu" and not internals.is_fake(tensor):
                    npu.require_plain_format(tensor)
            described = hook.describe(*args, **kwargs)
            outcome = _outcome_of_layout(hook, chip, described)
            if outcome.passed or hook.name == "cat":
                return outcome
            # Members that share memory take launches of their own.
            placed = hook.prepare_for_tensors(chip, described, args, kwargs, _made_up_address)
            extra = len(placed.launches) - len(hook.prepare(chip, described).launches)
            return outcome._replace(
                enabled=outcome.enabled._replace(launches=outcome.enabled.launches + extra)
            )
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
