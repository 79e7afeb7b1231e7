"""PyTorch's conjugate and negation bits, on either side."""

import itertools

import pytest
import torch

from tensors import make, name_of, values

pytestmark = pytest.mark.filterwarnings("ignore:.*discards the imaginary part")

dtypes = pytest.mark.parametrize(
    "dtype", [torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128], ids=name_of
)


def flagged(shape, dtype, layout="contiguous", seed=0):
    x = values(shape, dtype, layout, seed)
    return [x, torch._neg_view(x), *([x.conj(), torch._neg_view(x.conj())] if x.is_complex() else [])]


@dtypes
def test_assign(target, dtype):
    for ref in flagged((9, 20), dtype, "sliced"):
        target.check("assign", ref, 1.5 - 2j if dtype.is_complex else 1.5)
        for source, shape in itertools.product([dtype, torch.complex64, torch.bfloat16], [(9, 20), ()]):
            for value in flagged(shape, source, "transposed", seed=1):
                target.check("assign", ref, value)


@dtypes
def test_cast_and_roll(target, dtype):
    for x in flagged((9, 20), dtype):
        for result in (dtype, torch.complex64, torch.float32, torch.int32, torch.bool):
            target.check("cast", x, result)
        target.check("roll", x, (2, 3), (0, 1))
        target.check("roll", x, (2, 3), (0, 1), fill=1.5 - 2j if dtype.is_complex else 1.5)


@dtypes
@pytest.mark.parametrize("op", ["masked_fill", "masked_fill_"])
def test_masked_fill(target, op, dtype):
    numbers = [1.5 - 2j if dtype.is_complex else 1.5]
    for x, value in itertools.product(flagged((9, 20), dtype), numbers + flagged((), dtype, seed=2)):
        target.check(op, x, make((9, 20), torch.bool), value)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=name_of)
def test_assign_sub(target, dtype):
    for var, value in itertools.product(flagged((9, 20), dtype), [2.5, *flagged((20,), dtype, seed=1)]):
        target.check("assign_sub", var, value)


def test_the_imaginary_part_of_a_conjugate(target):
    target.check("assign", values((5,), torch.complex64).conj().imag, values((5,), torch.float32))
