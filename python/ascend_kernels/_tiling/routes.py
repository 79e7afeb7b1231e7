"""Routes: the chain of vector steps that turns one dtype into another on a given architecture.

Step names are those of common/steps.h. `native` means the 950's wider set of instructions.
"""

import functools
from typing import NamedTuple

from ascend_kernels._tiling.dtypes import COMPLEX_PART, FLOATS, INTEGERS, SIGNED, WIDTH


class Op(NamedTuple):
    name: str
    width: int  # bytes of each resulting value
    lanes: int = 1  # values in an element
    in_place: bool = False
    planes: int = 0  # temporary arrays that it needs, each with one entry a value
    plane_width: int = 4


Steps = tuple[Op, ...]

# What int64.h and float64.h may use.
WORD_PLANES = 9

_TO_FLOAT32 = {
    "float16": Op("HalfToFloat", 4),
    "bfloat16": Op("Bf16ToFloat", 4),
    "float64": Op("DoubleToFloat", 4, planes=WORD_PLANES),
    "int16": Op("I16ToFloat", 4),
    "int32": Op("I32ToFloat", 4, in_place=True),
    "int64": Op("I64ToFloat", 4),
    "uint64": Op("U64ToFloat", 4, planes=WORD_PLANES),
}
_FROM_FLOAT32 = {
    "float16": Op("FloatToHalf", 2),
    "bfloat16": Op("FloatToBf16", 2),
    "float64": Op("FloatToDouble", 8, planes=WORD_PLANES),
    "float8_e4m3fn": Op("FloatToE4m3", 4, planes=3),
    "float8_e5m2": Op("FloatToE5m2", 4, planes=3),
}
_TO_HALF = {"int8": Op("I8ToHalf", 2), "uint8": Op("U8ToHalf", 2), "int16": Op("I16ToHalf", 2, in_place=True)}
_TO_INT32 = {
    "float16": Op("HalfToI32", 4),
    "bfloat16": Op("Bf16ToI32", 4),
    "float32": Op("FloatToI32", 4, in_place=True),
}
_NATIVE_WIDENING = {
    ("int8", 2): "I8ToI16",
    ("int8", 4): "I8ToI32",
    ("uint8", 2): "U8ToU16",
    ("uint8", 4): "U8ToU32",
    ("int16", 4): "I16ToI32",
    ("uint16", 4): "U16ToU32",
}
BYTE_TO_HALF = _TO_HALF["uint8"]
HALF_TO_BYTE = Op("HalfToU8", 1)
_SIGN_EXTEND = Op("I32ToI64", 8)
_HALF_AT_MOST_ONE = Op("AtMostOne", 2, in_place=True)
_BYTE_AT_MOST_ONE = Op("AtMostOne", 1, in_place=True)


def _narrow(width: int, to: int, native: bool) -> Steps:
    """Keep the low bytes."""
    if width == to:
        return ()
    if to > 1 or (native and width < 8):
        return (Op("LowHalf" if width == 2 * to else "LowQuarter", to),)
    if width > 2:
        return _narrow(width, 2, native) + _narrow(2, 1, native)
    # A2 reaches bytes only from half.
    return Op("ClearHighHalf", 2, in_place=True), _TO_HALF["int16"], HALF_TO_BYTE


def _from_small_half(to: int) -> Steps:
    """Sign-extend a half that holds an 8-bit integer."""
    if to == 8:
        return _TO_INT32["float16"], _SIGN_EXTEND
    return ({1: Op("HalfToI8", 1), 2: Op("HalfToI16", 2, in_place=True), 4: _TO_INT32["float16"]}[to],)


def _resize(source: str, to: int, native: bool) -> Steps:
    """An integer's value, wrapped into `to` bytes."""
    width = WIDTH[source]
    if to <= width:
        return _narrow(width, to, native)
    if source == "uint32":
        return (Op("ZeroExtend32", 8),)
    if to == 8:
        return (*_resize(source, 4, native), _SIGN_EXTEND)
    if native:
        return (Op(_NATIVE_WIDENING[source, to], to),)
    if width == 1:
        return (_TO_HALF[source], *_from_small_half(to))
    signed = _TO_FLOAT32["int16"], _TO_INT32["float32"]
    return signed if source in SIGNED else (*signed, Op("ClearHighHalf", 4, in_place=True))


def _to_float32(source: str, native: bool) -> Steps:
    if source == "float32":
        return ()
    if source in _TO_FLOAT32:
        return (_TO_FLOAT32[source],)
    if source == "float8_e4m3fn":
        return (*_resize("uint8", 4, native), Op("E4m3ToFloat", 4, planes=3))
    if source == "uint32":
        return (*_resize(source, 8, native), _TO_FLOAT32["int64"])
    if source == "uint16" or (native and source in INTEGERS):
        return (*_resize(source, 4, native), _TO_FLOAT32["int32"])
    return (*convert(source, "float16", native), _TO_FLOAT32["float16"])


