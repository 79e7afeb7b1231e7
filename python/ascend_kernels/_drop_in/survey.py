"""`ak.survey`: watch unmodified code, and work out what the drop-in would do with each call on a chip."""

import collections
import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._calls import call, memory
from ascend_kernels._drop_in import choice, nested, traffic
from ascend_kernels._drop_in.advice import Advisor, Step
from ascend_kernels._drop_in.choice import Price
from ascend_kernels._drop_in.hooks import HOOKS, Described, Hook
from ascend_kernels._drop_in.lines import Line, LineFinder
from ascend_kernels._drop_in.report import Findings, Report, Row
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.job import View
from ascend_kernels._torch import drop_in, internals
from ascend_kernels._torch.internals import Overload


class _Outcome(NamedTuple):
    passed: str | None
    built_in: Price
    enabled: Price
    direct: Price | None = None  # of our own op, where only its rounding keeps the drop-in from it


class _Call(NamedTuple):
    op: str
    inside: str
    layout: str
    line: Line
    outcome: _Outcome


@functools.lru_cache(4 * call.CACHED_PLANS)
def _outcome_of_layout(hook: Hook, chip: Chip, described: Described) -> _Outcome:
    reason, built_in = (
        choice.reason_to_pass(hook, chip, described),
        choice.built_in_price(hook, chip, described),
    )
    if reason is None:
        return _Outcome(None, built_in, choice.our_price(hook, chip, described))
    if reason == choice.COULD_DIFFER and choice.reason_to_pass(hook, chip, described, named=True) is None:
        ours = choice.our_price(hook, chip, described)
        return _Outcome(reason, built_in, built_in, ours if ours.modelled_us < built_in.modelled_us else None)
    return _Outcome(reason, built_in, built_in)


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
            memory.require_apart("", places[1], "", places[0])


def _outcome(hook: Hook, chip: Chip, args: Sequence[Any], kwargs: dict[str, Any]) -> _Outcome:
    tensors = choice.tensors_among(args)
    reason = choice.reason_from_tensors(hook, tensors)
    if reason is None:
        with contextlib.suppress(Refusal):
            described = hook.describe(*args, **kwargs)
            _require_servable_memory(hook, tensors, described)
            return _outcome_of_layout(hook, chip, described)
    one_pass = Price(1, sum(map(traffic.distinct_bytes, tensors)))
    return _Outcome(reason or choice.UNSUPPORTED, one_pass, one_pass)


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

    def add(self, op: Overload, kwargs: dict[str, Any], step: Step) -> None:
        tensors = (*step.inputs, *step.outputs)
        if not traffic.has_known_sizes(tensors):
            self._unsized_calls += 1
            self.built_in = _total([self.built_in, Price(1)])
            return
        strided = all(each.layout == torch.strided and not each.is_nested for each in tensors)
        calls = self._hooked_calls(op, kwargs, step) if strided else []
        self._calls.update(calls)
        rough = [] if calls else [traffic.price_of(op, step.args, step.inputs, step.outputs)]
        self.built_in = _total([self.built_in, *rough, *(each.outcome.built_in for each in calls)])
        for each in calls:
            if each.outcome.direct:
                use = "ak.cast" if step.name == "to" else "ak.assign"
                self._advisor.add(use, step.line, each.outcome.built_in, each.outcome.direct)
        if strided:
            with contextlib.suppress(Refusal):
                self._advisor.see(
                    step._replace(price=_total(rough + [each.outcome.enabled for each in calls]))
                )

    def _hooked_calls(self, op: Overload, kwargs: dict[str, Any], step: Step) -> list[_Call]:
        def assess(hook: Hook, args: Sequence[Any], kwargs: dict[str, Any]) -> _Call:
            return _Call(
                hook.name, step.name, _layout(args), step.line, _outcome(hook, self._chip, args, kwargs)
            )

        own = [assess(HOOKS[op], step.args, kwargs)] if op in HOOKS else []
        if not step.outputs or (own and own[0].outcome.passed is None):
            return own
        inner = nested.inner_calls(op, step.outputs[0], step.args)
        return [assess(HOOKS[inner_op], args, {}) for inner_op, args in inner] or own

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
        line = self._lines.find(
            makes_node=torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
        )
        outputs = choice.tensors_among(result if isinstance(result, tuple) else [result])
        if traffic.launches_kernels(op) and (inputs or outputs) and line:
            name = "to" if op is torch.ops.aten._to_copy.default else op.overloadpacket.__name__
            self._tallies[(outputs or inputs)[0].device.type].add(
                op, kwargs, Step(name, args, inputs, outputs, line, Price())
            )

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
    with drop_in.paused(), torch.compiler.set_stance("force_eager"), _Watcher(chip) as watcher:
        yield Report(chip.name, watcher.findings)
