import itertools
import math

import pytest
import torch

import ascend_kernels as ak
from tensors import (
    FLOATS,
    INTEGERS,
    LAYOUTS,
    SHAPES,
    bit_patterns,
    boundary_lengths,
    broadcast_shapes,
    make,
    name_of,
    values,
)

dtypes = pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=name_of)
widths = pytest.mark.parametrize(
    "dtype", [torch.int8, torch.bfloat16, torch.float32, torch.int64], ids=name_of
)


@dtypes
def test_lengths_around_each_boundary(target, dtype):
    for length in boundary_lengths(dtype):
        var, value = make((length,), dtype, "offset"), make((length,), dtype, seed=1)
        target.check("assign_sub", var, value, any_nan=True)


@widths
def test_every_pair_of_layouts(target, dtype):
    for shape, into, source in itertools.product(SHAPES, LAYOUTS, LAYOUTS):
        target.check("assign_sub", values(shape, dtype, into), values(shape, dtype, source, seed=1))


@widths
def test_broadcast_values(target, dtype):
    for shape, layout in itertools.product(SHAPES, LAYOUTS):
        for smaller in broadcast_shapes(shape):
            var, value = values(shape, dtype, layout), values(smaller, dtype, layout, seed=1)
            target.check("assign_sub", var, value, alpha=3)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=name_of)
@pytest.mark.parametrize("alpha", [1, 0, 3, -127])
def test_every_pair_of_bytes(target, dtype, alpha):
    every = bit_patterns(dtype)
    target.check("assign_sub", every.repeat(256), every.repeat_interleave(256), alpha=alpha)


@pytest.mark.parametrize("alpha", [1, -1, 0xFFFF, 2**31, 2**32 - 1, -(2**47) - 12345, 2**63 - 1])
def test_int64_borrows_and_carries(target, alpha):
    words = [0, 1, 0xFFFF, 0x10000, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1]
    edges = torch.tensor([high << 32 | low for high in words for low in words], dtype=torch.uint64).long()
    target.check("assign_sub", edges.repeat(len(edges)), edges.repeat_interleave(len(edges)), alpha=alpha)
    target.check("assign_sub", make((5000,), torch.int64), make((5000,), torch.int64, seed=1), alpha=alpha)


@dtypes
def test_mixed_dtypes_take_one_launch(target, dtype):
    sources = INTEGERS + FLOATS if dtype.is_floating_point else INTEGERS
    for source, shape, alpha in itertools.product(sources, [(33, 40), (33, 1), ()], [1, 2]):
        var, value = make((33, 40), dtype), make(shape, source, seed=1)
        target.check("assign_sub", var, value, alpha=alpha, any_nan=True)
        if target.chip:
            with target.active() as run:
                ak.assign_sub(var, value, alpha=alpha)
            assert len(run.launches) == 1


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("alpha", [0.01, -1e-8, 1e5, 0, -0.0, math.inf])
def test_float_alpha_is_applied_in_fp32(target, dtype, alpha):
    for source in FLOATS:
        var, value = make((3000,), dtype), make((3000,), source, seed=1)
        target.check("assign_sub", var, value, alpha=alpha, any_nan=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_float_alpha_is_close_to_exact(target, dtype):
    var, value = values((3000,), dtype), values((3000,), dtype, seed=1)
    result = target.run(ak.assign_sub, var, value, alpha=0.37)
    exact = var.double() - 0.37 * value.double()
    bound = exact.abs() * torch.finfo(dtype).eps / 2 + value.double().abs() * 2**-23
    assert ((result.double() - exact).abs() <= bound).all()


@dtypes
def test_numbers(target, dtype):
    numbers = [0, 3, -7, 300, 2**40 + 1] + [1.001, -0.0, 1e-3, 1e9] * dtype.is_floating_point
    for number, alpha in itertools.product(numbers, [1, 2]):
        target.check("assign_sub", values((5, 21), dtype, "sliced"), number, alpha=alpha, any_nan=True)


@dtypes
def test_a_tensor_minus_itself(target, dtype):
    x = values((50, 70), dtype, "sliced")
    target.check("assign_sub", x, x, alpha=2)
