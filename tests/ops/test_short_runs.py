"""Layouts with short runs, for which the planner and the kernels take ways of their own."""

import pytest
import torch

from tensors import make, name_of, strided

narrow = pytest.mark.parametrize("dtype", [torch.uint8, torch.half], ids=name_of)


@narrow
@pytest.mark.parametrize("row", [2, 4, 6, 12])
@pytest.mark.parametrize("offset", [0, 1])
def test_elements_that_move_together_may_lie_at_any_address(target, dtype, row, offset):
    packed = strided((300, row), (row, 1), dtype, offset, seed=1)
    for pitch in row + 2, row + 4:
        target.check("assign", strided((300, row), (pitch, 1), dtype, offset), packed)
    target.check("assign", packed, strided((1, row), (row, 1), dtype, offset))
    for shift, fill in (2, None), (-4, 7):
        target.check("roll", packed, shift, 1, fill=fill)


@pytest.mark.parametrize("fill", [None, 7])
def test_a_flat_roll_of_a_permuted_tensor_may_wrap_anywhere(target, fill):
    x = make((2, 3, 5, 40), torch.int16).permute(0, 2, 3, 1)
    for machine in target, target.resized(3, 24 << 10):
        for shift in 1, 2, 3, 119, 120, 121, 599, 600, 602, -1, -362:
            machine.check("roll", x, shift, fill=fill)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.float], ids=name_of)
@pytest.mark.parametrize(("rows", "columns"), [(16, 700), (700, 16), (49, 300), (300, 49), (67, 133)])
def test_a_narrow_transpose_either_way(target, dtype, rows, columns):
    value = make((columns, rows), dtype, seed=1).T
    target.resized(2, 180 << 10).check("assign", make((rows, columns), dtype), value)
