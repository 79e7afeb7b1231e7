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
    bit_patterns,
    boundary_lengths,
    broadcast_shapes,
    make,
    name_of,
    values,
)

widths = pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH, ids=name_of)
both_forms = pytest.mark.parametrize("op", ["masked_fill", "masked_fill_"])


def mask_of(shape, layout="contiguous"):
    return make(shape, torch.bool, layout, seed=1)


@widths
def test_lengths_around_each_boundary(target, dtype):
    for length in boundary_lengths(dtype):
        target.check("masked_fill_", make((length,), dtype, "offset"), mask_of((length,)), 7)


@widths
def test_every_pair_of_layouts(target, dtype):
    forms = itertools.cycle(["masked_fill", "masked_fill_", "masked_fill_"])
    for shape, of_x, of_mask in itertools.product(SHAPES, LAYOUTS, LAYOUTS):
        target.check(next(forms), make(shape, dtype, of_x), mask_of(shape, of_mask), 7)


@widths
def test_broadcast_masks(target, dtype):
    for shape, layout in itertools.product(SHAPES, LAYOUTS):
        for smaller in broadcast_shapes(shape):
            x, mask = make(shape, dtype, layout), mask_of(smaller, layout)
            target.check("masked_fill_", x, mask, make((), dtype, seed=2), invert=True)


@widths
def test_x_broadcasts_too(target, dtype):
    for of_x, of_mask in itertools.product(broadcast_shapes((5, 33, 70)), repeat=2):
        result = target.check("masked_fill", make(of_x, dtype), mask_of(of_mask), 7)
        assert result.is_contiguous()


@both_forms
@pytest.mark.parametrize("dtype", ALL, ids=name_of)
def test_every_dtype_and_mask_byte(target, op, dtype):
    for value, invert in itertools.product([0, 3, make((), dtype, seed=5)], [False, True]):
        target.check(op, make((3, 256), dtype), bit_patterns(torch.bool), value, invert=invert)


@both_forms
@pytest.mark.parametrize("dtype", [*BASE, torch.float64, torch.complex64], ids=name_of)
def test_agrees_with_the_built_in(target, op, dtype):
    x, mask = values((7, 45), dtype).clone(), mask_of((7, 45)).clone()
    for value in [2.7, True, 100, torch.tensor(5.5), torch.tensor(3, dtype=torch.int8)]:
        assert torch.equal(target.run(getattr(ak, op), x, mask, value), x.masked_fill(mask, value))


@pytest.mark.parametrize("value", [-math.inf, -0.0, torch.finfo(torch.bfloat16).min])
def test_attention_fill_values(target, value):
    causal = torch.ones(40, 40, dtype=torch.bool).triu(1)
    target.check("masked_fill", make((2, 3, 40, 40), torch.bfloat16), causal, value)


def test_the_value_may_be_an_element_of_x(target):
    x = make((40000,), torch.float32)
    target.check("masked_fill_", x, mask_of((40000,)), x[1234])


def test_a_bool_tensor_may_be_its_own_mask(target):
    x = mask_of((50, 70))
    target.check("masked_fill_", x, x, False)
