"""Set the cost model beside the times that Huawei has published, and print the table in docs/cost-model.md.

The measurements are the Task Duration columns of two samples in asc-devkit 9.1.0, under
examples/01_simd_cpp_api/05_best_practices: 00_vector_compute/add_high_performance and
04_memory_access/data_copy. Needs a C++ compiler and 1 GB of memory.
"""

import sys
from functools import partial
from pathlib import Path

import torch

from ascend_kernels._tiling import chips

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulator.kernel_library import launch

# The samples name only a series, its core count and its clock. They use the whole buffer, with no TPipe.
A2 = chips.find("Ascend910B1")._replace(buffer_bytes=192 << 10)
ASCEND_950 = chips.find("Ascend950PR_9589")._replace(buffer_bytes=256 << 10)


def add(chip, tile=None, *, one_core=False, buffers=1, bypass=False, scalar=False):
    tile = tile or (16384 if chip is A2 else 21760)
    # The scalar loop is slow to simulate, and its time is linear in the rows.
    scale = 256 if scalar else 1
    rows, columns = 8192 // scale, 8192
    x, y, z = (torch.zeros(rows, columns, dtype=torch.half) for _ in range(3))
    arguments = [x, y, z, rows, columns, tile, buffers, bypass, scalar]
    record = launch("sound_kernels.cpp", "add", chip, arguments, written=[z], cores=one_core or chip.cores)
    return record.launch_us + scale * (record.modelled_us - record.launch_us)


def read(chip, tile, *, columns=12288, slices=1, passes=1, shared=False):
    shape = (128 * chip.cores, 512) if shared else (12288, columns)
    arguments = [torch.zeros(shape, dtype=torch.half), *shape, *tile, slices, passes, shared]
    return launch("sound_kernels.cpp", "read_tiles", chip, arguments, cores=chip.cores).modelled_us


one_core_add = partial(add, tile=4096, one_core=True)

# Name, kernel, whether constants were fitted to it, and Huawei's microseconds on A2 and on the 950.
CASES = [
    ("add 0: one core, scalar loop", partial(one_core_add, scalar=True), True, 1239689.1, 1228475.4),
    ("add 1: one core, 8 KB tiles", one_core_add, True, 6909.6, 8924.0),
    ("add 2: all cores, 8 KB tiles", partial(add, tile=4096), False, 306.58, 310.49),
    ("add 3: 32 KB tiles (950: 42.5 KB)", add, False, 268.5, 251.68),
    ("add 4: double-buffered", partial(add, buffers=2), False, 264.02, 247.67),
    ("add 5: inputs bypass L2", partial(add, buffers=2, bypass=True), False, 187.68, 182.04),
    ("add 6: no bank conflicts", partial(add, tile=16256, buffers=2, bypass=True), False, 184.52, None),
    ("read 1: 128 B copies", partial(read, tile=(1, 64)), True, 564.84, 884.06),
    ("read 2: 64 x 128 B", partial(read, tile=(64, 64)), False, 233.54, 208.64),
    ("read 3: 64 x 2 KB", partial(read, tile=(64, 1024)), True, 215.82, 188.52),
    ("read 4: misaligned rows", partial(read, tile=(64, 1024), columns=12287), False, 275.3, 192.07),
    ("read 5: four passes", partial(read, tile=(64, 1024), passes=4), False, 828.06, 741.58),
    ("read 6: four passes in L2", partial(read, tile=(64, 1024), slices=4, passes=4), False, 365.74, 354.95),
    ("read 7: all cores read one matrix", partial(read, tile=(128, 64), shared=True), False, 539.42, 342.29),
    ("read 8: the same, staggered", partial(read, tile=(128, 64), shared=True), False, 328.88, 335.64),
]


def row(name, kernel, fitted, *measurements):
    cells = [name, "fitted" if fitted else "held out"]
    for chip, measured in zip((A2, ASCEND_950), measurements, strict=True):
        if measured is None:
            cells += ["-", "-", "-"]
            continue
        modelled = kernel(chip)
        cells += [f"{measured:.0f}", f"{modelled:.0f}", f"{modelled / measured - 1:+.1%}"]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Case | Use | A2 measured | A2 modelled | Error | 950 measured | 950 modelled | Error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        print(row(*case), flush=True)
