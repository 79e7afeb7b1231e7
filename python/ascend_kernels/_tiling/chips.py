"""The table of chips: what tiling and the cost model need to know about the machine that runs a launch."""

import functools
import re
from typing import NamedTuple

from ascend_kernels._tiling.plan import BLOCK_BYTES

A2 = 2201  # A3 has the same vector core.
ASCEND_950 = 3510


class Chip(NamedTuple):
    name: str
    arch: int  # __NPU_ARCH__ of the kernel build that runs
    cores: int  # vector cores
    buffer_bytes: int  # of the unified buffer (UB), that a kernel may allocate
    line_bytes: int  # the alignment in global memory (GM) that copies want
    clock_mhz: float
    l2_bytes: int
    hbm_bytes_per_us: float
    copy_bytes: int = 16 << 10  # a copy of this size reaches full bandwidth
    tile_bytes: int = 64 << 10  # a larger one gains nothing
    core_bytes: int = 16 << 10  # traffic that pays for starting one more core
    start_bytes: int = 16 << 10  # what the vector pipe covers in the time that starting a core adds
    short_burst_bytes: int = 64  # an input with shorter rows is loaded in longer runs, and rearranged
    gather_row_bytes: int = 1024  # shorter rows roll faster in UB than as two copies
    packs_bursts: bool = False  # a copy has any number of bursts, at any byte of UB: true only of the host

    @property
    def row_alignment(self) -> int:
        """The bytes of UB on which a row of a tile must start."""
        return 1 if self.packs_bursts else BLOCK_BYTES

    @property
    def all_lanes(self) -> bool:
        """Whether it has 8- and 64-bit lanes, bfloat16 arithmetic and direct widening casts."""
        return self.arch == ASCEND_950


_BUFFER_AND_LINE_BYTES = {A2: (188416, 512), ASCEND_950: (253952, 128)}

# Architecture, cores, MHz, L2 MiB and HBM TB/s. All but the last are from the runtime's platform files.
# Huawei gives 1.8 TB/s for A2 and A3 as a whole and 1.6 for the 950PR; other 950s are scaled from that by
# their files' memory rates.
_SOCS = {
    (A2, 48, 1850, 192, 1.8): "910B1 910_9391 910_9392",
    (A2, 48, 1800, 192, 1.8): "910B2 910B2C 910_9381 910_9382",
    (A2, 40, 1800, 192, 1.8): "910B3 910_9372",
    (A2, 40, 1500, 168, 1.8): "910B4-1 910_9362 910_9363",
    (A2, 40, 1500, 96, 1.8): "910B4",
    (ASCEND_950, 72, 1800, 128, 1.6): "950PR_9599",
    (ASCEND_950, 64, 1650, 128, 1.6): "950PR_9589",
    (ASCEND_950, 64, 1650, 112, 1.4): "950PR_958b",
    (ASCEND_950, 56, 1650, 128, 1.6): "950PR_9579",
    (ASCEND_950, 56, 1650, 112, 1.4): "950PR_957b 950PR_957bx 950PR_957c",
    (ASCEND_950, 56, 1650, 96, 1.2): "950PR_957d",
    (ASCEND_950, 8, 1650, 16, 0.2): "950PR_950z",
    (ASCEND_950, 72, 1800, 128, 4.0): "950DT_9591 950DT_9592 950DT_95A1 950DT_95A2",
    (ASCEND_950, 72, 1800, 128, 3.1): "950DT_9595 950DT_9596",
    (ASCEND_950, 64, 1650, 128, 4.0): "950DT_9581 950DT_9581x 950DT_9582 950DT_9582x",
    (ASCEND_950, 64, 1650, 112, 3.5): "950DT_9583 950DT_9584",
    (ASCEND_950, 64, 1650, 128, 3.1): "950DT_9585 950DT_9586",
    (ASCEND_950, 64, 1650, 112, 2.7): "950DT_9587 950DT_9588",
    (ASCEND_950, 56, 1650, 128, 4.0): "950DT_9571 950DT_9572",
    (ASCEND_950, 56, 1650, 112, 3.5): "950DT_9573 950DT_9574",
    (ASCEND_950, 56, 1650, 128, 3.1): "950DT_9575 950DT_9576",
    (ASCEND_950, 56, 1650, 112, 2.7): "950DT_9577 950DT_9578",
    (ASCEND_950, 16, 1650, 32, 1.0): "950DT_950x",
    (ASCEND_950, 16, 1650, 32, 0.7): "950DT_950y",
}

CHIPS = {
    f"Ascend{name}": Chip(
        f"Ascend{name}", arch, cores, *_BUFFER_AND_LINE_BYTES[arch], mhz, l2_mib << 20, terabytes * 1e6
    )
    for (arch, cores, mhz, l2_mib, terabytes), names in _SOCS.items()
    for name in names.split()
}

# Each family that the build takes, and its usual SoC.
FAMILIES = {"a2": "Ascend910B2", "a3": "Ascend910_9382", "950": "Ascend950PR_9579"}

_BY_SHORT_NAME = {
    **{name.lower().removeprefix("ascend"): chip for name, chip in CHIPS.items()},
    **{family: CHIPS[name] for family, name in FAMILIES.items()},
    "910b": CHIPS[FAMILIES["a2"]],
    "910_93": CHIPS[FAMILIES["a3"]],
}


def find(name: str) -> Chip:
    """Look a SoC or a family up by name, in any case, with or without "Ascend" or "Atlas" before it."""
    if not isinstance(name, str):
        raise TypeError(f"chip must be a name such as 'Ascend910B2', not {type(name).__name__}")
    chip = _BY_SHORT_NAME.get(re.sub(r"^(ascend|atlas)\s*", "", name.strip().lower()))
    if chip is None:
        raise ValueError(
            f"unknown chip {name!r}; the known ones are {', '.join([*sorted(CHIPS), *FAMILIES])}"
        )
    return chip


def of_device(soc: str, cores: int) -> Chip:
    """The chip that a device reports. A new bin takes the rest of its facts from its family's usual SoC."""
    # A bare "Ascend910B" is the first generation.
    family = (
        "a2"
        if re.match(r"Ascend910(B\d|_93)|(Ascend)?A2G\d", soc)
        else "950"
        if soc.startswith("Ascend950")
        else None
    )
    if family is None:
        raise NotImplementedError(f"the kernels run on Atlas A2, Atlas A3 and Ascend 950, not on {soc}")
    return CHIPS.get(soc, find(family))._replace(name=soc, cores=cores)


@functools.cache
def host(threads: int) -> Chip:
    """The cpu back end: the 950's instructions, and large tiles, since most never touch the buffer."""
    return find("950")._replace(
        name="cpu",
        cores=threads,
        buffer_bytes=1984 << 10,  # The most that a step can address.
        line_bytes=512,
        copy_bytes=256 << 10,
        tile_bytes=256 << 10,
        core_bytes=128 << 10,
        start_bytes=1 << 30,  # A route's steps are fused, so only its traffic counts.
        gather_row_bytes=96,
        packs_bursts=True,
    )
