"""The two 4-bit formats, as the scalars that their kernels take."""

import itertools
import struct

import numpy

# NF4 is from Dettmers et al., "QLoRA" (2023). The values of both, and their order, are bitsandbytes'.
_NF4 = (
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
)
_FP4_TWELFTHS = (0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3)

# The value of each code.
VALUES = {
    "nf4": numpy.array(_NF4, numpy.float32),
    "fp4": numpy.array(_FP4_TWELFTHS, numpy.float32) / numpy.float32(12),
}

_BIN = 1 << 21  # floats in a bin of block_casts/quantize_4bit.h


def values(quant_type: str) -> bytes:
    """`NibbleValues` of block_casts/dequantize_4bit.h."""
    return VALUES[quant_type].tobytes()


def _intervals(quant_type: str) -> list[tuple[int, int]]:
    """The bits of each interval's last float, and its code. A tie goes down, and NaN to the top."""
    codes = numpy.argsort(VALUES[quant_type], kind="stable")
    ascending = VALUES[quant_type][codes]
    midpoints = ((ascending[:-1] + ascending[1:]) / 2).view(numpy.uint32).tolist()
    order = codes.tolist()
    # The bits of a negative float grow as its value falls.
    inner = [
        (bits - 1, order[index + 1]) if bits >> 31 else (bits, order[index])
        for index, bits in enumerate(midpoints)
    ]
    return sorted([*inner, (0x7FFFFFFF, order[-1]), (0xFF7FFFFF, order[0]), (0xFFFFFFFF, order[-1])])


def intervals(quant_type: str) -> bytes:
    """`CodeIntervals` of block_casts/quantize_4bit.h, which explains the steps and the counts."""
    found, fields = _intervals(quant_type), []
    for (last, code), (_, next_code) in itertools.pairwise([*found, found[0]]):
        step = (next_code - code) % 16 if (last + 1) % _BIN else 1
        fields.append(step << 4 | [step * count % 16 for count in range(16)].index(code))
    return struct.pack("<18I18B", *[last for last, _ in found], *fields)
