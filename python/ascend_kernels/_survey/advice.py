"""The savings from direct `ak.` calls on top of the drop-in, which sees one op at a time.

Each pattern watches the ops of one device. `see` yields the savings that an op settles, and `pending` those
that hold if nothing more runs.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._built_ins import costs
from ascend_kernels._calls import operands
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._compat.internals import storage_id
from ascend_kernels._refusal import Refusal
from ascend_kernels._survey import prediction, traffic
from ascend_kernels._survey.lines import Line
from ascend_kernels._survey.report import Advice
from ascend_kernels._survey.traffic import Price
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View

_LIST_FORMS = {"copy_": "foreach_assign", "sub_": "foreach_assign_sub"}
_SHORTEST_LOOP = 4


class Event(NamedTuple):
    """One op that launches something."""

    name: str
    args: Sequence[Any]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    line: Line
    price: Price = Price()  # under `enable()`

    @property
    def is_strided(self) -> bool:
        return all(map(traffic.is_strided, (*self.inputs, *self.outputs)))

    @property
    def on_one_device(self) -> bool:
        return len({tensor.device for tensor in (*self.inputs, *self.outputs)}) == 1


class Saving(NamedTuple):
    use: str
    line: Line
    launches: int
    bytes_moved: int = 0
    calls: int = 1


def _elements(tensor: Tensor, narrowed: tuple[int, int, int] | None = None) -> tuple[Any, ...]:
    """Equal for two views of the same elements. `narrowed` is a dim, and a start and a length along it."""
    shape, offset = list(tensor.shape), tensor.storage_offset()
    if narrowed:
        dim, start, shape[dim] = narrowed
        offset += start * tensor.stride(dim)
    dims = [each for each in zip(shape, tensor.stride(), strict=True) if each[0] != 1]
    return storage_id(tensor), offset, *dims


class _Temporary(NamedTuple):
    inverted: bool
    original_dtype: torch.dtype
    saving: Saving  # its `use` is empty until a reader is met

    def use_without(self, tensor: Tensor, reader: Event) -> str | None:
        """The direct call that gives `reader`'s result from the original of `tensor`."""
        is_source = reader.name in ("to", "clone") or any(each is tensor for each in reader.args[1:2])
        if not is_source or not reader.outputs:
            return None
        if self.inverted:
            return f"ak.{reader.name}(invert=True)" if reader.name.startswith("masked_fill") else None
        # Two conversions in a row may round twice, where the direct call would round once.
        converts_once = tensor.dtype in (self.original_dtype, reader.outputs[0].dtype)
        if reader.name in ("to", "clone", "copy_") and converts_once:
            return "ak.assign"
        widened = self.original_dtype in (torch.half, torch.bfloat16) and tensor.dtype == torch.float
        exact = widened or tensor.dtype == self.original_dtype
        return "ak.assign_sub" if reader.name == "sub_" and exact and converts_once else None


class _NeedlessTemporaries:
    """`x.masked_fill(~mask, 0)` or `x -= y.float()`: each reader of a temporary could take the original."""

    def __init__(self) -> None:
        self._by_storage: dict[int, _Temporary] = {}

    def see(self, event: Event) -> Iterator[Saving]:
        for tensor in event.inputs:
            temporary = self._by_storage.pop(storage_id(tensor), None)
            if temporary and (use := temporary.use_without(tensor, event)):
                saving = temporary.saving._replace(use=use)
                self._by_storage[storage_id(tensor)] = temporary._replace(saving=saving)
        for tensor in event.outputs:
            # A new storage with this number means that the temporary has been freed.
            if freed := self._by_storage.pop(storage_id(tensor), None):
                yield freed.saving
        if len(event.inputs) == len(event.outputs) == 1 and event.on_one_device and not event.line.backward:
            self._note(event, event.inputs[0], event.outputs[0])

    def _note(self, event: Event, original: Tensor, result: Tensor) -> None:
        inverts = event.name in ("bitwise_not", "logical_not") and original.dtype == torch.bool
        # assign and assign_sub are not differentiable.
        copies = event.name in ("to", "clone") and not (original.requires_grad and torch.is_grad_enabled())
        if inverts or copies:
            saving = Saving("", event.line, event.price.launches, traffic.one_pass([result], [result]))
            self._by_storage[storage_id(result)] = _Temporary(inverts, original.dtype, saving)

    def pending(self) -> Iterable[Saving]:
        return [temporary.saving for temporary in self._by_storage.values()]


