"""The drop-in's choice and saving for a call on a chip, worked out from layouts alone."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._built_ins import aclnn
from ascend_kernels._calls import cache, call, planning
from ascend_kernels._calls.record import OPERATORS, listed
from ascend_kernels._compat import internals
from ascend_kernels._drop_in import choice
from ascend_kernels._drop_in.hooks import Described, Hook, count_views, views_among
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._runtime.estimate import estimate
from ascend_kernels._survey.traffic import Price
from ascend_kernels._tiling.chips import Chip


class Outcome(NamedTuple):
    passed: str | None
    built_in: Price  # of no launches, if the table of the built-ins cannot say
    enabled: Price
    direct: Price | None = None  # of our own op, if it is passed on only because the result could differ


def _our_price(hook: Hook, chip: Chip, described: Described) -> Price:
    """Bytes are counted as the built-in's are: each distinct one that is read, and each that is written."""
    prepared, parameters = hook.prepare(chip, described), hook.operator.written
    written = listed(prepared.result) or views_among(tuple(described[i] for i in parameters))
    read = views_among(tuple(each for i, each in enumerate(described) if hook.updates or i not in parameters))
    modelled_us = sum(estimate(launch.prepared.plan, chip).sustained_us for launch in prepared.launches)
    return Price(
        choice.our_launches(hook, chip, described), aclnn.minimum_traffic(read, written), modelled_us
    )


@cache.bounded(call.CACHED_LIST_TENSORS, count_views)
def _outcome_of_layout(hook: Hook, chip: Chip, described: Described) -> Outcome:
    reason, cost = choice.reason_to_pass(hook, chip, described), hook.built_in(chip, described)
    built_in = Price(cost.launches, cost.bytes_moved, cost.modelled_us(chip))
    if reason is None:
        return Outcome(None, built_in, _our_price(hook, chip, described))
    if reason == choice.COULD_DIFFER and choice.would_pay_if_named(hook, chip, described):
        return Outcome(reason, built_in, built_in, _our_price(hook, chip, described))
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
    """Count the launches of a call to one of our own ops."""
    operator = OPERATORS.get(name)
    if operator is None or not operator.single:
        return 1
    return launches_of(name, chip, planning.describe(operator, operator.bind(*args, **kwargs)))
