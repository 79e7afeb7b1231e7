"""What the drop-in would do with a call on a chip, worked out without reading or writing its tensors."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._calls import call, memory
from ascend_kernels._compat import internals
from ascend_kernels._drop_in import choice
from ascend_kernels._drop_in.choice import Price
from ascend_kernels._drop_in.hooks import Described, Hook
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._survey import traffic
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View


class Outcome(NamedTuple):
    passed: str | None
    built_in: Price
    enabled: Price
    direct: Price | None = None  # of our own op, if it is passed on only because the result could differ


@functools.lru_cache(4 * call.CACHED_PLANS)
def _outcome_of_layout(hook: Hook, chip: Chip, described: Described) -> Outcome:
    reason = choice.reason_to_pass(hook, chip, described)
    built_in = choice.built_in_price(hook, chip, described)
    if reason is None:
        return Outcome(None, built_in, choice.our_price(hook, chip, described))
    if reason == choice.COULD_DIFFER and choice.reason_to_pass(hook, chip, described, named=True) is None:
        ours = choice.our_price(hook, chip, described)
        return Outcome(reason, built_in, built_in, ours if ours.modelled_us < built_in.modelled_us else None)
    return Outcome(reason, built_in, built_in)


def _require_servable_memory(hook: Hook, tensors: Sequence[Tensor], described: Described) -> None:
    """Raise the refusals that a layout does not show, without reading an address."""
    for tensor in tensors:
        if tensor.device.type == "npu" and not internals.is_fake(tensor):
            npu.require_plain_format(tensor)
    if len(tensors) > 1 and hook.operator.written and isinstance(described[0], View):
        written, source = tensors[:2]
        if internals.storage_id(written) == internals.storage_id(source):
            places = [
                memory.Placed(view, int(tensor.storage_offset()) * view.width)
                for tensor, view in zip((written, source), described, strict=False)
            ]
            if memory.check_overlap(hook.operator.names, (0,), dict(enumerate(places))):
                raise Refusal(RuntimeError, "the source would have to be copied first")


def predict(hook: Hook, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any]) -> Outcome:
    tensors = choice.tensors_among(args)
    reason = choice.reason_from_tensors(hook, tensors)
    if reason is None:
        with contextlib.suppress(Refusal):
            described = hook.describe(*args, **kwargs)
            _require_servable_memory(hook, tensors, described)
            return _outcome_of_layout(hook, chip, described)
    one_pass = Price(1, sum(map(traffic.distinct_bytes, tensors)))
    return Outcome(reason or choice.UNSUPPORTED, one_pass, one_pass)
