"""From the ops that run to a survey's findings. A failure here costs one op's figures, and nothing else."""

import collections
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._drop_in.choice import tensors_among
from ascend_kernels._drop_in.hooks import HOOKS
from ascend_kernels._survey import prediction, traffic
from ascend_kernels._survey.advice import Event
from ascend_kernels._survey.inner_calls import inner_calls
from ascend_kernels._survey.lines import Line, LineFinder
from ascend_kernels._survey.prediction import Outcome
from ascend_kernels._survey.report import Findings
from ascend_kernels._survey.tally import HookedCall, Tally
from ascend_kernels._survey.traffic import Price
from ascend_kernels._tiling.chips import Chip

aten = torch.ops.aten

_COPIES = (aten.copy_.default, aten._to_copy.default, aten._to_cpu.default)


@dataclass
class _Running:
    """An op whose kernel has yet to return, and what the calls inside it have come to."""

    op: Overload
    args: Sequence[Any]
    inputs: list[Tensor]
    outermost: str  # the name of the op that the user's code called
    line: Line
    outcome: Outcome | None = None  # if the drop-in has a hook for it
    built_in: Price = field(default_factory=Price)
    enabled: Price = field(default_factory=Price)
    hooked: list[HookedCall] = field(default_factory=list)
    touched: set[int] = field(default_factory=set)  # storages
    is_all_inner_calls: bool = False


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.running: list[_Running] = []


def _layout(tensors: Sequence[Tensor]) -> str:
    return ", ".join(
        f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
        + ("" if tensor.is_contiguous() else f" strides {list(tensor.stride())}")
        for tensor in tensors
    )


def _storages(tensors: Iterable[Tensor]) -> set[int]:
    return {internals.storage_id(each) for each in tensors if traffic.is_strided(each) and not each.is_cpu}


def _is_its_input(result: Tensor, inputs: Sequence[Tensor]) -> bool:
    return bool(_storages([result]) & _storages(inputs))


def _less(whole: Price, part: Price) -> Price:
    if whole.launches <= part.launches:
        return Price()
    return Price(*(max(a - b, 0) for a, b in zip(whole, part, strict=True)))  # type: ignore[arg-type]


def _kind_of_device(tensors: Sequence[Tensor]) -> str:
    tensor = next((each for each in tensors if not each.is_cpu), tensors[0])
    return "fake" if internals.is_fake(tensor) else tensor.device.type


