"""Three sizes of call for this host: inside L2, inside the last-level cache, and beyond it."""

import math
import os
from pathlib import Path

LEVELS = ["l2", "llc", "memory"]

_CPUS = Path("/sys/devices/system/cpu")
# Where the system does not say.
_USUAL_L2_BYTES, _USUAL_L3_BYTES = 1 << 20, 32 << 20
# Operands, their copies and results must fit a small machine.
_MOST_BYTES = 1 << 30


def _capacity(level: int, threads: int) -> int:
    """Bytes in the distinct caches of one level that so many threads use, or 0 if the system does not say."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    # With OMP_PROC_BIND, this thread is allowed only its own processor.
    used = sorted(allowed)[:threads] if len(allowed) >= threads else range(threads)
    sizes = {}
    try:
        for cpu in used:
            for cache in _CPUS.glob(f"cpu{cpu}/cache/index*"):
                if int((cache / "level").read_text()) == level:
                    kibibytes = int((cache / "size").read_text().strip().removesuffix("K"))
                    sizes[(cache / "shared_cpu_list").read_text()] = kibibytes << 10
    except (OSError, ValueError):
        return 0
    return sum(sizes.values())


def working_sets(threads: int) -> dict[str, int]:
    """Bytes of operands and result, for each of LEVELS.

    The middle one stays well short of the last-level cache, which virtual machines share.
    """
    l2 = _capacity(2, threads) or threads * _USUAL_L2_BYTES
    cached = l2 + (_capacity(3, threads) or _USUAL_L3_BYTES)
    return dict(zip(LEVELS, (l2 // 2, math.isqrt(l2 * cached), min(2 * cached, _MOST_BYTES)), strict=True))
