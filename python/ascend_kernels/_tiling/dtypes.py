"""Dtypes by PyTorch's names, so that planning needs no torch."""

BASE = ("float16", "bfloat16", "float32", "int8", "uint8", "int16", "int32", "int64", "bool")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
FLOATS = ("float16", "bfloat16", "float32", "float64", *FLOAT8)
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
COMPLEX_PART = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}

# What cast converts between. Any other dtype can only be moved.
CASTABLE = (*FLOATS, *INTEGERS, "bool", *COMPLEX_PART)

WIDTH = {
    **dict.fromkeys(("int8", "uint8", "bool", *FLOAT8), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32", "complex32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}
