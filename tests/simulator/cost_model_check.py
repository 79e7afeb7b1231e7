"""Set the cost model beside the times that Huawei has published: by kind, and then case by case.

The built-ins' times are in measured_built_ins.csv. The samples' are the Task Duration columns of two
examples in asc-devkit 9.1.0, under examples/01_simd_cpp_api/05_best_practices:
00_vector_compute/add_high_performance and 04_memory_access/data_copy. Needs a C++ compiler.
"""

import csv
import math
import statistics
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ascend_kernels._tiling import chips
from ascend_kernels._tiling.dtypes import WIDTH
from simulator.kernel_library import launch

# The kernels are only timed, so these addresses hold nothing.
X, Y, Z = 1 << 40, 2 << 40, 3 << 40

# The samples name only a series, its core count and its clock. They use the whole buffer, with no TPipe.
A2 = chips.find("Ascend910B1")._replace(buffer_bytes=192 << 10)
ASCEND_950 = chips.find("Ascend950PR_9589")._replace(buffer_bytes=256 << 10)


def add(chip, tile=None, *, one_core=False, buffers=1, bypass=False, scalar=False):
    tile = tile or (16384 if chip is A2 else 21760)
    # The scalar loop is slow to simulate, and its time is linear in the rows.
    scale = 256 if scalar else 1
    rows, columns = 8192 // scale, 8192
    arguments = [X, Y, Z, rows, columns, tile, buffers, bypass, scalar]
    record = launch("sound_kernels.cpp", "add", chip, arguments, cores=one_core or chip.cores)
    return record.launch_us + scale * (record.modelled_us - record.launch_us)


def read(chip, tile, *, columns=12288, slices=1, passes=1, shared=False):
    shape = (128 * chip.cores, 512) if shared else (12288, columns)
    arguments = [X, *shape, *tile, slices, passes, shared]
    return launch("sound_kernels.cpp", "read_tiles", chip, arguments, cores=chip.cores).modelled_us


one_core_add = partial(add, tile=4096, one_core=True)

# Name, kernel, and Huawei's microseconds on A2 and on the 950.
SAMPLES = [
    ("add 0: one core, scalar loop", partial(one_core_add, scalar=True), 1239689.1, 1228475.4),
    ("add 1: one core, 8 KB tiles", one_core_add, 6909.6, 8924.0),
    ("add 2: all cores, 8 KB tiles", partial(add, tile=4096), 306.58, 310.49),
    ("add 3: 32 KB tiles (950: 42.5 KB)", add, 268.5, 251.68),
    ("add 4: double-buffered", partial(add, buffers=2), 264.02, 247.67),
    ("add 5: inputs bypass L2", partial(add, buffers=2, bypass=True), 187.68, 182.04),
    ("add 6: no bank conflicts", partial(add, tile=16256, buffers=2, bypass=True), 184.52, None),
    ("read 1: 128 B copies", partial(read, tile=(1, 64)), 564.84, 884.06),
    ("read 2: 64 x 128 B", partial(read, tile=(64, 64)), 233.54, 208.64),
    ("read 3: 64 x 2 KB", partial(read, tile=(64, 1024)), 215.82, 188.52),
    ("read 4: misaligned rows", partial(read, tile=(64, 1024), columns=12287), 275.3, 192.07),
    ("read 5: four passes", partial(read, tile=(64, 1024), passes=4), 828.06, 741.58),
    ("read 6: four passes in L2", partial(read, tile=(64, 1024), slices=4, passes=4), 365.74, 354.95),
    ("read 7: all cores read one matrix", partial(read, tile=(128, 64), shared=True), 539.42, 342.29),
    ("read 8: the same, staggered", partial(read, tile=(128, 64), shared=True), 328.88, 335.64),
]


def matrix(text):
    return tuple(map(int, text.split("x")))


