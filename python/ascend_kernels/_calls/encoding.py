"""Python numbers as the bytes that a kernel takes: the scalars of common/tiling.h.

The bytes depend on nothing but the arguments, not even on the floating-point mode, because they are cached.
"""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ascend_kernels._calls.operands import Number, require_dtype
from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.dtypes import CASTABLE, COMPLEX_PART, FLOATS, SIGNED, WIDTH
from ascend_kernels._tiling.job import View

# Takes a call's numbers by name, and returns their bytes or refuses them. Trailing zeros may be left off.
Encoder: TypeAlias = Callable[..., bytes]


@functools.cache
def encoder(function: Encoder, *dtypes_and_flags: Any) -> Encoder:
    """Bind `function`'s first arguments. Equal ones give the same object, by which its results are cached."""
    return functools.partial(function, *dtypes_and_flags)


NO_NUMBERS = encoder(lambda: b"")


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    largest: float
    overflow_code: int


_FORMATS = {
    "float32": _Format(23, 127, 3.4028234663852886e38, 0x7F800000),
    "float16": _Format(10, 15, 65504.0, 0x7C00),
    "bfloat16": _Format(7, 127, 3.3895313892515355e38, 0x7F80),
    "float8_e5m2": _Format(2, 15, 57344.0, 0x7C),
    "float8_e4m3fn": _Format(3, 7, 448.0, 0x7E),
}


def _float_code(value: float, dtype: str) -> int:
    """Round to nearest even."""
    fraction_bits, bias, _, overflow_code = _FORMATS[dtype]
    sign_bit = 1 << (8 * WIDTH[dtype] - 1)
    if math.isnan(value):
        code = overflow_code | 1 << (fraction_bits - 1) if WIDTH[dtype] > 1 else 0x7F
    elif math.isinf(value) or value == 0:
        code = overflow_code if value else 0
    else:
        exponent = max(math.frexp(value)[1] - 1, 1 - bias)
        digits = round(math.ldexp(abs(value), fraction_bits - exponent))
        code = min(((exponent + bias - 1) << fraction_bits) + digits, overflow_code)
    return code | sign_bit * (math.copysign(1, value) < 0)


def _single_value(code: int) -> float:
    """The value of fp32 bits. The processor would give 0 for a subnormal under `set_flush_denormal`."""
    if code & 0x7F800000:
        return float(struct.unpack("<f", code.to_bytes(4, "little"))[0])
    return math.copysign(math.ldexp(code & 0x7FFFFF, -149), -(code >> 31))


def _is_zero(value: Number) -> bool:
    """By its bits, for the same reason."""
    return not any(struct.pack("<2d", abs(value.real), abs(value.imag)))


def float_bytes(value: float, dtype: str) -> bytes:
    if dtype == "float64":
        return struct.pack("<d", value)
    if isinstance(value, int) and abs(value) >> 53:
        # Keep a trace of the bits that a double drops, so that fp32 is rounded to only once.
        value = (value >> 11 | bool(value & 0x7FF)) << 11
    single = _single_value(_float_code(float(value), "float32"))
    # PyTorch reaches the narrower types through fp32.
    return _float_code(single, dtype).to_bytes(WIDTH[dtype], "little")


def _element_bytes(value: Number, dtype: str, conjugate: bool, negate: bool) -> bytes:
    if dtype in COMPLEX_PART:
        part = COMPLEX_PART[dtype]
        return _element_bytes(value.real, part, False, negate) + _element_bytes(
            value.imag, part, False, negate != conjugate
        )
    if dtype == "bool":
        return bytes([not _is_zero(value)])
    if dtype in FLOATS:
        bits = float_bytes(value.real, dtype)
        return bits[:-1] + bytes([bits[-1] ^ 0x80 * negate])
    return (int(value.real) % (1 << 8 * WIDTH[dtype])).to_bytes(WIDTH[dtype], "little")


def _overflows(value: Number, dtype: str) -> bool:
    """PyTorch's test for a scalar argument."""
    if dtype in COMPLEX_PART:
        return _overflows(value.real, COMPLEX_PART[dtype]) or _overflows(value.imag, COMPLEX_PART[dtype])
    if dtype == "bool":
        return False
    if not _is_zero(value.imag):
        return True
    real = value.real
    if dtype in FLOATS:
        if math.isinf(real):
            return dtype == "float8_e4m3fn"
        return dtype in _FORMATS and abs(real) > _FORMATS[dtype].largest
    count = 256 ** WIDTH[dtype]
    if dtype in SIGNED:
        return not -count // 2 <= real <= count // 2 - 1
    # A negative integer wraps into an unsigned type.
    return not (1 - count if isinstance(real, int) else 0) <= real <= count - 1


def require_in_range(name: str, value: Number, dtype: str, negated: bool = False) -> None:
    if _overflows(-value if negated else value, dtype):
        raise Refusal(RuntimeError, f"{name} {value!r} cannot be converted to type {dtype} without overflow")


def constant(
    name: str, value: Number, dtype: str, conjugate: bool = False, negate: bool = False, checked: bool = True
) -> bytes:
    """The bits that a tensor with these lazy flags stores for `value`."""
    require_dtype(f"the tensor that takes the number {name}", dtype, CASTABLE)
    if checked:
        require_in_range(name, value, dtype)
    return _element_bytes(value, dtype, conjugate, negate) * (16 // WIDTH[dtype])


def _encode_value(dtype: str, conjugate: bool, negate: bool, value: Number) -> bytes:
    return constant("value", value, dtype, conjugate, negate)


def value_encoder(destination: View) -> Encoder:
    """For an op that stores its argument `value` in `destination`."""
    return encoder(_encode_value, destination.dtype, destination.conjugate, destination.negate)


def alpha(value: Number, dtype: str) -> bytes:
    """Floats are scaled in fp32, and integers in 64 bits."""
    return _element_bytes(value, "float32" if dtype in FLOATS else "int64", False, False)


def seed_bytes(seed: int) -> bytes:
    return (seed % 2**64).to_bytes(8, "little")
