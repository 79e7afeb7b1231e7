"""What direct `ak.` calls would save on top of the drop-in, which sees one op at a time."""

import collections
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._calls import call, operands
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._drop_in import built_ins
from ascend_kernels._drop_in.choice import Price
from ascend_kernels._drop_in.lines import Line
from ascend_kernels._drop_in.report import Advice
from ascend_kernels._drop_in.traffic import distinct_bytes
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import internals

_LIST_FORMS = {"copy_": "foreach_assign", "sub_": "foreach_assign_sub"}
_SHORTEST_LOOP = 4


class Step(NamedTuple):
    """One op that launches something."""

    name: str
    args: Sequence[Any]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    line: Line
    price: Price  # under `enable()`


class _Saving(NamedTuple):
    use: str
    line: Line
    launches: int
    bytes_moved: int = 0
    calls: int = 1


@dataclass
class _Temporary:
    """An inverted mask or a copy, which is needless if every reader could take the original."""

    inverted: bool
    original_dtype: torch.dtype
    saving: _Saving  # its `use` is empty until a reader is met


def _use_without(temporary: _Temporary, tensor: Tensor, reader: Step) -> str | None:
    """The direct call that gives `reader`'s result from the original of `tensor`."""
    is_second = len(reader.args) > 1 and reader.args[1] is tensor
    if temporary.inverted:
        return (
            f"ak.{reader.name}(invert=True)" if is_second and reader.name.startswith("masked_fill") else None
        )
    exact = temporary.original_dtype == tensor.dtype
    if reader.name in ("to", "clone") or (reader.name == "copy_" and is_second):
        return "ak.assign" if exact or reader.outputs[0].dtype == tensor.dtype else None
    widened = temporary.original_dtype in (torch.half, torch.bfloat16) and tensor.dtype == torch.float
    if (
        reader.name == "sub_"
        and is_second
        and (exact or (widened and reader.outputs[0].dtype == torch.float))
    ):
        return "ak.assign_sub"
    return None


def _elements(tensor: Tensor) -> tuple[Any, ...]:
    dims = [dim for dim in zip(tensor.shape, tensor.stride(), strict=True) if dim[0] != 1]
    return internals.storage_id(tensor), tensor.storage_offset(), *dims


def _wrapped_elements(roll: Step) -> tuple[Any, ...] | None:
    result, shifts = roll.outputs[0], roll.args[1]
    dims = roll.args[2] if len(roll.args) > 2 else []
    if len(dims) != 1 or not result.numel() or not 0 < abs(shifts[0]) < result.shape[dims[0]]:
        return None
    return _elements(result.narrow(dims[0], min(shifts[0], 0), abs(shifts[0])))


@functools.lru_cache(call.CACHED_LISTS)
def _list_launches(name: str, chip: Chip, pairs: tuple[tuple[View, View], ...]) -> int | None:
    operator = OPERATORS[name]
    defaults = operator.bind((), ())[2:]
    numbers = [None if number is None else operands.scalar_of(number) for number in defaults]
    try:
        return len(call.prepare(operator, chip, (*zip(*pairs, strict=True), *numbers)).launches)
    except Refusal:
        return None