class Ledger:
    def __init__(self, chip: Chip) -> None:
        self.is_open = True
        self.chip, self._process = chip, os.getpid()
        self._thread, self._lock = _ThreadState(), threading.RLock()  # Each device has a thread for backward.
        self._lines = LineFinder()
        self._tallies: dict[str, Tally] = collections.defaultdict(lambda: Tally(chip))
        self._failures: collections.Counter[str] = collections.Counter()

    @property
    def watching(self) -> bool:
        """A DataLoader's forked worker inherits the survey, but has no report."""
        return self.is_open and os.getpid() == self._process

    def attempt(self, what: object, work: Callable[..., Any], *args: Any) -> Any:
        """Return `work(*args)`, or note in the report that it failed."""
        with self._lock:
            try:
                return work(*args)
            except Exception as error:
                self._failures[f"{what} ({type(error).__name__})"] += 1
                return None

    def see(
        self, op: Overload, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[bool], Any]
    ) -> Any:
        call = self.attempt(op, self._begin, op, args, kwargs)
        if call is None:
            return run(op is aten.contiguous.default)  # That op is declared as a view, but may copy.
        served = call.outcome is not None and call.outcome.passed is None
        self._thread.running.append(call)
        try:
            result = run(not served)
        finally:
            self._thread.running.pop()
        self.attempt(op, self._end, call, kwargs, result)
        return result

    def _begin(self, op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> _Running | None:
        inputs, running = tensors_among([*args, *kwargs.values()]), self._thread.running
        if running:
            outermost, line = running[0].outermost, running[0].line
        else:
            outermost = "to" if op is aten._to_copy.default else op.overloadpacket.__name__
            found = self._lines.find(torch.is_grad_enabled() and any(each.requires_grad for each in inputs))
            if found is None:
                return None
            line = found
        if traffic.only_keeps_books(op) or traffic.is_view(op):
            return None
        call = _Running(op, args, inputs, outermost, line)
        if op in HOOKS and all(map(traffic.is_strided, inputs)) and not traffic.depends_on_data(inputs, args):
            call.outcome = prediction.predict(HOOKS[op], self.chip, args, kwargs)
        return call

    def _end(self, call: _Running, kwargs: dict[str, Any], result: Any) -> None:
        outputs = tensors_among(result if isinstance(result, tuple) else [result])
        tensors = [*outputs, *call.inputs]
        if not tensors:
            return
        device = _kind_of_device(tensors)
        if traffic.depends_on_data(tensors, call.args):
            self._tallies[device].launches += 1
            self._tallies[device].unsized_calls += 1
            return
        self._tallies[device].bitsandbytes_calls += call.op.namespace == "bitsandbytes"
        is_served = call.outcome is not None and call.outcome.passed is None
        if device != "npu" and not is_served and all(map(traffic.is_strided, tensors)):
            self._see_inner_calls(call, result)
        self._add_own_work(call, kwargs, outputs)
        if not self._thread.running:
            event = Event(call.outermost, call.args, call.inputs, outputs, call.line, call.enabled)
            self._tallies[device].add(event, call.built_in, call.hooked)
            return
        outer = self._thread.running[-1]
        outer.hooked += call.hooked
        outer.touched |= _storages(tensors)
        if device == _kind_of_device([*outer.inputs, *tensors]):  # and not the host's share of a fallback
            outer.built_in = traffic.total([outer.built_in, call.built_in])
            outer.enabled = traffic.total([outer.enabled, call.enabled])

    def _see_inner_calls(self, call: _Running, result: Any) -> None:
        self._thread.running.append(call)
        try:
            for op, args in inner_calls(call.op, result, call.args):
                call.is_all_inner_calls = True
                self.see(op, args, {}, lambda _, written=args[0]: written)  # type: ignore[misc]
        finally:
            self._thread.running.pop()

    def _add_own_work(self, call: _Running, kwargs: dict[str, Any], outputs: Sequence[Tensor]) -> None:
        """Add what the op launches itself to what the calls inside it did."""
        outcome = call.outcome
        if outcome and outcome.passed is None:
            built_in, enabled = outcome.built_in, outcome.enabled
        elif outcome and outcome.built_in.launches:
            built_in = enabled = _less(outcome.built_in, call.built_in)
        else:
            built_in = enabled = self._rough_price(call, kwargs, outputs)
        if outcome:
            outcome = outcome._replace(built_in=built_in, enabled=enabled)
            name, layout = HOOKS[call.op].name, _layout(tensors_among(call.args))
            call.hooked.append(HookedCall(name, call.outermost, layout, call.line, outcome))
        call.built_in = traffic.total([call.built_in, built_in])
        call.enabled = traffic.total([call.enabled, enabled])

    def _rough_price(self, call: _Running, kwargs: dict[str, Any], outputs: Sequence[Tensor]) -> Price:
        op, args = call.op, call.args
        read, written = traffic.read_by(op, call.inputs, outputs), traffic.written_by(op, args, outputs)
        is_transfer = op in _COPIES and len({each.device for each in (*read, *written)}) > 1
        if (
            is_transfer
            or call.is_all_inner_calls
            or (call.touched and _storages([*read, *written]) <= call.touched)
        ):
            return Price()  # No kernel runs, or the calls inside it did all the reading and writing.
        if outputs and not internals.schema(op).is_mutable and _is_its_input(outputs[0], call.inputs):
            return Price()  # such as npu_format_cast, to the format that a tensor has
        if op.namespace == "ascend_kernels":
            launches = prediction.direct_launches(op.overloadpacket.__name__, self.chip, args, kwargs)
            return Price(launches, traffic.one_pass(read, written))
        whole = Price(traffic.launches(op, args, outputs), traffic.one_pass(read, written))
        return _less(whole, call.built_in) if traffic.takes_lists(op) else whole

    @internals.hide_from_dynamo
    def end_optimiser_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not torch.compiler.is_compiling():
            for tally in list(self._tallies.values()):
                self.attempt("the optimiser", tally.optimiser.end_step, optimizer)

    def findings(self) -> Findings:
        """An NPU stands for the chip, or else the device that moves most bytes. Any other is the host."""
        with self._lock:
            moved = {device: tally.bytes_moved for device, tally in self._tallies.items()}
            device = "npu" if "npu" in moved else max(moved, key=moved.__getitem__, default="cpu")
            tally = self._tallies.get(device) or Tally(self.chip)
            return Findings(
                device,
                tally.rows(),
                self.attempt("the advice", tally.advice) or [],
                tally.optimiser.advice(),
                tally.launches,
                tally.bytes_moved,
                tally.unsized_calls,
                tally.bitsandbytes_calls,
                dict(self._failures),
            )
