"""The command line. A subcommand is a module with a docstring, `add_arguments` and `main`."""

import argparse
from collections.abc import Sequence

from ascend_kernels import __version__
from ascend_kernels._cli import explain, info, selftest, survey

COMMANDS = {"explain": explain, "info": info, "selftest": selftest, "survey": survey}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m ascend_kernels", description="Ascend C kernels for PyTorch."
    )
    parser.add_argument("--version", action="version", version=f"ascend-kernels {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(subparsers.add_parser(name, help=command.__doc__, description=command.__doc__))
    args = parser.parse_args(argv)
    status: int = COMMANDS[args.command].main(args)
    return status