def _to_float(source: str, target: str, native: bool) -> Steps:
    if target == "float16" and source in _TO_HALF:
        return (_TO_HALF[source],)
    if (source, target) == ("float8_e5m2", "float16"):
        return (*_resize("uint8", 2, native), Op("ToHighHalf", 2, in_place=True))
    if native and {source, target} == {"float16", "bfloat16"}:
        return (Op("HalfToBf16" if source == "float16" else "Bf16ToHalf", 2, in_place=True),)
    if target == "float64" and source in INTEGERS and WIDTH[source] >= 4:
        widen = Op("U64ToDouble" if source == "uint64" else "I64ToDouble", 8, planes=WORD_PLANES)
        return (*_resize(source, 8, native), widen)
    # Through fp32, and so rounded twice, exactly as PyTorch does it.
    steps = _to_float32(source, native)
    if target == "float32":
        return steps
    last = _FROM_FLOAT32[target]
    return (*steps, last, *_narrow(last.width, WIDTH[target], native))


def _float_to_integer(source: str, target: str, native: bool) -> Steps:
    """Truncate, hold within int32 (int64 for targets that int32 cannot cover), then keep the low bits."""
    if target == "uint64":
        return (*convert(source, "float64", native), Op("DoubleToU64", 8, planes=WORD_PLANES))
    wide = target in ("int64", "uint32")
    steps: Steps
    if source == "float64":
        steps = (Op("DoubleToI64", 8, planes=WORD_PLANES), *(() if wide else (Op("I64ToI32", 4),)))
    elif not wide and source in _TO_INT32:
        steps = (_TO_INT32[source],)
    else:
        steps = (*_to_float32(source, native), Op("FloatToI64", 8) if wide else _TO_INT32["float32"])
    return steps + _narrow(steps[-1].width, WIDTH[target], native)


def _to_bool(source: str, native: bool) -> Steps:
    width, is_float = WIDTH[source], source in FLOATS
    if width == 1 and is_float:
        return _to_float32(source, native) + _to_bool("float32", native)
    if width == 1:
        return (_BYTE_AT_MOST_ONE,) if native else (BYTE_TO_HALF, _HALF_AT_MOST_ONE, HALF_TO_BYTE)
    if width == 8 and is_float:
        return (Op("FoldDouble", 4, planes=1), *_to_bool("int32", native))
    steps: Steps = (Op("DropSign", width, in_place=True),) if is_float else ()
    if width > 2:
        steps += (Op(f"Fold{8 * width}", 2, planes=width // 4, plane_width=2),)
    return (*steps, _TO_HALF["int16"], Op("AbsHalf", 2, in_place=True), _HALF_AT_MOST_ONE, HALF_TO_BYTE)


def _from_bool(target: str, native: bool) -> Steps:
    """Any nonzero byte is 1."""
    if native:
        return (_BYTE_AT_MOST_ONE, *convert("uint8", target, native))
    rest = _from_small_half(WIDTH[target]) if target in INTEGERS else convert("float16", target, native)
    return (BYTE_TO_HALF, _HALF_AT_MOST_ONE, *rest)


def _in_pairs(steps: Steps) -> Steps:
    return tuple(op._replace(lanes=2) for op in steps)


@functools.cache
def convert(source: str, target: str, native: bool) -> Steps:
    """The route from `source` to `target`. The caller reads a complex source's real part by stride."""
    if source == target:
        return ()
    if source in COMPLEX_PART:
        if target == "bool":
            return _in_pairs(_to_bool(COMPLEX_PART[source], native)) + _to_bool("int16", native)
        return _in_pairs(convert(COMPLEX_PART[source], COMPLEX_PART[target], native))
    if target in COMPLEX_PART:
        width = WIDTH[target] // 2
        pad = (
            (Op("ZeroExtend64", 16, planes=8),)
            if width == 8
            else _resize(f"uint{8 * width}", 2 * width, native)
        )
        return convert(source, COMPLEX_PART[target], native) + pad
    if target == "bool":
        return _to_bool(source, native)
    if source == "bool":
        return _from_bool(target, native)
    if target in FLOATS:
        return _to_float(source, target, native)
    if source in FLOATS:
        return _float_to_integer(source, target, native)
    return _resize(source, WIDTH[target], native)


def flip_signs(dtype: str, conjugate: bool, negate: bool) -> Steps:
    """Apply, or undo, PyTorch's lazy conjugate and negation bits."""
    if not (conjugate or negate):
        return ()
    lanes = 2 if dtype in COMPLEX_PART else 1
    width = WIDTH[dtype] // lanes
    name = "Negate" if not conjugate else "NegateReal" if negate else "NegateImaginary"
    return (Op(name, width, lanes, in_place=True, planes=1, plane_width=width),)


@functools.cache
def keep_mask(width: int, invert: bool, native: bool) -> Steps:
    """From mask bytes to `width` bytes of all ones where the element is kept, and zeros where not."""
    flip = (Op("Invert", 1 if native else min(width, 4), in_place=True),) if invert else ()
    if native:
        steps = (
            _BYTE_AT_MOST_ONE,
            Op("Decrement", 1, in_place=True),
            *flip,
            *_resize("int8", min(width, 4), True),
        )
    else:
        flags = BYTE_TO_HALF, _HALF_AT_MOST_ONE, Op("Decrement", 2, in_place=True)
        steps = (*flags, *_from_small_half(min(width, 4)), *flip)
    return steps + (_SIGN_EXTEND, _SIGN_EXTEND._replace(lanes=2))[: width // 8]
