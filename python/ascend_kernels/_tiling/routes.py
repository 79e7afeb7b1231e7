"""Routes: the steps that turn one dtype into another. `all_lanes` means the 950's instructions."""

import functools

from ascend_kernels._tiling.dtypes import COMPLEX_PART, FLOATS, INTEGERS, SIGNED, WIDTH
from ascend_kernels._tiling.steps import Route, step

_TO_FLOAT32 = {
    "float16": "HalfToFloat",
    "bfloat16": "Bf16ToFloat",
    "float64": "DoubleToFloat",
    "int16": "I16ToFloat",
    "int32": "I32ToFloat",
    "int64": "I64ToFloat",
    "uint64": "U64ToFloat",
}
_FROM_FLOAT32 = {
    "float16": "FloatToHalf",
    "bfloat16": "FloatToBf16",
    "float64": "FloatToDouble",
    "float8_e4m3fn": "FloatToE4m3",
    "float8_e5m2": "FloatToE5m2",
}
_TO_HALF = {"int8": "I8ToHalf", "uint8": "U8ToHalf", "int16": "I16ToHalf"}
_TO_INT32 = {"float16": "HalfToI32", "bfloat16": "Bf16ToI32", "float32": "FloatToI32"}

# The 950's own casts.
_WIDENING = {
    ("int8", 2): "I8ToI16",
    ("int8", 4): "I8ToI32",
    ("uint8", 2): "U8ToU16",
    ("uint8", 4): "U8ToU32",
    ("int16", 4): "I16ToI32",
    ("uint16", 4): "U16ToU32",
}
_BETWEEN_FLOATS = {
    ("float16", "bfloat16"): "HalfToBf16",
    ("bfloat16", "float16"): "Bf16ToHalf",
    ("float32", "float8_e4m3fn"): "CastToE4m3",
    ("float32", "float8_e5m2"): "CastToE5m2",
    ("float8_e4m3fn", "float32"): "CastFromE4m3",
    ("float8_e5m2", "float32"): "CastFromE5m2",
}


def _steps(*names: str) -> Route:
    return tuple(map(step, names))


def _narrow(width: int, to: int, all_lanes: bool) -> Route:
    """Keep the low bytes."""
    if width == to:
        return ()
    if to > 1 or (all_lanes and width < 8):
        return (step("LowHalf" if width == 2 * to else "LowQuarter", to),)
    if width > 2:
        return _narrow(width, 2, all_lanes) + _narrow(2, 1, all_lanes)
    # A2 reaches bytes only from half.
    return step("ClearHighHalf", 2), *_steps("I16ToHalf", "HalfToU8")


def _from_small_half(to: int) -> Route:
    """Sign-extend a half that holds an 8-bit integer."""
    return _steps(*{1: ["HalfToI8"], 2: ["HalfToI16"], 4: ["HalfToI32"], 8: ["HalfToI32", "I32ToI64"]}[to])


def _resize(source: str, to: int, all_lanes: bool) -> Route:
    """An integer's value, wrapped into `to` bytes."""
    width = WIDTH[source]
    if to <= width:
        return _narrow(width, to, all_lanes)
    if source == "uint32":
        return _steps("ZeroExtend32")
    if to == 8:
        return _resize(source, 4, all_lanes) + _steps("I32ToI64")
    if all_lanes:
        return _steps(_WIDENING[source, to])
    if width == 1:
        return _steps(_TO_HALF[source]) + _from_small_half(to)
    signed = _steps("I16ToFloat", "FloatToI32")
    return signed if source in SIGNED else (*signed, step("ClearHighHalf", 4))


def _to_float32(source: str, all_lanes: bool) -> Route:
    if source == "float32":
        return ()
    if source in _TO_FLOAT32:
        return _steps(_TO_FLOAT32[source])
    if all_lanes and source in FLOATS:
        return _steps(_BETWEEN_FLOATS[source, "float32"])
    if source == "float8_e4m3fn":
        return _resize("uint8", 4, all_lanes) + _steps("E4m3ToFloat")
    if source == "uint32":
        return _resize(source, 8, all_lanes) + _steps("I64ToFloat")
    if source == "uint16" or all_lanes:
        return _resize(source, 4, all_lanes) + _steps("I32ToFloat")
    return convert(source, "float16", all_lanes) + _steps("HalfToFloat")


