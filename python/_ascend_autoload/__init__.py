"""Imports ascend_kernels along with torch, if ASCEND_KERNELS_ENABLE says so.

This lies outside the package so that, without the variable, `import torch` imports nothing of it. There are
two ways in, since each misses some programs:

- torch calls `load` as a `torch.backends` entry point, but not if a program imports torch_npu first.
- ascend_kernels.pth calls `load_after_torch` as Python starts, but only from a site directory.
"""

import importlib
import os
import sys
import warnings

ENABLE = "ASCEND_KERNELS_ENABLE"
ROUNDING_SEED = "ASCEND_KERNELS_ROUNDING_SEED"

_ANSWERS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off", ""), False
)


def _bad_value(variable: str, expected: str) -> SystemExit:
    # torch would report an exception as a fault of ours, and many libraries would take it for no torch.
    return SystemExit(f"ascend_kernels: {variable} must be {expected}, but is {os.environ[variable]!r}")


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def is_requested() -> bool:
    if _text(ENABLE) not in _ANSWERS:
        raise _bad_value(ENABLE, "1 or 0")
    return _ANSWERS[_text(ENABLE)]


def rounding_seed() -> int | None:
    try:
        return int(_text(ROUNDING_SEED)) if _text(ROUNDING_SEED) else None
    except ValueError:
        raise _bad_value(ROUNDING_SEED, "an integer") from None


def load() -> None:
    """Import the package, whose last step reads the variables. If that import is under way, do nothing."""
    if is_requested():
        importlib.import_module("ascend_kernels")
    elif _text(ROUNDING_SEED) and not _text(ENABLE):
        warnings.warn(f"ascend_kernels: {ROUNDING_SEED} has no effect without {ENABLE}=1", stacklevel=1)


def load_after_torch() -> None:
    from _ascend_autoload.import_hook import after_import

    def load_unless_inside_torch_npu() -> None:
        if "torch_npu" not in sys.modules:
            load()

    after_import("torch", load_unless_inside_torch_npu)
    after_import("torch_npu", load)
