"""Running a call on real tensors, in Python. The native module does the same in C++."""

import functools
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._calls import cache, encoding, memory, operands
from ascend_kernels._calls.planning import (
    NO_SLOT,
    RESULT_SLOT,
    Call,
    describe,
    prepare,
    spread,
    written_slots,
)
from ascend_kernels._calls.record import OPERATORS, Operator, listed
from ascend_kernels._compat import internals
from ascend_kernels._runtime import backend, devices
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View

# A plan takes about 6 KB. A list takes about 300 bytes for each of its tensors.
CACHED_PLANS = 4096
CACHED_LIST_TENSORS = 1 << 18


def _count_slots(operator: Operator, chip: Chip, described: tuple[Any, ...], *_: Any) -> int:
    return len(spread(operator, described))


_prepare_single_once = functools.lru_cache(CACHED_PLANS)(prepare)
_prepare_list_once = cache.bounded(CACHED_LIST_TENSORS, _count_slots)(prepare)


def _slot_names(operator: Operator, arguments: Sequence[Any]) -> Iterator[str]:
    for parameter, argument in zip(operator.parameters, arguments, strict=True):
        if parameter.is_list:
            yield from (f"{parameter.name}[{index}]" for index in range(len(argument)))
        else:
            yield parameter.name


def read_number(name: str, tensor: Tensor) -> operands.Number:
    """Return what a 0-d CPU tensor holds."""
    memory.require_in_storage(name, operands.view_of(name, tensor), tensor)
    return tensor.tolist()  # type: ignore[return-value]


def tensors_by_slot(
    operator: Operator, arguments: Sequence[Any], described: Sequence[Any]
) -> list[Tensor | None]:
    """None stands for any argument that a kernel does not read from memory."""
    return [
        argument if isinstance(layout, View) else None
        for argument, layout in zip(spread(operator, arguments), spread(operator, described), strict=True)
    ]


def find_clusters(
    operator: Operator,
    described: tuple[Any, ...],
    tensors: Sequence[Tensor | None],
    address: Callable[[Tensor, bool], int] = backend.address,
) -> tuple[memory.Cluster, ...]:
    """Check that each tensor's storage holds it, and see which lie among one another."""
    located, written = [], written_slots(operator, described)
    slots = zip(_slot_names(operator, described), spread(operator, described), tensors, strict=True)
    for slot, (name, view, tensor) in enumerate(slots):
        if tensor is not None and 0 not in view.shape:
            memory.require_in_storage(name, view, tensor)
            located.append((slot not in written, slot, tensor, memory.span(view)))
    # The written ones first: a copy-on-write tensor then gets memory of its own, which moves its views too.
    extents = [(address(tensor, not read), slot, span) for read, slot, tensor, span in sorted(located)]
    return memory.clusters(extents, written)


class Checked(NamedTuple):
    """A call on real tensors that nothing can refuse any more."""

    name: str
    call: Call
    where: backend.Backend
    tensors: list[Tensor | None]  # by slot
    written: Container[int]
    scalars: dict[encoding.Encoder, bytes]

    def launch(self) -> Any:
        call = self.call
        if call.warning:
            warnings.warn(f"{self.name}: {call.warning}", stacklevel=3)
        results = tuple([_empty(layout, beside=self.tensors[0]) for layout in listed(call.result)])
        by_slot = {**dict(enumerate(self.tensors)), NO_SLOT: None}
        by_slot |= {RESULT_SLOT - index: result for index, result in enumerate(results)}
        by_slot |= {slot: _copy(by_slot[slot], layout) for slot, layout in call.copies}
        for prepared, slots, encode, _, layouts in call.launches:
            copies = {slot: _copy(by_slot[slot], layout) for slot, layout in layouts}
            tensors = [copies[slot] if slot in copies else by_slot[slot] for slot in slots]
            self.where.launch(prepared, tensors, self.scalars[encode])
            for slot in copies:
                if slot in self.written:
                    run(OPERATORS["assign"], by_slot[slot], copies[slot])
        return results[0] if len(results) == 1 else results or None


def _empty(layout: View, beside: Any) -> Tensor:
    # torch_npu honours strides, but no memory_format.
    dtype = getattr(torch, layout.dtype)
    return torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device=beside.device)


def _copy(tensor: Any, layout: View) -> Tensor:
    copy = _empty(layout, beside=tensor)
    copy = copy.conj() if layout.conjugate else copy
    copy = internals.neg_view(copy) if layout.negate else copy
    run(OPERATORS["assign"], copy, tensor)
    return copy


def check(operator: Operator, *args: Any, **kwargs: Any) -> Checked:
    """Do all that `run` does before its first write."""
    arguments = operator.bind(*args, **kwargs)
    described = describe(operator, arguments)
    if operator.inspect:
        operator.check(*described)
        given, arguments = arguments, operator.inspect(*arguments)
        if any(before is not after for before, after in zip(given, arguments, strict=True)):
            described = describe(operator, arguments)
    tensors = tensors_by_slot(operator, arguments, described)
    present = [tensor for tensor in tensors if tensor is not None]
    if not present:
        operator.check(*described)  # refuses the empty lists
    where = devices.select(operator.name, present)
    prepare_once = _prepare_list_once if operator.single else _prepare_single_once
    call = prepare_once(operator, where.chip, described, find_clusters(operator, described, tensors))

    by_value = {
        name: read_number(name, argument) if layout.in_tensor else argument
        for name, argument, layout in zip(operator.names, arguments, described, strict=True)
        if isinstance(layout, operands.Scalar)
    }
    scalars = {encode: encode(**by_value) for encode in call.encoders}
    return Checked(operator.name, call, where, tensors, written_slots(operator, described), scalars)


def run(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    """Run a call on real tensors, below the dispatcher. Raises a Refusal before anything is written."""
    return check(operator, *args, **kwargs).launch()


def fake(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    """Check a call on tensors without data, and return a result of the right layout."""
    arguments = operator.bind(*args, **kwargs)
    operator.check(*describe(operator, arguments))
    return operator.fake_result(*arguments) if operator.fake_result else None