class Advisor:
    """Watches the ops of one device, on strided tensors."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._savings: collections.Counter[_Saving] = collections.Counter()
        self._temporaries: dict[int, _Temporary] = {}  # by storage
        self._wrapped: tuple[Any, ...] | None = None  # by the last roll
        self._loop_start: tuple[str, Line, int] | None = None  # the op, its line and its launches
        self._loop: dict[tuple[Any, ...], tuple[View, View]] = {}  # by destination

    def see(self, step: Step) -> None:
        self._follow_temporaries(step)
        self._follow_roll(step)
        self._follow_loop(step)
        if step.name in ("_foreach_copy_", "_foreach_sub_") and isinstance(step.args[1], list):
            self._compare_list(step)

    def add(self, use: str, line: Line, theirs: Price, ours: Price) -> None:
        self._savings[
            _Saving(use, line, theirs.launches - ours.launches, theirs.bytes_moved - ours.bytes_moved)
        ] += 1

    def advice(self) -> list[Advice]:
        pending = [*self._loop_saving(), *(each.saving for each in self._temporaries.values())]
        totals: dict[tuple[str, Line], Advice] = {}
        for saving, times in (self._savings + collections.Counter(pending)).items():
            if saving.use and saving.launches > 0:
                sums = totals.get(saving[:2], Advice(saving.use, *saving.line, 0, 0, 0))
                totals[saving[:2]] = sums._replace(
                    calls=sums.calls + times * saving.calls,
                    launches_saved=sums.launches_saved + times * saving.launches,
                    bytes_saved=sums.bytes_saved + times * saving.bytes_moved,
                )
        return sorted(totals.values(), key=lambda each: (each.bytes_saved, each.launches_saved), reverse=True)

    def _follow_temporaries(self, step: Step) -> None:
        for tensor in step.inputs:
            if temporary := self._temporaries.get(internals.storage_id(tensor)):
                if use := _use_without(temporary, tensor, step):
                    temporary.saving = temporary.saving._replace(use=temporary.saving.use or use)
                else:
                    del self._temporaries[internals.storage_id(tensor)]
        for tensor in step.outputs:
            # The earlier owner of this storage's number has been freed.
            if freed := self._temporaries.pop(internals.storage_id(tensor), None):
                self._savings[freed.saving] += 1
        if len(step.inputs) != 1 or len(step.outputs) != 1 or step.line.backward:
            return
        original, result = step.inputs[0], step.outputs[0]
        inverts = step.name in ("bitwise_not", "logical_not") and original.dtype == torch.bool
        # assign and assign_sub are not differentiable.
        copies = step.name in ("to", "clone") and not (original.requires_grad and torch.is_grad_enabled())
        if (inverts or copies) and original.device == result.device:
            saving = _Saving("", step.line, step.price.launches, 2 * distinct_bytes(result))
            self._temporaries[internals.storage_id(result)] = _Temporary(inverts, original.dtype, saving)

    def _follow_roll(self, step: Step) -> None:
        fills = step.name in ("fill_", "zero_") or (
            step.name == "copy_" and not any(step.inputs[-1].stride())
        )
        if fills and self._wrapped == _elements(step.outputs[0]):
            self.add("ak.roll(fill=)", step.line, step.price, Price())
        if step.name == "roll":
            self._wrapped = _wrapped_elements(step)
        elif step.outputs[:1] and step.outputs[0].dim():  # The value to fill with may be made in between.
            self._wrapped = None

    def _follow_loop(self, step: Step) -> None:
        listable = step.name in _LIST_FORMS and len({each.device for each in step.inputs}) == 1 < len(
            step.inputs
        )
        start = (step.name, step.line, step.price.launches) if listable else None
        if start != self._loop_start or (start and _elements(step.inputs[0]) in self._loop):
            self._savings.update(self._loop_saving())
            self._loop_start, self._loop = start, {}
        if start:
            target, source = (operands.view_of("", tensor) for tensor in step.inputs)
            self._loop[_elements(step.inputs[0])] = target, source

    def _loop_saving(self) -> Iterator[_Saving]:
        if self._loop_start and len(self._loop) >= _SHORTEST_LOOP:
            name, line, launches = self._loop_start
            if ours := _list_launches(_LIST_FORMS[name], self._chip, tuple(self._loop.values())):
                count = len(self._loop)
                yield _Saving(f"ak.{_LIST_FORMS[name]}", line, launches * count - ours, calls=count)

    def _compare_list(self, step: Step) -> None:
        if len(step.inputs) == 2 * len(step.args[0]) and len({each.device for each in step.inputs}) == 1:
            targets, sources = ([operands.view_of("", each) for each in members] for members in step.args[:2])
            name = _LIST_FORMS[step.name.removeprefix("_foreach_")]
            theirs = getattr(built_ins, step.name[1:])(self._chip, targets, sources)
            if ours := _list_launches(name, self._chip, tuple(zip(targets, sources, strict=True))):
                extra_bytes = max(theirs.bytes_moved - step.price.bytes_moved, 0)
                self.add(f"ak.{name}", step.line, Price(theirs.launches, extra_bytes), Price(ours))
