"""Each chip's clock, cache and memory rate, for the cost model."""

from typing import NamedTuple

from ascend_kernels._tiling import chips


class Rates(NamedTuple):
    clock_mhz: float
    l2_bytes: float
    hbm_bytes_per_us: float


# MHz, L2 MiB and HBM TB/s. Clocks and caches are from the runtime's platform files. Huawei gives 1.8 TB/s for
# A2 and A3 as a whole and 1.6 for the 950PR; other 950s are scaled from that by their files' memory rates.
_FIGURES = {
    (1850, 192, 1.8): "910B1 910_9391 910_9392",
    (1800, 192, 1.8): "910B2 910B2C 910B3 910_9372 910_9381 910_9382",
    (1500, 168, 1.8): "910B4-1 910_9362 910_9363",
    (1500, 96, 1.8): "910B4",
    (1800, 128, 1.6): "950PR_9599",
    (1650, 128, 1.6): "950PR_9579 950PR_9589",
    (1650, 112, 1.4): "950PR_957b 950PR_957bx 950PR_957c 950PR_958b",
    (1650, 96, 1.2): "950PR_957d",
    (1650, 16, 0.2): "950PR_950z",
    (1800, 128, 4.0): "950DT_9591 950DT_9592 950DT_95A1 950DT_95A2",
    (1800, 128, 3.1): "950DT_9595 950DT_9596",
    (1650, 128, 4.0): "950DT_9571 950DT_9572 950DT_9581 950DT_9581x 950DT_9582 950DT_9582x",
    (1650, 112, 3.5): "950DT_9573 950DT_9574 950DT_9583 950DT_9584",
    (1650, 128, 3.1): "950DT_9575 950DT_9576 950DT_9585 950DT_9586",
    (1650, 112, 2.7): "950DT_9577 950DT_9578 950DT_9587 950DT_9588",
    (1650, 32, 1.0): "950DT_950x",
    (1650, 32, 0.7): "950DT_950y",
}

RATES = {
    f"Ascend{name}": Rates(mhz, l2_mib << 20, terabytes * 1e6)
    for (mhz, l2_mib, terabytes), names in _FIGURES.items()
    for name in names.split()
}

_TYPICAL = {chips.A2: "Ascend910B2", chips.ASCEND_950: "Ascend950PR_9579"}


def find(chip: chips.Chip) -> Rates:
    """A made-up chip gets the rates of a typical one of its architecture."""
    return RATES.get(chip.name) or RATES[_TYPICAL[chip.arch]]
