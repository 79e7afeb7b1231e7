"""A call may reuse what an earlier one prepared, but only if nothing that matters has changed."""

import pytest
import torch

import ascend_kernels as ak
from tensors import make, values


def test_each_difference_between_two_calls_counts(target):
    x, y = values((6, 6), torch.float32), values((6, 6), torch.float32, seed=1)
    z, mask = values((6, 6), torch.complex64), make((6, 6), torch.bool)
    sources = [y, y.t(), y[:1], y[0], y[0, 0], y.view(torch.int32), torch._neg_view(y), 0.0, -0.0, 1, 2, 2.5]
    for _ in range(2):
        for value in sources:
            for op in ("assign", "assign_sub"):
                target.check(op, x, value)
                target.check(op, x.t(), value)
            target.check("assign_sub", x, value, alpha=3)
        for ref in (z, z.conj()):
            target.check("assign", ref, values((6, 6), torch.complex64, seed=1))
        for value in (0.0, -0.0, 1, y[0, 0], y[0, 1]):
            target.check("masked_fill_", x, mask, value)
            target.check("masked_fill_", x, mask, value, invert=True)


def test_an_accepted_call_does_not_excuse_its_neighbour(target):
    x, mask, small, large = target.put(
        (make((6,), torch.int8), make((6,), torch.bool), torch.tensor(1), torch.tensor(300))
    )
    with target.active():
        for _ in range(2):
            ak.assign_sub(x, 1)
            ak.masked_fill_(x, mask, small)
        for value in (True, 1.0):
            with pytest.raises(RuntimeError, match="assign_sub"):
                ak.assign_sub(x, value)
        with pytest.raises(RuntimeError, match="overflow"):
            ak.masked_fill_(x, mask, large.cpu())


def test_a_call_made_before_is_still_simulated():
    x = torch.zeros(8)
    ak.assign(x, 1)
    with ak.simulate("Ascend910B2") as run:
        ak.assign(x, 1)
        ak.assign(x, 1)
    assert len(run.launches) == 2


def test_a_repeated_call_still_warns():
    x, z = torch.zeros(4), values((4,), torch.complex64)
    for _ in range(3):
        with pytest.warns(UserWarning, match="imaginary"):
            ak.assign(x, z)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [(torch.bfloat16, 2e-39), (torch.float32, -3e-42), (torch.float64, 1e-310), (torch.bool, 1e-311)],
)
def test_a_number_does_not_outlive_flush_denormal(dtype, number):
    x = torch.zeros(1, dtype=dtype)
    torch.set_flush_denormal(True)
    try:
        ak.assign(x, 0.0)
        ak.assign(x, number)
    finally:
        torch.set_flush_denormal(False)
    assert ak.assign(x, number).item() == torch.tensor(number, dtype=dtype).item() != 0


def test_only_a_write_copies_a_copy_on_write_tensor():
    x, mask = values((6,), torch.float32).clone(), make((6,), torch.bool).clone()
    for _ in range(2):
        lazy, lazy_mask, original = x._lazy_clone(), mask._lazy_clone(), x.tolist()
        assert torch.equal(ak.cast(lazy[1:], torch.half), x[1:].half())
        ak.masked_fill(ak.roll(lazy, 1), lazy_mask, lazy[0])
        ak.foreach_assign_sub([torch.ones(6)], [lazy])
        with ak.simulate("a2"):
            ak.assign(torch.ones(6), lazy)
        assert torch._C._is_cow_tensor(lazy) and torch._C._is_cow_tensor(lazy_mask)
        ak.assign(lazy[1:], x[:-1])
        assert (lazy.tolist(), x.tolist()) == (original[:1] + original[:-1], original)
