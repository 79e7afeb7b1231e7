import itertools
import math

import pytest
import torch

import ascend_kernels as ak
from tensors import (
    ALL,
    BASE,
    LAYOUTS,
    ONE_OF_EACH_WIDTH,
    SHAPES,
    boundary_lengths,
    broadcast_shapes,
    make,
    name_of,
    values,
)

widths = pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH, ids=name_of)


@widths
def test_lengths_around_each_boundary(target, dtype):
    for length in boundary_lengths(dtype):
        target.check("assign", make((length,), dtype, "offset"), make((length,), dtype, seed=1))
        target.check("assign", make((length,), dtype, "offset"), 7)


@widths
def test_every_pair_of_layouts(target, dtype):
    for shape, into, source in itertools.product(SHAPES, LAYOUTS, LAYOUTS):
        target.check("assign", make(shape, dtype, into), make(shape, dtype, source, seed=1))


@widths
def test_broadcast_values(target, dtype):
    for shape, layout in itertools.product(SHAPES, LAYOUTS):
        for smaller in broadcast_shapes(shape):
            target.check("assign", make(shape, dtype, layout), make(smaller, dtype, layout, seed=1))


@pytest.mark.parametrize("dtype", [*ALL, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz], ids=name_of)
def test_any_dtype_is_moved(target, dtype):
    target.check("assign", make((9, 31), dtype, "sliced"), make((9, 31), dtype, "transposed", seed=1))
    target.check("assign", make((9, 31), dtype, "sliced"), make((), dtype, seed=1))


@pytest.mark.parametrize("dtype", ALL, ids=name_of)
def test_numbers(target, dtype):
    numbers = [0, 1, True, 100, 2.7]
    if dtype.is_signed:
        numbers += [-2.7, -0.0, -100]
    if dtype.is_floating_point or dtype.is_complex:
        numbers += [1e-7, 1 + 2**-11 + 2**-30, 0.1, math.nan]
    if dtype.is_complex:
        numbers += [1.5 - 2j, complex(-0.0, -0.0)]
    for number in numbers:
        target.check("assign", make((3, 11), dtype, "sliced"), number, any_nan=True)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        (torch.int64, 2**53 + 1),
        (torch.int64, -(2**63)),
        (torch.uint64, 2**64 - 1),
        (torch.uint8, -255),
        (torch.float32, 2**60 + 2**36 + 1),
        (torch.float32, 1e-45),
        (torch.float64, 5e-324),
        (torch.bfloat16, 2**24 + 2**16 + 1),
        (torch.float16, -65504),
        (torch.float16, -math.inf),
        (torch.float8_e5m2, math.inf),
        (torch.float8_e4m3fn, 448),
    ],
    ids=name_of,
)
def test_extreme_numbers(target, dtype, number):
    if number == 2**64 - 1 and torch.__version__ < "2.8":
        pytest.skip("torch 2.7 cannot pass this number to a custom op")
    target.check("assign", make((5,), dtype), number)


@pytest.mark.parametrize("dtype", BASE, ids=name_of)
def test_converts_with_any_layout(target, dtype):
    for source, layout in itertools.product(BASE, LAYOUTS):
        target.check("assign", make((37, 70), dtype, "sliced"), values((37, 70), source, layout))
    for source, shape in itertools.product(BASE, broadcast_shapes((37, 160))):
        target.check("assign", make((37, 160), dtype, "offset"), values(shape, source))


def test_a_number_may_fill_an_expanded_tensor(target):
    target.check("assign", make((4, 1, 6), torch.float32).expand(4, 5, 6), 3)


def test_views_of_one_storage_that_do_not_overlap(target):
    x = make((40, 64), torch.int32)
    for ref, value in [
        (x, x),
        (x[:20], x[20:]),
        (x[:, ::2], x[:, 1::2]),
        (x[:, :32], x[:, 32:]),
        (x[1:], x[0]),
    ]:
        target.check("assign", ref, value)


def test_copies_large_enough_to_go_round_the_cache(target):
    for layout in ("contiguous", "offset", "sliced"):
        target.check(
            "assign", make((4200, 1001), torch.int32, layout), make((4200, 1001), torch.int32, seed=1)
        )
    target.check("roll", make((4200, 1001), torch.int32), (3, 70), (0, 1), fill=5)


def test_returns_ref(target):
    ref = target.put(torch.zeros(3))
    with target.active():
        assert ak.assign(ref, 1) is ref
        assert torch.ops.ascend_kernels.assign(ref, 1) is None
