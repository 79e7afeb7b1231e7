"""A survey's findings, and their printed form."""

import collections
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ascend_kernels._survey.lines import Line

_NEGLIGIBLE = 0.01  # of the step's launches, and of its bytes
_PRINTED_LINES = 5
_BYTES_FOR_A_LAUNCH = 4_000_000  # what a chip moves in the time that a launch takes


class Row(NamedTuple):
    """The calls of one op, with one layout, from one line. The figures are totals over them."""

    op: str  # ATen's name, as `enable` and `stats` take it
    inside: str  # the op that makes this call, such as `to` for a `copy_`, or else `op` again
    layout: str
    file: str
    line: int
    backward: bool  # the calls compute that line's gradient
    calls: int
    passed: str | None  # the reason, unless the calls would be served
    built_in_launches: int
    built_in_bytes: int
    launches: int  # under `enable()`, by either side's kernels
    launches_saved: int
    bytes_saved: int
    modelled_us_saved: float

    @property
    def served(self) -> bool:
        return self.passed is None


class Advice(NamedTuple):
    """The saving from a direct call on one line, on top of `enable()`."""

    use: str
    file: str
    line: int
    backward: bool
    calls: int
    launches_saved: int
    bytes_saved: int


class OptimiserAdvice(NamedTuple):
    """The saving from `ak.optim.AdamW` in place of PyTorch's, without `enable()`."""

    steps: int
    launches: int  # PyTorch's, in those steps
    clipping_launches: int  # those of them that scale the gradients, which `max_grad_norm` makes needless
    launches_saved: int
    bytes_saved: int
    memory: int  # the bytes of the parameters, their gradients and their moments
    memory_in_bf16: int


class Findings(NamedTuple):
    device: str
    calls: list[Row]
    advice: list[Advice]
    optimiser: OptimiserAdvice | None
    step_launches: int
    step_bytes: int
    unsized_calls: int
    bitsandbytes_calls: int
    failures: dict[str, int]  # of the survey's own accounting, by op and error


@dataclass(frozen=True, repr=False)
class Report:
    """The saving from `ak.enable()` on `chip` in the code surveyed so far. Print it."""

    chip: str
    _findings: Callable[[], Findings]

    @property
    def device(self) -> str:
        """The kind of tensors that were surveyed, such as "npu", "cpu", "meta" or "fake"."""
        return self._findings().device

    @property
    def calls(self) -> list[Row]:
        """A row for each op, layout and calling line, with the largest savings first."""
        return self._findings().calls

    @property
    def advice(self) -> list[Advice]:
        return self._findings().advice

    @property
    def optimiser(self) -> OptimiserAdvice | None:
        """None unless `torch.optim.AdamW` has taken a step that ours could take."""
        return self._findings().optimiser

    @property
    def step_launches(self) -> int:
        """Without `enable()`. An op outside the table of built-ins counts as one launch."""
        return self._findings().step_launches

    @property
    def step_bytes(self) -> int:
        """Without `enable()`. An op outside the table of built-ins counts as one pass over its tensors."""
        return self._findings().step_bytes

    @property
    def our_launches(self) -> int:
        """The launches of this package's kernels that `enable()` would make."""
        return sum(row.launches for row in self.calls if row.served)

    @property
    def launches_saved(self) -> int:
        return sum(row.launches_saved for row in self.calls)

    @property
    def bytes_saved(self) -> int:
        return sum(row.bytes_saved for row in self.calls)

    @property
    def modelled_us_saved(self) -> float:
        return sum(row.modelled_us_saved for row in self.calls)

    def as_dict(self) -> dict[str, Any]:
        """Return everything, ready for JSON."""
        totals = (
            "chip device launches_saved bytes_saved modelled_us_saved our_launches step_launches step_bytes"
        )
        return {name: getattr(self, name) for name in totals.split()} | {
            "calls": [row._asdict() | {"served": row.served} for row in self.calls],
            "advice": [advice._asdict() for advice in self.advice],
            "optimiser": self.optimiser and self.optimiser._asdict(),
            "failures": self._findings().failures,
        }

    def __repr__(self) -> str:
        findings = self._findings()
        text = self._verdict(findings)
        if findings.failures:
            count, first = sum(findings.failures.values()), next(iter(findings.failures))
            text.append(f"The survey could not account for {count:,} calls, and left them out: {first}.")
        if findings.unsized_calls:
            text.append(
                f"{findings.unsized_calls:,} calls have sizes that depend on data, and count no bytes."
            )
        if findings.bitsandbytes_calls:
            text.append(
                f"{findings.bitsandbytes_calls:,} calls of bitsandbytes' ops count as one launch each. "
                "What ak.enable() saves in them is left out."
            )
        if savings := [
            (row.inside, row) for row in findings.calls if row.launches_saved or row.bytes_saved > 0
        ]:
            text += ["", *_table("Op", savings)]
        if findings.advice:
            text += ["", "Direct calls would save on top:"]
            text += _table("Use", [(advice.use, advice) for advice in findings.advice])
        if findings.optimiser:
            text += ["", *_optimiser_lines(findings.optimiser)]
        return "\n".join(text)

    def _verdict(self, findings: Findings) -> list[str]:
        if not findings.step_launches:
            return ["This survey saw nothing: no operator ran in its thread."]
        launch_share = self.launches_saved / findings.step_launches
        byte_share = self.bytes_saved / max(findings.step_bytes, 1)
        amount = " almost nothing:" if max(launch_share, byte_share) < _NEGLIGIBLE else ""
        served = sum(row.calls for row in findings.calls if row.served)
        caveat = (
            f"These are a CPU's calls, seen on {findings.device} tensors. "
            "An NPU's differ, and so will the saving: survey npu tensors."
        )
        return [
            *[caveat] * (findings.device != "npu"),
            f"On {self.chip}, ak.enable() would save{amount} "
            f"{self.launches_saved:,} of {findings.step_launches:,} launches ({launch_share:.1%}) "
            f"and {_size(self.bytes_saved)} of {_size(findings.step_bytes)} ({byte_share:.1%}).",
            f"It would serve {served:,} of the {sum(row.calls for row in findings.calls):,} calls "
            "that it sees. These figures are modelled, not measured.",
        ]


