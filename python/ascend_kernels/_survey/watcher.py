"""`ak.survey`: watch unmodified code, and work out what the drop-in would do with each call on a chip."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._drop_in import choice, switch
from ascend_kernels._drop_in.choice import Price
from ascend_kernels._drop_in.hooks import HOOKS, Hook
from ascend_kernels._refusal import Refusal
from ascend_kernels._survey import nested, traffic
from ascend_kernels._survey.advice import Advisor, Event, Saving
from ascend_kernels._survey.lines import Line, LineFinder
from ascend_kernels._survey.prediction import Outcome, predict
from ascend_kernels._survey.report import Findings, Report, Row
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.chips import Chip


class _Call(NamedTuple):
    op: str
    inside: str
    layout: str
    line: Line
    outcome: Outcome


def _layout(args: Sequence[Any]) -> str:
    return ", ".join(
        f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
        + ("" if tensor.is_contiguous() else f" strides {list(tensor.stride())}")
        for tensor in choice.tensors_among(args)
    )


def _total(prices: Sequence[Price]) -> Price:
    return Price(*map(sum, zip(*prices, strict=True)))


class _Tally:
    """The ops of one kind of device."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._calls: collections.Counter[_Call] = collections.Counter()
        self._advisor = Advisor(chip)
        self._unsized_calls = 0
        self.built_in = Price()

    def add(self, op: Overload, kwargs: dict[str, Any], event: Event) -> None:
        tensors = (*event.inputs, *event.outputs)
        if traffic.depends_on_data(tensors, event.args):
            self._unsized_calls += 1
            self.built_in = _total([self.built_in, Price(1)])
            return
        strided = all(each.layout == torch.strided and not each.is_nested for each in tensors)
        calls = self._hooked_calls(op, kwargs, event) if strided else []
        self._calls.update(calls)
        outcomes = [each.outcome for each in calls]
        rough = [] if calls else [traffic.price_of(op, event.args, event.inputs, event.outputs)]
        self.built_in = _total([self.built_in, *rough, *(each.built_in for each in outcomes)])
        if strided:
            self._advise(event._replace(price=_total(rough + [each.enabled for each in outcomes])), outcomes)

    def _advise(self, event: Event, outcomes: Sequence[Outcome]) -> None:
        for _, theirs, _, direct in outcomes:
            if direct:
                use = "ak.cast" if event.name == "to" else "ak.assign"
                launches, bytes_moved = (
                    theirs.launches - direct.launches,
                    theirs.bytes_moved - direct.bytes_moved,
                )
                self._advisor.savings[Saving(use, event.line, launches, bytes_moved)] += 1
        with contextlib.suppress(Refusal):  # of tensors that no direct call takes
            self._advisor.see(event)

    def _hooked_calls(self, op: Overload, kwargs: dict[str, Any], event: Event) -> list[_Call]:
        def predicted(hook: Hook, args: Sequence[Any], kwargs: dict[str, Any]) -> _Call:
            outcome = predict(hook, self._chip, args, kwargs)
            return _Call(hook.name, event.name, _layout(args), event.line, outcome)

        own = [predicted(HOOKS[op], event.args, kwargs)] if op in HOOKS else []
        if not event.outputs or (own and own[0].outcome.passed is None):
            return own
        inner = nested.inner_calls(op, event.outputs[0], event.args)
        return [predicted(HOOKS[inner_op], args, {}) for inner_op, args in inner] or own

    def findings(self) -> Findings:
        rows = [
            Row(
                op,
                inside,
                layout,
                *line,
                calls=times,
                passed=passed,
                built_in_launches=times * built_in.launches,
                built_in_bytes=times * built_in.bytes_moved,
                launches=times * enabled.launches,
                launches_saved=times * (built_in.launches - enabled.launches),
                bytes_saved=times * (built_in.bytes_moved - enabled.bytes_moved),
                modelled_us_saved=times * (built_in.modelled_us - enabled.modelled_us),
            )
            for (op, inside, layout, line, (passed, built_in, enabled, _)), times in self._calls.items()
        ]
        rows.sort(key=lambda row: (row.bytes_saved, row.launches_saved), reverse=True)
        return Findings(rows, self._advisor.advice(), *self.built_in[:2], self._unsized_calls)


class _Watcher(internals.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, chip: Chip) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._lines = LineFinder()
        self._tallies: dict[str, _Tally] = collections.defaultdict(lambda: _Tally(chip))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not internals.is_overload(op):
            return op(*args, **kwargs)
        if any(map(internals.wraps_tensors, types)):
            return NotImplemented  # A DTensor, say, which comes back here with its local tensors.
        if internals.is_decomposed_for_devices(op):
            with self:
                return internals.call_decomposition(op, *args, **kwargs)
        result = op(*args, **kwargs)
        self._record(op, args, kwargs, result)
        return result

    def _record(self, op: Overload, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        inputs = choice.tensors_among([*args, *kwargs.values()])
        makes_node = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
        line = self._lines.find(makes_node)
        outputs = choice.tensors_among(result if isinstance(result, tuple) else [result])
        if traffic.launches_kernels(op) and (inputs or outputs) and line:
            name = "to" if op is torch.ops.aten._to_copy.default else op.overloadpacket.__name__
            tally = self._tallies[(outputs or inputs)[0].device.type]
            tally.add(op, kwargs, Event(name, args, inputs, outputs, line))

    def findings(self) -> Findings:
        """The device that moves most bytes stands for the chip. Any other is taken for the host."""
        tallies = list(self._tallies.values()) or [self._tallies["cpu"]]
        return max(tallies, key=lambda tally: tally.built_in.bytes_moved).findings()


def survey(chip: str = "a2") -> contextlib.AbstractContextManager[Report]:
    """Work out what `enable()` would save on `chip` in the code that this thread runs.

    The code runs on PyTorch's own operators, and may use CPU, meta, fake or NPU tensors.

        with ak.survey("Ascend910B2") as report:
            train_step()
        print(report)

    Args:
        chip: A SoC name, or one of the families "a2", "a3" and "950".
    """
    return _watch(chips.find(chip))


@contextlib.contextmanager
def _watch(chip: Chip) -> Iterator[Report]:
    # Dynamo gives up for good on a function that it first meets under a dispatch mode.
    with switch.paused(), torch.compiler.set_stance("force_eager"), _Watcher(chip) as watcher:
        yield Report(chip.name, watcher.findings)
