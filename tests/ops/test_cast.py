import functools
import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ascend_kernels as ak
from ascend_kernels._runtime.estimate import plain_launch_us
from counted import CHIPS, estimated
from tensors import ALL, BASE, LAYOUTS, SHAPES, bit_patterns, boundary_lengths, make, name_of, values

pytestmark = pytest.mark.filterwarnings("ignore:.*discards the imaginary part")

NARROW = [dtype for dtype in ALL if dtype.itemsize <= 2]
WIDE_INTEGERS = [torch.int32, torch.uint32, torch.int64, torch.uint64]
ROUTES = [
    (torch.float32, torch.bfloat16),
    (torch.float16, torch.float32),
    (torch.int64, torch.int8),
    (torch.bool, torch.int64),
    (torch.float64, torch.float8_e4m3fn),
    (torch.int8, torch.complex128),
]


@pytest.mark.parametrize("source", NARROW, ids=name_of)
def test_every_bit_pattern_to_every_dtype(target, source):
    for dtype in ALL:
        target.check("cast", bit_patterns(source), dtype, any_nan=dtype != source)


def _near_ties(bits):
    """A tie and its neighbours at every place, below an even, an odd and an all-ones head."""
    found = {0}
    for top, tie in itertools.combinations(range(bits - 1, -1, -1), 2):
        for head in (1 << top, (1 << top) + (2 << tie), (2 << top) - (2 << tie)):
            found.update(head + (1 << tie) + beside for beside in (-1, 0, 1))
    found.update((1 << top) + beside for top in range(bits) for beside in (-1, 0, 1))
    return sorted({value * sign % (1 << bits) for value in found for sign in (1, -1)})


@pytest.mark.parametrize("source", WIDE_INTEGERS, ids=name_of)
def test_wide_integers_at_every_tie(target, source):
    bits = 8 * source.itemsize
    x = torch.tensor(_near_ties(bits), dtype=getattr(torch, f"uint{bits}")).view(source)
    for dtype in ALL:
        target.check("cast", x, dtype, any_nan=True)


@pytest.mark.parametrize("source", [torch.float32, torch.float64], ids=name_of)
def test_wide_floats_at_ties_subnormals_and_extremes(target, source):
    if source == torch.float32:
        digits, exponents, as_bits = 23, range(256), torch.int32
    else:
        exponents = [
            0,
            1,
            *range(1023 - 152, 1023 - 122),
            *range(1023 - 27, 1023 + 67),
            1149,
            1150,
            1151,
            2046,
            2047,
        ]
        digits, as_bits = 52, torch.int64
    ties = {head + (1 << tie) for tie in range(digits) for head in (0, 2 << tie, (1 << digits) - (2 << tie))}
    fractions = {(tie + beside) % (1 << digits) for tie in ties for beside in (-1, 0, 1)} | {0}
    # A tie of fp16 or bf16, just passed by a bit that fp32 drops.
    fractions |= {(1 << digits - kept - 1) + 1 for kept in (2, 3, 7, 10)}
    x = (
        (torch.tensor(exponents)[:, None] << digits | torch.tensor(sorted(fractions)))
        .to(as_bits)
        .view(source)
    )
    for dtype in ALL:
        target.check("cast", torch.stack([x, -x]), dtype, any_nan=dtype != source)


@pytest.mark.parametrize("source", [dtype for dtype in ALL if dtype not in NARROW], ids=name_of)
def test_random_bits_to_every_dtype(target, source):
    for dtype in ALL:
        target.check("cast", make((3001,), source), dtype, any_nan=dtype != source)


@pytest.mark.parametrize("source", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=name_of)
def test_float_to_integer_agrees_with_pytorch_wherever_that_is_defined(target, source):
    x = torch.cat([values((2000,), source), torch.tensor([300.0, -1.5, 40000.0, -0.9], dtype=source)])
    for dtype in (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64):
        assert torch.equal(target.run(ak.cast, x, dtype), x.long().to(dtype))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.int8, [0, -1, 0, -1, 0]),
        (torch.int16, [0, -1, 0, -1, 0]),
        (torch.int32, [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31)]),
        (torch.int64, [0, 2**63 - 1, -(2**63), 2**40, -(2**40)]),
        (torch.uint32, [0, 2**32 - 1, 0, 0, 0]),
        (torch.uint64, [0, 2**64 - 1, 2**63, 2**40, 2**64 - 2**40]),
    ],
    ids=name_of,
)
def test_the_documented_results_where_pytorch_has_none(target, dtype, expected):
    for source in (torch.bfloat16, torch.float32, torch.float64):
        x = torch.tensor([math.nan, math.inf, -math.inf, 2.0**40, -(2.0**40)], dtype=source)
        assert target.run(ak.cast, x, dtype).tolist() == expected


@pytest.mark.parametrize(("source", "dtype"), ROUTES[:4], ids=name_of)
def test_lengths_around_each_boundary(target, source, dtype):
    for length in boundary_lengths(max(source, dtype, key=lambda each: each.itemsize)):
        target.check("cast", values((length,), source, "offset"), dtype)


@pytest.mark.parametrize(("source", "dtype"), ROUTES, ids=name_of)
def test_layouts(target, source, dtype):
    for shape, layout in itertools.product(SHAPES, LAYOUTS):
        x = values(shape, source, layout)
        result = target.check("cast", x, dtype)
        assert result.stride() == x.to(dtype).stride()
        target.check("cast", x[..., :1].expand(shape), dtype)


@pytest.mark.parametrize("dtype", BASE, ids=name_of)
def test_the_same_dtype_is_copied(target, dtype):
    x = target.put(make((2, 3, 4, 5), dtype).contiguous(memory_format=torch.channels_last))
    with target.active():
        y = ak.cast(x, dtype)
    assert y.data_ptr() != x.data_ptr()
    assert y.stride() == x.stride()


def test_losing_the_imaginary_part_warns(target):
    for _ in range(2):
        with pytest.warns(UserWarning, match="discards the imaginary part"):
            target.run(ak.cast, values((4,), torch.complex64), torch.float32)


@pytest.mark.parametrize("source", ALL, ids=name_of)
def test_tiles_that_fill_the_whole_buffer(target, source):
    one_core = target.resized(1, target.chip.buffer_bytes) if target.chip else target
    x = values(((600 << 10) // max(source.itemsize, 2),), source)
    for dtype in (torch.int8, torch.bool, torch.bfloat16, torch.int64):
        one_core.check("cast", x, dtype, any_nan=True)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 2, 3, 4, 6, 12])), max_size=5))
def test_the_result_has_the_strides_that_pytorch_gives(dims):
    x = torch.zeros(128).as_strided([size for size, _ in dims], [stride for _, stride in dims])
    assert ak.cast(x, torch.half).stride() == torch.empty_like(x).stride()


@pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: chip.name)
# Some lie just short of the length at which one more core starts, or just past the longest single tile.
@pytest.mark.parametrize("count", [1, 2600, 4096, 6000, 8192, 8715, 10900, 14563, 16384, 21000])
def test_a_small_contiguous_cast_is_modelled_near_the_built_in(chip, count):
    floats = torch.float16, torch.bfloat16, torch.float32
    dtypes = torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, *floats
    for source, dtype in itertools.permutations(dtypes, 2):
        x = torch.empty(count, dtype=source, device="meta")
        [launch] = estimated(functools.partial(ak.cast, x, dtype), chip).launches
        built_in_us = plain_launch_us(chip, count * (source.itemsize + dtype.itemsize))
        assert launch.sustained_us <= 1.2 * built_in_us, (source, dtype)
