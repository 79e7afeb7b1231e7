"""The releases of PyTorch that are tested, and the features that another release may lack."""

import contextlib
import warnings
from collections.abc import Iterator

import torch

# Raise it, here and in .github/workflows/cpu.yml, once the whole suite passes on a new release.
NEWEST_TESTED = (2, 14)

COMPILE = "torch.compile and torch.export"

# Each feature that fails on this torch, with the cause. `info` prints them.
MISSING: dict[str, str] = {}


def is_tested() -> bool:
    """On any other release, a private path that is only faster gives way to the one that is always right."""
    return tuple(map(int, torch.__version__.split(".")[:2])) <= NEWEST_TESTED


@contextlib.contextmanager
def needed_for(feature: str) -> Iterator[None]:
    """Go on without `feature` if the block fails. It is silent, as the program may never use that feature."""
    try:
        yield
    except Exception as error:  # A private API may change in any way.
        MISSING.setdefault(feature, f"{type(error).__name__}: {error}")


def warn_if_missing(feature: str) -> None:
    if feature in MISSING:
        message = f"ascend_kernels: do not rely on {feature} with this torch: {MISSING[feature]}"
        warnings.warn(message, stacklevel=1)
