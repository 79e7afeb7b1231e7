"""Run a script, and say what ak.enable() would save in it, and on which lines."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from ascend_kernels._survey import script
from ascend_kernels._survey.ledger import Ledger
from ascend_kernels._survey.report import Report
from ascend_kernels._survey.steps import Window
from ascend_kernels._survey.watcher import watch
from ascend_kernels._tiling import chips

# More than the tools that an import may run, and less than a process that imports torch.
_BUSY_CHILD_SECONDS = 0.5
_OTHER_PROCESSES = (
    "The processes that the script started were not surveyed. To survey each rank, run:\n"
    "    torchrun [its options] -m ascend_kernels survey train.py"
)


def _chip(name: str) -> str:
    try:
        return chips.find(name).name
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _output(name: str) -> Path:
    path = Path(name).absolute()  # The script may change directory.
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {name!r}")
    return path


def _at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--chip", type=_chip, default="a2", help="a SoC name, or a2 (the default), a3 or 950")
    add("--json", type=_output, metavar="FILE", help="also write every call to this file")
    add("--skip", type=_at_least(0), metavar="N", help="leave out loading the model, and the first N steps")
    add("--steps", type=_at_least(1), metavar="N", help="end the script once N steps have been surveyed")
    add("--inference", action="store_true", help="a step is a call of the model, not of the optimiser")
    add("-m", dest="is_module", action="store_true", help="the script is a module's name, as for python -m")
    add("script", help="a Python file, which runs unmodified")
    add("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    parser.set_defaults(refuse=parser.error)


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def _notes(args: argparse.Namespace, window: Window, ranks: int, children_seconds: float) -> list[str]:
    notes = []
    if args.skip or args.steps:
        first = (args.skip or 0) + 1
        if window.steps_done >= first:
            notes.append(f"The report covers steps {first} to {window.steps_done}.")
        else:
            hint = "" if args.inference else " Without an optimiser, add --inference."
            notes.append(f"The script ended after {window.steps_done} steps.{hint}")
    if ranks > 1:
        notes.append(f"This is rank 0 of {ranks}.")
    elif children_seconds > _BUSY_CHILD_SECONDS:
        notes.append(_OTHER_PROCESSES)
    return notes


def _save(report: Report, path: Path, rank: int) -> None:
    own_path = path.with_stem(f"{path.stem}.rank{rank}") if rank > 0 else path
    own_path.write_text(json.dumps(report.as_dict(), indent=1) + "\n")


def main(args: argparse.Namespace) -> int:
    if not args.is_module and not Path(args.script).is_file():
        args.refuse(f"there is no file {args.script!r}")
    rank, ranks = int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)
    ledger, process, children_before = Ledger(chips.find(args.chip)), os.getpid(), _children_seconds()
    window = Window(ledger, args.skip, args.steps, args.inference)
    run = script.run_module if args.is_module else script.run_file
    # The script may close or redirect its own stdout.
    with open(os.dup(1), "w", errors="replace") as terminal, watch(ledger) as report, window.following():
        try:
            run(args.script, args.args)
        finally:  # also after sys.exit(), an error or Ctrl-C, which keep their exit status
            if os.getpid() == process:
                if args.json:
                    _save(report, args.json, rank)
                with contextlib.suppress(AttributeError, OSError, ValueError):
                    sys.stdout.flush()
                if rank <= 0:
                    notes = _notes(args, window, ranks, _children_seconds() - children_before)
                    print("", *notes, report, sep="\n", file=terminal)
    return 0