def _to_float(source: str, target: str, all_lanes: bool) -> Route:
    if all_lanes and (source, target) in _BETWEEN_FLOATS:
        return _steps(_BETWEEN_FLOATS[source, target])
    if target == "float16" and source in _TO_HALF:
        return _steps(_TO_HALF[source])
    if all_lanes and target == "bfloat16" and source in ("int8", "uint8"):
        return _steps(_TO_HALF[source], "HalfToBf16")
    if (source, target) == ("float8_e5m2", "float16"):
        return *_resize("uint8", 2, all_lanes), step("ToHighHalf", 2)
    if target == "float64" and source in INTEGERS and WIDTH[source] >= 4:
        return _resize(source, 8, all_lanes) + _steps("U64ToDouble" if source == "uint64" else "I64ToDouble")
    if target == "float32":
        return _to_float32(source, all_lanes)
    if source == "float32":
        last = step(_FROM_FLOAT32[target])
        return last, *_narrow(last.width, WIDTH[target], all_lanes)
    # Through fp32, and so rounded twice, exactly as PyTorch does it.
    return _to_float32(source, all_lanes) + _to_float("float32", target, all_lanes)


def _float_to_integer(source: str, target: str, all_lanes: bool) -> Route:
    """Truncate, hold within int32 (int64 for targets that int32 cannot cover), then keep the low bits."""
    if target == "uint64":
        return convert(source, "float64", all_lanes) + _steps("DoubleToU64")
    needs_int64 = target in ("int64", "uint32")
    if source == "float64":
        route = _steps("DoubleToI64") if needs_int64 else _steps("DoubleToI64", "I64ToI32")
    elif not needs_int64 and source in _TO_INT32:
        route = _steps(_TO_INT32[source])
    else:
        route = _to_float32(source, all_lanes) + _steps("FloatToI64" if needs_int64 else "FloatToI32")
    return route + _narrow(route[-1].width, WIDTH[target], all_lanes)


def _to_bool(source: str, all_lanes: bool) -> Route:
    width, is_float = WIDTH[source], source in FLOATS
    if width == 1 and is_float:
        return _to_float32(source, all_lanes) + _to_bool("float32", all_lanes)
    if width == 1 and all_lanes:
        return (step("AtMostOne", 1),)
    if width == 1:
        return step("U8ToHalf"), step("AtMostOne", 2), step("HalfToU8")
    if width == 8 and is_float:
        return _steps("OrDoubleHalves") + _to_bool("int32", all_lanes)
    # Read as an integer, the value passes through casts that give 0 only for 0.
    route: Route = (step("DropSign", width),) if is_float else ()
    if all_lanes:
        route += _steps(*{2: ["U16ToU8"], 4: ["U32ToU8"], 8: ["I64ToI32", "U32ToU8"]}[width])
        return *route, step("AtMostOne", 1)
    route += _to_float(f"int{8 * width}", "float16", all_lanes)
    return *route, step("AbsHalf"), step("AtMostOne", 2), step("HalfToU8")


def _from_bool(target: str, all_lanes: bool) -> Route:
    """Any nonzero byte is 1."""
    if all_lanes:
        return step("AtMostOne", 1), *convert("uint8", target, all_lanes)
    rest = _from_small_half(WIDTH[target]) if target in INTEGERS else convert("float16", target, all_lanes)
    return step("U8ToHalf"), step("AtMostOne", 2), *rest


def _in_pairs(route: Route) -> Route:
    return tuple(each._replace(lanes=2) for each in route)


@functools.cache
def convert(source: str, target: str, all_lanes: bool) -> Route:
    """The route from `source` to `target`. The caller reads a complex source's real part by stride."""
    if source == target:
        return ()
    if source in COMPLEX_PART:
        if target == "bool":
            return _in_pairs(_to_bool(COMPLEX_PART[source], all_lanes)) + _to_bool("int16", all_lanes)
        return _in_pairs(convert(COMPLEX_PART[source], COMPLEX_PART[target], all_lanes))
    if target in COMPLEX_PART:
        width = WIDTH[target] // 2
        pad = _steps("ZeroExtend64") if width == 8 else _resize(f"uint{8 * width}", 2 * width, all_lanes)
        return convert(source, COMPLEX_PART[target], all_lanes) + pad
    if target == "bool":
        return _to_bool(source, all_lanes)
    if source == "bool":
        return _from_bool(target, all_lanes)
    if target in FLOATS:
        return _to_float(source, target, all_lanes)
    if source in FLOATS:
        return _float_to_integer(source, target, all_lanes)
    return _resize(source, WIDTH[target], all_lanes)


def flip_signs(dtype: str, conjugate: bool, negate: bool) -> Route:
    """Apply, or undo, PyTorch's lazy conjugate and negation bits."""
    if not (conjugate or negate):
        return ()
    name = "Negate" if not conjugate else "NegateReal" if negate else "NegateImaginary"
    route = (step(name, WIDTH[COMPLEX_PART.get(dtype, dtype)]),)
    return _in_pairs(route) if dtype in COMPLEX_PART else route
