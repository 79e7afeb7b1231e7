import itertools

import pytest
import torch

import ascend_kernels as ak
from tensors import FLOATS, LAYOUTS, SHAPES, boundary_lengths, make, name_of, values

dtypes = pytest.mark.parametrize("dtype", FLOATS, ids=name_of)


@dtypes
def test_every_bit_pattern_around_each_boundary(target, dtype):
    for length in boundary_lengths(dtype):
        target.check("assign_mul", make((length,), dtype, "offset"), 0.3, any_nan=True)


@dtypes
def test_every_layout(target, dtype):
    for shape, layout in itertools.product([(), *SHAPES], LAYOUTS):
        target.check("assign_mul", values(shape, dtype, layout), torch.tensor(0.7001))
    target.check("assign_mul", torch._neg_view(values((9, 20), dtype)), 0.3)


@pytest.mark.parametrize(
    "factor",
    [
        0,
        1,
        -257,
        True,
        1e-30,
        1e39,
        *(torch.tensor(2.3).to(d) for d in (*FLOATS, torch.float64, torch.int64)),
    ],
    ids=str,
)
def test_forms_of_factor(target, factor):
    for dtype in FLOATS:
        target.check("assign_mul", values((9, 20), dtype), factor)
    target.check("foreach_assign_mul", [values((9, 5), dtype, "sliced") for dtype in FLOATS], factor)


@pytest.mark.parametrize("seed", [3, torch.tensor(3)], ids=["number", "tensor"])
def test_stochastic_rounding(target, seed):
    for layout in LAYOUTS:
        target.check("assign_mul", values((33, 40), torch.bfloat16, layout), 0.999, rounding_seed=seed)
    members = [values((size,), torch.bfloat16, seed=size) for size in (5, 700, 33)]
    target.check("foreach_assign_mul", members, 0.999, rounding_seed=seed)


def test_lists_of_any_members(target):
    described = zip(SHAPES * 40, itertools.cycle([*FLOATS, torch.float32]), itertools.cycle(LAYOUTS))
    members = [values(*each, seed=index) for index, each in enumerate(described)]
    target.check("foreach_assign_mul", [*members, torch.empty(0), members[0], members[3][1:]], 0.3)


def test_a_factor_inside_a_member_is_read_before_any_write(target):
    first, second = values((40000,), torch.float32), values((300,), torch.float32, seed=1)
    expected = [first * first[7] * first[7], second * first[7]]
    factor_in_first = lambda a, b: ak.foreach_assign_mul([a, b, a], a[7])[:2]  # noqa: E731
    assert all(map(torch.equal, target.run(factor_in_first, first, second), expected))


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_scaling_290_gradients_is_two_launches_and_one_pass(chip):
    gradients = [torch.randn(1 + 7 * index) for index in range(290)]
    with ak.simulate(chip) as run:
        ak.foreach_assign_mul(gradients, 0.5)
    assert len(run.launches) == 2
    moved = sum(launch.bytes_read + launch.bytes_written for launch in run.launches)
    assert moved == 8 * sum(each.numel() for each in gradients)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"var": torch.ones(4).long()}, NotImplementedError, "var.*int64"),
        ({"var": torch.ones(1).expand(4)}, RuntimeError, "more than one element"),
        ({"var": torch.ones(4, requires_grad=True)}, RuntimeError, "requires grad"),
        ({"factor": 1j}, TypeError, "factor must be a real number"),
        ({"factor": torch.ones(4)}, TypeError, "factor must be a number, or a 0-d tensor"),
        ({"factor": None}, TypeError, "factor is None"),
        ({"rounding_seed": 1}, RuntimeError, "bfloat16"),
    ],
)
def test_bad_input_is_refused_before_a_write(change, error, message):
    arguments = {"var": torch.ones(4), "factor": 0.5} | change
    with pytest.raises(error, match=message):
        ak.assign_mul(**arguments)
    assert arguments["var"].eq(1).all()