def elementwise(chip, operator, dtype, shapes, *, buffers=2, idle_steps=0):
    """The arguments are those of `Elementwise` in built_in_kernels.cpp."""
    x, *others = map(matrix, shapes.split())
    if operator == "sigmoid":
        # Huawei's rates for Muls, Exp, Adds and Div on floats, in passes of an Add. On the 950 they work in
        # registers, where Exp and Div hide the rest, casts included.
        second, widens = 0, dtype != "float32"
        passes = 4 - 2 * widens if chip.all_lanes else 6
    else:
        second = 1 if others[0] == x else 2 if others[0][-1] > 1 else 3
        widens, passes = dtype == "bfloat16" and not chip.all_lanes, 1
    columns = math.prod(x) if second < 2 else x[-1]
    arguments = [
        X,
        Y,
        Z,
        math.prod(x) // columns,
        columns,
        WIDTH[dtype],
        second,
        widens,
        passes,
        buffers,
        idle_steps,
    ]
    kernel = "flat" if second < 2 else "broadcast"
    return launch("built_in_kernels.cpp", kernel, chip, arguments, cores=chip.cores)


def rearrangement(chip, dtype, view):
    (rows, columns), (row_step, column_step) = map(matrix, view.split())
    width = WIDTH[dtype]
    if column_step > row_step:
        height = length = 128 if width <= 2 else 64 if width == 4 else 32
        length //= 2 if width == 2 else 1
    else:
        length = min(columns, 8192 // width)
        height = min(rows, 8192 // width // length)
    arguments = [X, Z, rows, columns, row_step, column_step, width, height, length]
    return launch("built_in_kernels.cpp", "rearrange", chip, arguments, cores=chip.cores)


class Comparison(NamedTuple):
    kind: str
    case: str
    chip: str
    measured_us: float
    modelled_us: float

    @property
    def error(self):
        return self.modelled_us / self.measured_us - 1


SAME_SHAPE = "Elementwise, one shape, up to 130 MB"
BROADCAST = "Elementwise with a broadcast"
LARGE = "Elementwise, over 130 MB"


def built_ins():
    lines = Path(__file__).with_name("measured_built_ins.csv").read_text().splitlines()
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        operator, dtype, shapes = row["operator"], row["dtype"], row["shapes"]
        for name in ("Ascend910B2", "Ascend950PR_9579"):
            if not row[name]:
                continue
            chip, operands = chips.find(name), shapes.split()
            if row["view"]:
                kind = "Transposes" if operator == "transpose" else "Slices"
                record = rearrangement(chip, dtype, row["view"])
            else:
                traffic = (len(operands) + 1) * math.prod(matrix(operands[0])) * WIDTH[dtype]
                kind = BROADCAST if len(set(operands)) > 1 else LARGE if traffic > 130e6 else SAME_SHAPE
                record = elementwise(chip, operator, dtype, shapes)
            case = f"{operator} {row['case']}: {dtype} {', '.join(dict.fromkeys(operands))}"
            yield Comparison(kind, case, family(chip), float(row[name]), record.modelled_us)


def samples():
    for case, kernel, *measurements in SAMPLES:
        for chip, measured in zip((A2, ASCEND_950), measurements, strict=True):
            if measured:
                yield Comparison(f"The {case.split()[0]} sample", case, family(chip), measured, kernel(chip))


def family(chip):
    return "950" if chip.all_lanes else "A2"


def summary(comparisons):
    """The count, the median size of the errors, and the largest error."""
    errors = [comparison.error for comparison in comparisons]
    return len(errors), statistics.median(map(abs, errors)), max(errors, key=abs)


def table(heading, key, comparisons, cells):
    """Markdown, with a row for each value of `key` and three columns for each chip."""
    print(f"| {' | '.join(heading)} |\n|---{'|--:' * 6}|")
    for label in dict.fromkeys(map(key, comparisons)):
        row = [label]
        for chip in ("A2", "950"):
            chosen = [each for each in comparisons if (key(each), each.chip) == (label, chip)]
            row += cells(chosen) if chosen else ["-"] * 3
        print(f"| {' | '.join(row)} |")
    print()


def main():
    comparisons = [*built_ins(), *samples()]
    table(
        ["Kind", "A2 cases", "Median error", "Worst", "950 cases", "Median error", "Worst"],
        lambda each: each.kind,
        comparisons,
        lambda chosen: list(map(format, summary(chosen), ["d", ".0%", "+.0%"])),
    )
    table(
        ["Case", "A2 measured", "Modelled", "Error", "950 measured", "Modelled", "Error"],
        lambda each: each.case,
        comparisons,
        lambda one: [f"{one[0].measured_us:.1f}", f"{one[0].modelled_us:.1f}", f"{one[0].error:+.0%}"],
    )


if __name__ == "__main__":
    main()
