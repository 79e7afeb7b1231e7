"""Small inputs for kinds of fault that other back ends have shipped. test_size.py has the rest."""

import math

import pytest
import torch

import ascend_kernels as ak
from tensors import FLOATS, values


@pytest.fixture
def on(target):
    with target.active():
        yield target.put


@pytest.mark.parametrize("rows", [4, 1024])
def test_filling_a_row_after_a_roll(on, rows):
    x = torch.arange(2 * rows).view(rows, 2)
    rolled, expected = ak.roll(on(x), 2, 0), x.roll(2, 0)
    ak.assign(rolled[1], -7)
    expected[1] = -7
    assert torch.equal(rolled.cpu(), expected)


def test_rolling_an_empty_axis(on):
    assert ak.roll(on(torch.zeros(2, 0)), 3, 1).tolist() == [[], []]


def test_an_expanded_mask_is_not_read_at_full_size(on):
    mask = on(torch.tensor([[True], [False], [True]]).expand(3, 2))
    assert ak.masked_fill(on(torch.zeros(3, 2)), mask, 4).tolist() == [[4, 4], [0, 0], [4, 4]]


def test_a_device_value_is_not_fetched_by_item(on):
    x, mask, value = on((torch.zeros(2), torch.tensor([False, True]), torch.tensor(8.0)))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ak.masked_fill_(x, mask, value)
    names = {event.name for event in profile.events()} - {"ascend_kernels_masked_fill"}  # torch_npu's task
    assert names == {"ascend_kernels::masked_fill_"}
    assert x.tolist() == [0, 8]


def test_masking_selects_and_does_not_multiply(on):
    x, mask = on((torch.tensor([math.nan, math.inf, 2.0]), torch.tensor([True, True, False])))
    assert ak.masked_fill_(x, mask, 0).tolist() == [0, 0, 2]


def test_a_converting_copy_keeps_the_offset(on):
    whole = on(torch.zeros(5, dtype=torch.half))
    ak.assign(whole[3:], on(torch.tensor([6, 7])))
    assert whole.tolist() == [0, 0, 0, 6, 7]


def test_a_bool_does_not_expose_its_byte(on):
    flags = on(torch.tensor([0, 4, 128], dtype=torch.uint8).view(torch.bool))
    assert ak.cast(flags, torch.half).tolist() == [0, 1, 1]


def test_fp8_to_bfloat16(on):
    x = on(torch.tensor([56, 196], dtype=torch.uint8).view(torch.float8_e4m3fn))
    assert ak.cast(x, torch.bfloat16).tolist() == [1, -3]


def test_alpha_is_not_narrowed_to_half(on):
    var, value = on((torch.zeros(1, dtype=torch.half), torch.tensor([8192.0], dtype=torch.half)))
    assert ak.assign_sub(var, value, alpha=1e-8).item() == torch.tensor(-8192e-8).half().item() != 0


def test_the_destination_has_a_negation_bit_too(on):
    z = on(torch.zeros(1, dtype=torch.complex64))
    ak.assign(z.conj().imag, on(torch.tensor([3.0])))
    assert z.cpu().imag.tolist() == [-3]


def test_a_broadcast_slice_whose_stride_is_the_tiles_padded_pitch(on):
    ref, value = on((torch.zeros(2, 4, 16).bfloat16()[..., :4], torch.arange(1.0, 65).view(4, 16)[:, :4]))
    assert ak.assign(ref, value).cpu()[0, 1].tolist() == [17, 18, 19, 20]


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_lerp_reaches_its_end(target, layout):
    for dtype in FLOATS:
        var, value = values((40, 50), dtype, layout), values((40, 50), dtype, seed=1).mul_(1e-3)
        for weight in 1, torch.tensor(1.0):
            assert torch.equal(target.run(ak.assign_lerp, var, value, weight), value)
        assert torch.equal(target.run(ak.foreach_assign_lerp, [var], [value], 1)[0], value)
        for weight in 0.5, -0.5, 0.999, 1.7:
            target.check("assign_lerp", var, value, weight)


@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
@pytest.mark.parametrize(
    ("start", "value"),
    [
        (1, 1.0026),
        (1, torch.tensor(1.0026)),
        (1, torch.tensor(1.0026).double()),
        (256, torch.full((9000,), 257)),
    ],
    ids=["number", "0-d", "0-d float64", "integers"],
)
def test_with_a_seed_the_value_is_not_rounded_first(target, start, value, step):
    var = torch.full((9000 * step,), start, dtype=torch.bfloat16)[::step]
    result = target.check("assign_sub", var, value, rounding_seed=1)
    assert result.cpu().double().mean().item() == pytest.approx(
        (start - torch.as_tensor(value)).double().mean().item(), 1e-3
    )


@pytest.mark.parametrize(
    ("ours", "pytorchs"),
    [
        (lambda x: ak.assign(x, x[1]), lambda x: x.fill_(x[1].clone())),
        (lambda x: ak.assign(x, torch._neg_view(x)[1]), lambda x: x.fill_(-x[1])),
        (lambda x: ak.assign_sub(x, x[-1]), lambda x: x - x[-1]),
        (lambda x: ak.assign_lerp(x, x[1], 1), lambda x: x.fill_(x[1].clone())),
        (lambda x: ak.assign_mul(x, x[1]), lambda x: x * x[1]),
        (lambda x: ak.foreach_assign_sub([x, x], [x[1], x[2]])[0], lambda x: (x - x[1]) - (x[2] - x[1])),
    ],
)
def test_a_0d_source_may_lie_in_the_destination(target, ours, pytorchs):
    x = values((50000,), torch.float32)
    assert torch.equal(target.run(ours, x), pytorchs(x.clone()))