class _FilledRolls:
    """`x.roll(-1, 1)[:, -1] = -100`: a fill of just what has wrapped round."""

    def __init__(self) -> None:
        self._wrapped: tuple[Any, ...] | None = None

    def see(self, event: Event) -> Iterator[Saving]:
        if not event.outputs or not event.outputs[0].dim():
            return  # The value to fill with may be made in between.
        result, wrapped, self._wrapped = event.outputs[0], self._wrapped, None
        copies_one_value = event.name == "copy_" and not any(event.inputs[-1].stride())
        if (event.name in ("fill_", "zero_") or copies_one_value) and _elements(result) == wrapped:
            yield Saving("ak.roll(fill=)", event.line, event.price.launches, event.price.bytes_moved)
        elif event.name == "roll" and len(event.args) == 3 and len(event.args[2]) == 1 and result.numel():
            _, (shift,), (dim,) = event.args
            if 0 < abs(shift) < result.shape[dim]:
                self._wrapped = _elements(result, (dim, min(shift, 0) % result.shape[dim], abs(shift)))


def _list_launches(name: str, chip: Chip, targets: tuple[View, ...], sources: tuple[View, ...]) -> int | None:
    operator = OPERATORS[name]
    numbers = [None if each is None else operands.scalar_of(each) for each in operator.bind((), ())[2:]]
    try:
        return prediction.launches_of(name, chip, (targets, sources, *numbers))
    except Refusal:
        return None


def _views(tensors: Iterable[Tensor]) -> tuple[View, ...]:
    return tuple(operands.view_of("", tensor) for tensor in tensors)


class _Loops:
    """`for a, b in pairs: a.copy_(b)`: one op from one line, on one destination after another."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._kind: tuple[str, Line, int] | None = None  # the op, its line and its launches
        self._pairs: dict[tuple[Any, ...], tuple[View, ...]] = {}  # by destination

    def see(self, event: Event) -> Iterator[Saving]:
        listable = event.name in _LIST_FORMS and len(event.inputs) == 2 and event.on_one_device
        kind = (event.name, event.line, event.price.launches) if listable else None
        if kind != self._kind or (listable and _elements(event.inputs[0]) in self._pairs):
            yield from self.pending()
            self._kind, self._pairs = kind, {}
        if listable:
            self._pairs[_elements(event.inputs[0])] = _views(event.inputs)

    def pending(self) -> Iterator[Saving]:
        count = len(self._pairs)
        if self._kind and count >= _SHORTEST_LOOP:
            name, line, launches = self._kind
            if ours := _list_launches(
                _LIST_FORMS[name], self._chip, *zip(*self._pairs.values(), strict=True)
            ):
                yield Saving(f"ak.{_LIST_FORMS[name]}", line, launches * count - ours, calls=count)


def _longer_lists(event: Event, chip: Chip) -> Iterator[Saving]:
    """`torch._foreach_copy_` and `_foreach_sub_`, whose batches are shorter than ours, and take less."""
    if event.name not in ("_foreach_copy_", "_foreach_sub_") or not event.on_one_device:
        return
    name, count = _LIST_FORMS[event.name.removeprefix("_foreach_")], len(event.args[0])
    if len(event.inputs) == 2 * count:  # and not numbers to subtract
        targets, sources = _views(event.inputs[:count]), _views(event.inputs[count:])
        theirs = getattr(costs, event.name.removeprefix("_"))(chip, targets, sources)
        if ours := _list_launches(name, chip, targets, sources):
            extra_bytes = max(theirs.bytes_moved - event.price.bytes_moved, 0)
            yield Saving(f"ak.{name}", event.line, theirs.launches - ours, extra_bytes)


class Advisor:
    def __init__(self, chip: Chip) -> None:
        self.savings: collections.Counter[Saving] = collections.Counter()
        self._chip = chip
        self._temporaries, self._rolls, self._loops = _NeedlessTemporaries(), _FilledRolls(), _Loops(chip)

    def see(self, event: Event) -> None:
        for pattern in (self._temporaries, self._rolls, self._loops):
            self.savings.update(pattern.see(event))
        self.savings.update(_longer_lists(event, self._chip))

    def advice(self) -> list[Advice]:
        pending = collections.Counter([*self._temporaries.pending(), *self._loops.pending()])
        totals: dict[tuple[str, Line], Advice] = {}
        for (use, line, launches, bytes_moved, calls), times in (self.savings + pending).items():
            if use and launches > 0:
                total = totals.get((use, line), Advice(use, *line, 0, 0, 0))
                totals[use, line] = total._replace(
                    calls=total.calls + times * calls,
                    launches_saved=total.launches_saved + times * launches,
                    bytes_saved=total.bytes_saved + times * bytes_moved,
                )
        return sorted(totals.values(), key=lambda each: (each.bytes_saved, each.launches_saved), reverse=True)
