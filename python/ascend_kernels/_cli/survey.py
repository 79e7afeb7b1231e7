"""Run a script, and say what ak.enable() would save in it, and on which lines."""

import argparse
import json
import runpy
import sys
from pathlib import Path

from ascend_kernels._survey.watcher import survey
from ascend_kernels._tiling import chips


def _chip(name: str) -> str:
    try:
        return chips.find(name).name
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _script(name: str) -> str:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {name!r}")
    return name


def _output(name: str) -> Path:
    path = Path(name).absolute()  # The script may change directory.
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {name!r}")
    return path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chip", type=_chip, default="a2", help="a SoC name, or a2 (the default), a3 or 950")
    parser.add_argument("--json", type=_output, metavar="FILE", help="also write every call to this file")
    parser.add_argument("script", type=_script, help="a Python file, which runs unmodified")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")


def main(args: argparse.Namespace) -> int:
    sys.argv = [args.script, *args.args]
    sys.path.insert(0, str(Path(args.script).resolve().parent))
    with survey(args.chip) as report:
        try:
            runpy.run_path(args.script, run_name="__main__")
        finally:  # also after sys.exit(), an error or Ctrl-C, which keep their exit status
            print(f"\n{report}")
            if args.json:
                args.json.write_text(json.dumps(report.as_dict(), indent=1) + "\n")
    return 0
