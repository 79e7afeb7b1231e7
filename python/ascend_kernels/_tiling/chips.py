"""What tiling needs to know about the machine that runs a launch."""

import functools
from typing import NamedTuple

A2 = 2201
ASCEND_950 = 3510


class Chip(NamedTuple):
    name: str
    arch: int  # __NPU_ARCH__ of the kernel build that runs
    cores: int
    buffer_bytes: int  # unified buffer that a kernel may allocate
    line_bytes: int = 512  # global-memory alignment that copies want
    copy_bytes: int = 16 << 10  # a copy of this size reaches full bandwidth
    tile_bytes: int = 64 << 10  # a larger one gains nothing
    core_bytes: int = 16 << 10  # traffic that pays for starting one more core
    gather_row_bytes: int = 1024  # shorter rows roll faster in the buffer than as two copies

    @property
    def native(self) -> bool:
        """Whether it has 8- and 64-bit lanes, bfloat16 arithmetic and direct widening casts."""
        return self.arch == ASCEND_950


# Vector cores by SoC name, from the runtime's platform files.
_A2_CORES = {
    48: "910B1 910B2 910B2C 910_9381 910_9382 910_9391 910_9392",
    40: "910B3 910B4 910B4-1 910_9362 910_9363 910_9372",
}
_950_CORES = {
    8: "950PR_950z",
    16: "950DT_950x 950DT_950y",
    56: "950PR_9579 950PR_957b 950PR_957bx 950PR_957c 950PR_957d 950DT_9571 950DT_9572 950DT_9573 "
    "950DT_9574 950DT_9575 950DT_9576 950DT_9577 950DT_9578",
    64: "950PR_9589 950PR_958b 950DT_9581 950DT_9581x 950DT_9582 950DT_9582x 950DT_9583 950DT_9584 "
    "950DT_9585 950DT_9586 950DT_9587 950DT_9588",
    72: "950PR_9599 950DT_9591 950DT_9592 950DT_9595 950DT_9596 950DT_95A1 950DT_95A2",
}


def a2(name: str, cores: int) -> Chip:
    return Chip(name, A2, cores, 188416)


def ascend_950(name: str, cores: int) -> Chip:
    return Chip(name, ASCEND_950, cores, 253952, line_bytes=128)


CHIPS = {
    f"Ascend{name}": make(f"Ascend{name}", cores)
    for make, table in ((a2, _A2_CORES), (ascend_950, _950_CORES))
    for cores, names in table.items()
    for name in names.split()
}


def find(name: str) -> Chip:
    """Look a SoC up by name, in any case, with or without the "Ascend" prefix."""
    if not isinstance(name, str):
        raise TypeError(f"chip must be a name such as 'Ascend910B2', not {type(name).__name__}")
    wanted = "ascend" + name.strip().lower().removeprefix("ascend").lstrip()
    for known, chip in CHIPS.items():
        if known.lower() == wanted:
            return chip
    raise ValueError(f"unknown chip {name!r}; the known ones are {', '.join(sorted(CHIPS))}")


@functools.cache
def host(threads: int) -> Chip:
    """The cpu back end: the 950's instructions, and a buffer that stays in a core's cache."""
    return Chip(
        "cpu", ASCEND_950, threads, 768 << 10, copy_bytes=64 << 10, core_bytes=128 << 10, gather_row_bytes=96
    )
