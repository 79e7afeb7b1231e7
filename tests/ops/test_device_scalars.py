"""alpha as a 0-d tensor. tests/npu has the captured graphs."""

import itertools

import pytest
import torch

import ascend_kernels as ak
from tensors import FLOATS, LAYOUTS, make, name_of, values


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_the_kernel_reads_a_float32_alpha(target, dtype):
    for layout, source, alpha in itertools.product(LAYOUTS, FLOATS, torch.tensor([0.37, 1.0])):
        var, value = values((37, 53), dtype, layout), values((37, 53), source, seed=1)
        target.check("assign_sub", var, value, alpha=alpha)
        target.check("foreach_assign_sub", [var[:9], var[9:]], [value[:9], value[9:]], alpha=alpha)
    target.check("assign_sub", var, 2.5, alpha=alpha)
    if target.chip:
        with target.active() as run:
            ak.assign_sub(var[0, :1], value[0, :1], alpha=alpha)
        assert [launch.bytes_read for launch in run.launches] == [dtype.itemsize + 4 + 4]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int64], ids=name_of)
def test_an_alpha_of_another_dtype(target, dtype):
    var, value = values((5, 70), torch.float32), values((5, 70), torch.float32, seed=1)
    for alpha in torch.tensor([3, -5], dtype=dtype):
        target.check("assign_sub", var, value, alpha=alpha)
        target.check("foreach_assign_sub", [var[:2], var[2:]], [value[:2], value[2:]], alpha=alpha)


def test_an_integer_var_takes_only_an_integer_alpha_that_fits(target):
    var, value = make((70,), torch.int8), make((70,), torch.int8, seed=1)
    target.check("assign_sub", var, value, alpha=torch.tensor(3))
    for alpha, cause in [(0.5, "alpha is float"), (300, "without overflow")]:
        with pytest.raises(RuntimeError, match=cause):
            target.check("assign_sub", var, value, alpha=torch.tensor(alpha))


def test_alpha_may_be_an_element_of_var(target):
    x, y = values((40000,), torch.float32), values((40000,), torch.float32, seed=1)
    for call in (
        lambda x, y: ak.assign_sub(x, y, alpha=x[1234]),
        lambda x, y: ak.foreach_assign_sub([x[:9], x[9:]], [y[:9], y[9:]], alpha=x[1234]) and x,
    ):
        for _ in range(2):
            assert torch.equal(target.run(call, x, y), x - y * x[1234])
