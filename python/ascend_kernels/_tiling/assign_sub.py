"""Tiling for assign_sub: its key is var's dtype."""

from ascend_kernels._tiling import cast, routes, update
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import FLOATS, WIDTH
from ascend_kernels._tiling.job import Body, Dense, Job, Operand, View
from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.steps import Temp, step

KEY_OF_DTYPE = {**update.KEY_OF_FLOAT, "int8": 104, "int32": 105, "int64": 106, "uint8": 107, "int16": 108}
KEYS = {key: f"var is {dtype}" for dtype, key in KEY_OF_DTYPE.items()}
KERNEL = Kernel("assign_sub", update.OPERANDS, KEYS, device_scalars=("alpha", "rounding_seed"))


def _working_dtype(var: View, value: str, scaled: bool, rounds: bool, chip: Chip) -> str:
    if var.dtype in FLOATS:
        has_lanes = var.dtype == "float16" or chip.all_lanes
        return var.dtype if has_lanes and value == var.dtype and not (scaled or rounds) else "float32"
    # Neither chip multiplies bytes.
    return "int16" if var.width == 1 and scaled else var.dtype


def number_dtype(var: View, rounds: bool) -> str:
    """Rounding a number to the nearest bfloat16 first would bias a stochastic result."""
    return "float32" if rounds else var.dtype


def job(var: View, value: View | None, scaled: bool, chip: Chip, rounds: bool = False) -> Job:
    """None stands for a number of `number_dtype`. `scaled` means that alpha may differ from 1."""
    number = number_dtype(var, rounds)
    source = value or View((), (), number, WIDTH[number])
    # As in PyTorch, only a float with dimensions keeps more precision than var has.
    keeps_precision = source.dtype in FLOATS and (source.shape != () or var.shape == ())
    read = source.dtype if keeps_precision or (rounds and source.dtype in FLOATS) else number
    working = _working_dtype(var, read, scaled, rounds, chip)
    route = cast.read_as(source, read, chip)[1] + routes.convert(read, working, chip.all_lanes)
    width = WIDTH[working]

    if var.dtype in FLOATS:
        temp = Temp(scaled)
        dense = update.dense_floats(var, source, rounds) if read == source.dtype else None
        if dense and working == read == var.dtype and not scaled:
            dense = dense._replace(temp=temp)
    else:
        # A2 subtracts bytes and int64 on lanes of other widths.
        temp = Temp(2 if width in (1, 8) and not chip.all_lanes else 0, width)
        dense = None if route or scaled else Dense(f"i{8 * width}", temp)
        if scaled:
            route += (step("ScaleInt64") if width == 8 else step("ScaleInteger", width),)
    return update.job(
        KERNEL,
        KEY_OF_DTYPE[var.dtype],
        var,
        (value, Operand(source.width, route, constant=value is None)),
        working=working,
        body=Body(
            width,
            mode=KEY_OF_DTYPE[working],
            temp=temp,
            only_subtracts_floats=var.dtype == "float32" and not route,
        ),
        dense=dense,
        rounds=rounds,
        chip=chip,
    )
