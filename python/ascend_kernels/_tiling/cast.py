"""Tiling for cast: its key names the scratch buffers that the dtype pair's route needs."""

import functools

from ascend_kernels._tiling import routes
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import COMPLEX_PART, TRAINING_FLOATS
from ascend_kernels._tiling.job import Dense, Job, Operand, View, broadcast_strides, normalise
from ascend_kernels._tiling.kernel import Kernel, OperandSpec, Role
from ascend_kernels._tiling.plan import CAPACITIES
from ascend_kernels._tiling.program import assign_slots
from ascend_kernels._tiling.steps import Route, Temp, step

# Key: how many 2-byte and 4-byte buffers, smallest layout first. No route needs CANN's layouts 4 and 7.
_LAYOUTS = {1: (0, 0), 5: (1, 0), 2: (0, 1), 3: (2, 0), 6: (1, 1)}
_BITS_COPIED = 8
_MORE_SCRATCH = 9

KEYS = {
    **{key: f"scratch for {two} 2-byte and {four} 4-byte buffers" for key, (two, four) in _LAYOUTS.items()},
    _BITS_COPIED: "bits copied unchanged",
    _MORE_SCRATCH: "more scratch than the other layouts hold",
}
KERNEL = Kernel(
    "cast", (OperandSpec("y", Role.OUT), OperandSpec("x")), KEYS, device_scalars=("rounding_seed",)
)

_FLOAT8 = {"float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_NUMBER = View((), (), "float32", 4)


@functools.cache
def _key(route: Route) -> int:
    if not route:
        return _BITS_COPIED
    slots = assign_slots(route[:-1]).widths
    needs = {
        width: slots.count(width)
        + max(each.temp.planes * each.lanes * (each.temp.width == width) for each in route)
        for width in (2, 4, 8, 16)
    }
    for key, (two, four) in _LAYOUTS.items():
        if needs[2] <= two and needs[4] <= four and needs[8] == needs[16] == 0:
            return key
    return _MORE_SCRATCH


@functools.cache
def _dense(source: str, target: str, rounds: bool, all_lanes: bool) -> Dense | None:
    if source not in TRAINING_FLOATS:
        return None
    variant, widens = TRAINING_FLOATS[source], source != "float32"
    if rounds:
        return Dense(f"{variant}_bf16sr", Temp(3 + widens), has_list_entry=True)
    if target in _FLOAT8 and all_lanes:
        return Dense(f"{variant}_{_FLOAT8[target]}", Temp(1))
    if target in TRAINING_FLOATS:
        through_float = widens and target != "float32" and not all_lanes
        return Dense(f"{variant}_{TRAINING_FLOATS[target]}", Temp(through_float), has_list_entry=True)
    return None


@functools.cache
def _dense_route(route: Route, source_width: int) -> Dense | None:
    """The entry of cast/dense_route.h, if the route suits it."""
    if len(route) > CAPACITIES["cast_dense_route"].steps or any(each.width > 4 for each in route[:-1]):
        return None
    if any(each.wide or each.lanes > 1 for each in route):
        return None
    planes = 3 if any(each.temp.planes for each in route) else min(2, len(route) - 1)
    return Dense("route", Temp(planes), mode=source_width, route=route)


def read_as(source: View, target: str, chip: Chip) -> tuple[View, Route]:
    """The memory to read, and the route from it to plain values of dtype `target`."""
    if source.dtype in COMPLEX_PART and target not in COMPLEX_PART and target != "bool":
        strides = tuple(2 * stride for stride in source.strides)
        source = View(
            source.shape, strides, COMPLEX_PART[source.dtype], source.width // 2, negate=source.negate
        )
    signs = routes.flip_signs(source.dtype, source.conjugate, source.negate)
    return source, signs + routes.convert(source.dtype, target, chip.all_lanes)


def job(x: View | None, y: View, chip: Chip, rounds: bool = False) -> Job:
    """`rounds` asks for stochastic rounding from float32 to bfloat16. None stands for a float32 number."""
    rounds = rounds and not (x and x.dtype == y.dtype)
    source, route = read_as(x or _NUMBER, "float32" if rounds else y.dtype, chip)
    signs = routes.flip_signs(y.dtype, y.conjugate, y.negate)
    route, finish = (route, (step("RoundStochastically"), *signs)) if rounds else (route + signs, ())

    if not (route or finish):
        dense: Dense | None = Dense("copy", only_moves=True)
    elif x is None or x.dtype != source.dtype or x.negate or signs:
        dense = None
    else:
        dense = _dense(x.dtype, y.dtype, rounds, chip.all_lanes)
        if dense is None and not rounds:
            dense = _dense_route(route, x.width)
    dims = normalise(y.shape, (y.strides, broadcast_strides(source, y.shape)), rounds=rounds)
    operands = Operand(y.width), Operand(source.width, route, constant=x is None)
    return Job(KERNEL, _key(route + finish), dims, operands, finish=finish, dense=dense)
