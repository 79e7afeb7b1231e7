"""The table of steps. A step is one operation of the vector pipe on a whole tile.

The names are those of common/steps.h. The simulator's own table of legal instructions is kept apart, so that
it can catch a mistake here.
"""

from typing import NamedTuple


class Temp(NamedTuple):
    """Room that lasts for one step: some arrays, each with an entry of `width` bytes for every value."""

    planes: int = 0
    width: int = 4


class Step(NamedTuple):
    name: str
    width: int  # bytes of each resulting value
    lanes: int = 1  # values in an element
    in_place: bool = False  # it may write over its source
    temp: Temp = Temp()
    wide: bool = False  # only the wide and general entries have its code


# The steps that take an operand from one dtype to another.
Route = tuple[Step, ...]

_ANY = 0  # A width that the caller gives.

STEPS = {
    step.name: step
    for step in (
        # One Cast each, on both chips.
        *(Step(name, 1) for name in ("HalfToI8", "HalfToU8")),
        *(Step(name, 2) for name in ("I8ToHalf", "U8ToHalf", "FloatToHalf", "FloatToBf16")),
        *(Step(name, 2, in_place=True) for name in ("I16ToHalf", "HalfToI16")),
        *(Step(name, 4) for name in ("I16ToFloat", "I64ToFloat", "HalfToFloat", "Bf16ToFloat")),
        *(Step(name, 4) for name in ("I64ToI32", "HalfToI32", "Bf16ToI32")),
        *(Step(name, 4, in_place=True) for name in ("I32ToFloat", "FloatToI32")),
        *(Step(name, 8) for name in ("I32ToI64", "FloatToI64")),
        # The 950's own.
        *(Step(name, 1) for name in ("U16ToU8", "U32ToU8")),
        *(Step(name, 2) for name in ("I8ToI16", "U8ToU16")),
        *(Step(name, 2, in_place=True) for name in ("HalfToBf16", "Bf16ToHalf")),
        *(Step(name, 4) for name in ("I8ToI32", "U8ToU32", "I16ToI32", "U16ToU32")),
        *(Step(name, 4) for name in ("CastFromE4m3", "CastFromE5m2")),
        Step("CastToE4m3", 1, temp=Temp(1)),
        Step("CastToE5m2", 1),
        # On the bits of a value.
        *(Step(name, _ANY, in_place=True) for name in ("ClearHighHalf", "ToHighHalf", "DropSign")),
        *(Step(name, _ANY) for name in ("LowHalf", "LowQuarter")),
        Step("ZeroExtend32", 8),
        Step("ZeroExtend64", 16, temp=Temp(8), wide=True),
        Step("OrDoubleHalves", 4, temp=Temp(1), wide=True),
        *(
            Step(name, _ANY, in_place=True, temp=Temp(1, _ANY), wide=True)
            for name in ("Negate", "NegateReal", "NegateImaginary")
        ),
        # Arithmetic.
        Step("AbsHalf", 2, in_place=True),
        Step("AtMostOne", _ANY, in_place=True),
        Step("ScaleInteger", _ANY, in_place=True),
        Step("ScaleInt64", 8, in_place=True, temp=Temp(6), wide=True),
        Step("RoundStochastically", 2, temp=Temp(3)),
        Step("Body", _ANY),
        # Conversions that A2 has no instruction for. They compute on planes of 32-bit words.
        *(Step(name, 4, temp=Temp(3), wide=True) for name in ("E4m3ToFloat", "FloatToE4m3", "FloatToE5m2")),
        Step("DoubleToFloat", 4, temp=Temp(7), wide=True),
        Step("FloatToDouble", 8, temp=Temp(6), wide=True),
        *(Step(name, 8, temp=Temp(8), wide=True) for name in ("DoubleToI64", "DoubleToU64")),
        *(Step(name, 8, temp=Temp(7), wide=True) for name in ("I64ToDouble", "U64ToDouble")),
        Step("U64ToFloat", 4, temp=Temp(9), wide=True),
        # See rearrangements.py.
        *(
            Step(name, _ANY)
            for name in ("AppendFill", "Gather", "Broadcast", "Repeat", "Spread", "Transpose")
        ),
    )
}


def step(name: str, width: int = _ANY) -> Step:
    found = STEPS[name]
    if found.width != _ANY:
        return found
    return found._replace(width=width, temp=Temp(found.temp.planes, found.temp.width or width))
