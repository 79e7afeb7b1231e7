import itertools

import pytest
import torch

import ascend_kernels as ak
from tensors import FLOATS, LAYOUTS, SHAPES, boundary_lengths, broadcast_shapes, make, name_of, values

dtypes = pytest.mark.parametrize("dtype", FLOATS, ids=name_of)


@dtypes
def test_every_pair_of_dtypes_around_each_boundary(target, dtype):
    for source, length in itertools.product(FLOATS, boundary_lengths(dtype)):
        var, value = make((length,), dtype, "offset"), make((length,), source, seed=1)
        target.check("assign_lerp", var, value, 0.3, any_nan=True)


def test_every_pair_of_layouts(target):
    for shape, into, source in itertools.product(SHAPES, LAYOUTS, LAYOUTS):
        var, value = values(shape, torch.float32, into), values(shape, torch.bfloat16, source, seed=1)
        target.check("assign_lerp", var, value, 0.01)


@dtypes
def test_broadcast_values_keep_their_precision(target, dtype):
    for shape, layout in itertools.product(SHAPES, ["contiguous", "transposed"]):
        for smaller in broadcast_shapes(shape):
            var, value = values(shape, dtype, layout), make(smaller, torch.float32, seed=1)
            target.check("assign_lerp", var, value, 0.7, any_nan=True)


@pytest.mark.parametrize(
    "weight", [0, 1, -2, True, 1e-30, torch.tensor(0.3), torch.tensor(0.3).double(), torch.tensor(2)], ids=str
)
def test_forms_of_weight(target, weight):
    for layout in "contiguous", "transposed":
        target.check("assign_lerp", values((9, 20), torch.float32, layout), torch.randn(9, 20), weight)
    target.check(
        "foreach_assign_lerp", [torch.randn(9), torch.randn(5)], [torch.randn(9), torch.randn(5)], weight
    )


@pytest.mark.parametrize("seed", [3, torch.tensor(3)], ids=["number", "tensor"])
def test_stochastic_rounding(target, seed):
    for layout in LAYOUTS:
        var, value = values((33, 40), torch.bfloat16, layout), torch.randn(33, 40)
        target.check("assign_lerp", var, value, 0.01, rounding_seed=seed)
    averages = [torch.randn(size).bfloat16() for size in (5, 700, 33)]
    target.check("foreach_assign_lerp", averages, [-each for each in averages], 0.01, rounding_seed=seed)


def test_it_is_close_to_pytorchs_lerp():
    var, value = torch.randn(1000), torch.randn(1000)
    torch.testing.assert_close(ak.assign_lerp(var.clone(), value, 0.01), var.lerp(value, 0.01))


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_an_average_of_bf16_weights_is_one_pass_of_ten_bytes(chip):
    weights = [torch.randn(size).bfloat16() for size in (70001, 3, 4096, 515)]
    averages = [torch.randn(each.shape) for each in weights]
    expected = [each + 0.01 * (weight.float() - each) for each, weight in zip(averages, weights, strict=True)]
    with ak.simulate(chip) as run:
        ak.foreach_assign_lerp(averages, weights, 0.01)
    (launch,) = run.launches
    assert launch.bytes_read + launch.bytes_written == 10 * sum(each.numel() for each in weights)
    assert all(map(torch.equal, averages, expected))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"var": torch.ones(4).long()}, (TypeError, RuntimeError), "var.*int64"),
        ({"value": torch.zeros(4).double()}, (TypeError, RuntimeError), "value.*float64"),
        ({"value": torch.zeros(5)}, RuntimeError, "broadcast"),
        ({"var": torch.ones(1).expand(4)}, RuntimeError, "more than one element"),
        ({"weight": 1j}, TypeError, "weight must be a real number"),
        ({"weight": 1e39}, RuntimeError, "weight.*overflow"),
        ({"weight": torch.ones(4)}, TypeError, "weight must be a number, or a 0-d tensor"),
        ({"weight": None}, TypeError, "weight is None"),
        ({"rounding_seed": 1}, RuntimeError, "bfloat16"),
    ],
)
def test_bad_input_is_refused_before_a_write(change, error, message):
    arguments = {"var": torch.ones(4), "value": torch.zeros(4), "weight": 0.5} | change
    with pytest.raises(error, match=message):
        ak.assign_lerp(**arguments)
    assert arguments["var"].eq(1).all()
