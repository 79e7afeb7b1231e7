import itertools

import pytest
import torch

import ascend_kernels as ak
from tensors import ALL, LAYOUTS, ONE_OF_EACH_WIDTH, SHAPES, boundary_lengths, make, name_of

widths = pytest.mark.parametrize("dtype", ONE_OF_EACH_WIDTH, ids=name_of)
fills = pytest.mark.parametrize("fill", [None, 7])


@widths
def test_lengths_around_each_boundary(target, dtype):
    for length, (shift, fill) in zip(
        boundary_lengths(dtype), itertools.cycle([(1, None), (-33, 7), (9001, None)])
    ):
        target.check("roll", make((length,), dtype, "offset"), shift, 0, fill=fill)


@widths
@fills
def test_layouts_and_every_set_of_dims(target, dtype, fill):
    for shape, layout in itertools.product(SHAPES, LAYOUTS):
        x = make(shape, dtype, layout)
        for count in range(1, len(shape) + 1):
            for dims in itertools.combinations(range(len(shape)), count):
                target.check("roll", x, [(3, -2, 1)[dim] for dim in dims], dims, fill=fill)


@widths
@fills
def test_without_dims_the_flattened_tensor_rolls(target, dtype, fill):
    for shape, layout, shift in itertools.product(SHAPES, LAYOUTS, [-77, 1]):
        target.check("roll", make(shape, dtype, layout), shift, fill=fill)


@fills
def test_every_shift_of_a_small_tensor(target, fill):
    x = make((9, 5, 6), torch.int16, "sliced")
    for shifts in itertools.product(range(-6, 7), range(-7, 8, 2)):
        target.check("roll", x, shifts, (1, -1), fill=fill)


@pytest.mark.parametrize("dtype", ALL, ids=name_of)
def test_every_dtype(target, dtype):
    target.check("roll", make((20, 13), dtype), (2, -3), (0, 1))
    target.check("roll", make((20, 13), dtype), (2, -3), (0, 1), fill=1)


@fills
def test_a_repeated_dim_sums_its_shifts(target, fill):
    target.check("roll", make((6, 10), torch.float32), (7, 1, -9), (1, 0, -1), fill=fill)


@fills
def test_an_expanded_input(target, fill):
    for shape in [(1, 50), (40, 1), (1, 1)]:
        x = make(shape, torch.float16).expand(40, 50)
        target.check("roll", x, (3, -4), (0, 1), fill=fill)
        target.check("roll", x, 77, fill=fill)
    for shift in range(-8, 8):
        target.check("roll", make((2, 1), torch.float16).expand(2, 4), shift, fill=fill)
        target.check("roll", make((2, 1), torch.float16).expand(2, 4), shift, 1, fill=fill)


def test_shifts_near_the_ends_of_int64(target):
    x = make((7, 11), torch.int32)
    for shifts in [(2**63 - 1, -(2**63)), (2**63 - 1, 2**63 - 1), (-(2**63), -(2**63))]:
        assert torch.equal(target.run(ak.roll, x, shifts, (1, 1)), x.roll(sum(shifts) % 11, 1))
        assert torch.equal(target.run(ak.roll, x, shifts[1]), x.roll(shifts[1] % 77))
        assert (target.run(ak.roll, x, shifts, (0, 1), fill=5) == 5).all()


@fills
def test_empty_and_zero_dimensional(target, fill):
    target.check("roll", torch.zeros(2, 0), 3, 1, fill=fill)
    target.check("roll", torch.zeros(0), 3, fill=fill)
    target.check("roll", torch.tensor(2.5), 3, fill=fill)
    target.check("roll", torch.tensor(2.5), 0, fill=fill)


def test_channels_last_is_kept(target):
    x = make((2, 16, 9, 9), torch.float16).contiguous(memory_format=torch.channels_last)
    assert target.check("roll", x, (3, 3), (2, 3)).stride() == x.stride()


def test_other_forms_of_the_arguments(target):
    x = make((4, 6), torch.int32)
    for shifts, dims in [(2, 1), ([2], [1]), ((2,), -1), (torch.Size([2]), (1,))]:
        assert torch.equal(target.run(ak.roll, x, shifts, dims), x.roll(2, 1))
    assert torch.equal(target.run(ak.roll, x, 2, None), x.roll(2))