def _size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def _optimiser_lines(advice: OptimiserAdvice) -> list[str]:
    ours = "ak.optim.AdamW(max_grad_norm=)" if advice.clipping_launches else "ak.optim.AdamW"
    theirs = "PyTorch's AdamW and clipping" if advice.clipping_launches else "PyTorch's AdamW"
    text = [
        f"{ours} in place of {theirs} would save {advice.launches_saved:,} of their "
        f"{advice.launches:,} launches, and {_size(advice.bytes_saved)}."
    ]
    if advice.memory_in_bf16 < advice.memory:
        text.append(
            f"It can train bf16 weights: parameters, gradients and moments would then take "
            f"{_size(advice.memory_in_bf16)} in place of {_size(advice.memory)}."
        )
    return text


def _short_path(line: Line) -> str:
    """The shortest path that an import or the shell would find."""
    folders = [os.path.join(os.path.abspath(folder), "") for folder in ("", *sys.path)]
    path = min((line.file.removeprefix(folder) for folder in folders), key=len)
    return f"{path}:{line.number}{' (backward)' * line.backward}" if path else "autograd"


def _table(heading: str, entries: Iterable[tuple[str, Row | Advice]]) -> list[str]:
    """The lines that save most, each with its layouts summed."""
    groups = collections.defaultdict(list)
    for name, entry in entries:
        groups[name, Line(entry.file, entry.line, entry.backward)].append(entry)
    ranked = sorted(groups.items(), key=lambda group: _worth(group[1]), reverse=True)
    rows = [(name, _short_path(line), members) for (name, line), members in ranked[:_PRINTED_LINES]]
    if rest := ranked[_PRINTED_LINES:]:
        rows.append(("", f"and {len(rest)} more", [entry for _, members in rest for entry in members]))
    width = max(len(heading), *(len(name) for name, _, _ in rows))
    text = [f"Launches      Bytes  Calls  {heading:{width}}  Line"]
    for name, path, members in rows:
        bytes_saved, launches, calls = _totals(members)
        text.append(f"{launches:8,} {_size(bytes_saved):>10} {calls:6,}  {name:{width}}  {path}")
    return text


def _worth(entries: Sequence[Row | Advice]) -> int:
    return sum(entry.bytes_saved + entry.launches_saved * _BYTES_FOR_A_LAUNCH for entry in entries)


def _totals(entries: Sequence[Row | Advice]) -> tuple[int, ...]:
    return tuple(
        sum(getattr(entry, name) for entry in entries) for name in ("bytes_saved", "launches_saved", "calls")
    )
