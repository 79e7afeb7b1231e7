"""The running totals of one kind of device."""

import collections
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._refusal import Refusal
from ascend_kernels._survey.advice import Advisor, Event, Saving
from ascend_kernels._survey.lines import Line
from ascend_kernels._survey.optimiser import OptimiserWatcher
from ascend_kernels._survey.prediction import Outcome
from ascend_kernels._survey.report import Advice, Row
from ascend_kernels._survey.traffic import Price
from ascend_kernels._tiling.chips import Chip


class HookedCall(NamedTuple):
    op: str
    inside: str
    layout: str
    line: Line
    outcome: Outcome

    def row(self, times: int) -> Row:
        passed, built_in, enabled, _ = self.outcome
        return Row(
            self.op,
            self.inside,
            self.layout,
            *self.line,
            calls=times,
            passed=passed,
            built_in_launches=times * built_in.launches,
            built_in_bytes=times * built_in.bytes_moved,
            launches=times * enabled.launches,
            launches_saved=times * (built_in.launches - enabled.launches),
            bytes_saved=times * (built_in.bytes_moved - enabled.bytes_moved),
            modelled_us_saved=times * (built_in.modelled_us - enabled.modelled_us),
        )


class Tally:
    def __init__(self, chip: Chip) -> None:
        self._calls: collections.Counter[HookedCall] = collections.Counter()
        self._advisor = Advisor(chip)
        self.optimiser = OptimiserWatcher(chip)
        self.launches = self.bytes_moved = self.unsized_calls = self.bitsandbytes_calls = (
            0  # without `enable()`
        )

    def add(self, event: Event, built_in: Price, hooked: Sequence[HookedCall]) -> None:
        """Add an outermost op, with all that ran inside it."""
        self.launches += built_in.launches
        self.bytes_moved += built_in.bytes_moved
        self._calls.update(hooked)
        self.optimiser.see(event, built_in)
        for _, theirs, _, direct in (each.outcome for each in hooked):
            if direct:
                use = "ak.cast" if event.name == "to" else "ak.assign"
                saved = theirs.launches - direct.launches, theirs.bytes_moved - direct.bytes_moved
                self._advisor.savings[Saving(use, event.line, *saved)] += 1
        if event.is_strided:
            with contextlib.suppress(Refusal):  # of tensors that no direct call takes
                self._advisor.see(event)

    def rows(self) -> list[Row]:
        rows = [call.row(times) for call, times in self._calls.items()]
        return sorted(rows, key=lambda row: (row.bytes_saved, row.launches_saved), reverse=True)

    def advice(self) -> list[Advice]:
        return self._advisor.advice()
