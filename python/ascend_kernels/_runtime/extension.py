"""Loads the native module if it suits this torch. Without it, every call runs in Python."""

import importlib
import os
from pathlib import Path
from typing import Any

import torch

_CURE = (
    "with this torch installed, run `pip install --force-reinstall --no-deps --no-cache-dir .` in the source"
)


def _load() -> tuple[Any, str]:
    if os.environ.get("ASCEND_KERNELS_NATIVE") == "0":
        return None, "ASCEND_KERNELS_NATIVE is 0; unset it"
    stamp = Path(__file__).parents[1] / "_native.torch"
    if not stamp.exists():
        return None, f"the build found no torch, or could not compile against it; {_CURE}"
    # C++ that was built against another torch could crash as it loads.
    version, _, commit = stamp.read_text().partition(" ")
    if (version, commit) != (torch.__version__, torch.version.git_version):
        return None, f"it was built for another torch ({version}); {_CURE}"
    try:
        return importlib.import_module("ascend_kernels._native"), ""
    except ImportError as error:
        return None, f"it does not load ({error}); {_CURE}"


# The module or None, and in that case the cause and the cure.
native, why_missing = _load()
