"""The table of dtypes, by PyTorch's names, so that planning needs no torch."""

from typing import Literal, NamedTuple

Kind = Literal["float", "signed", "unsigned", "bool", "complex"]


class Dtype(NamedTuple):
    width: int  # bytes
    kind: Kind
    cann_code: int  # its aclDataType


# The dtypes that cast converts between. Any other dtype can only be moved.
DTYPES = {
    "float16": Dtype(2, "float", 1),
    "bfloat16": Dtype(2, "float", 27),
    "float32": Dtype(4, "float", 0),
    "float64": Dtype(8, "float", 11),
    "float8_e4m3fn": Dtype(1, "float", 36),
    "float8_e5m2": Dtype(1, "float", 35),
    "int8": Dtype(1, "signed", 2),
    "int16": Dtype(2, "signed", 6),
    "int32": Dtype(4, "signed", 3),
    "int64": Dtype(8, "signed", 9),
    "uint8": Dtype(1, "unsigned", 4),
    "uint16": Dtype(2, "unsigned", 7),
    "uint32": Dtype(4, "unsigned", 8),
    "uint64": Dtype(8, "unsigned", 10),
    "bool": Dtype(1, "bool", 12),
    "complex32": Dtype(4, "complex", 33),
    "complex64": Dtype(8, "complex", 16),
    "complex128": Dtype(16, "complex", 17),
}


def _of_kind(kind: Kind) -> tuple[str, ...]:
    return tuple(name for name, dtype in DTYPES.items() if dtype.kind == kind)


CASTABLE = tuple(DTYPES)
FLOATS = _of_kind("float")
SIGNED = _of_kind("signed")
UNSIGNED = _of_kind("unsigned")
INTEGERS = SIGNED + UNSIGNED
COMPLEX_PART = {name: f"float{4 * DTYPES[name].width}" for name in _of_kind("complex")}
WIDTH = {name: dtype.width for name, dtype in DTYPES.items()}

# The floats that models train in, and what the names of entries call them.
TRAINING_FLOATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
