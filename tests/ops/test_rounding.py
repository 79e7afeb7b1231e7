"""Stochastic rounding: the same bits on every target and for every tiling, unbiased and uncorrelated."""

import itertools
import math

import pytest
import torch

import ascend_kernels as ak
from tensors import (
    FLOATS,
    LAYOUTS,
    SHAPES,
    bit_patterns,
    boundary_lengths,
    broadcast_shapes,
    make,
    name_of,
    values,
)

bf16, f32 = torch.bfloat16, torch.float32


@pytest.mark.parametrize("source", [torch.float16, f32], ids=name_of)
def test_lengths_around_each_boundary(target, source):
    for seed, length in enumerate(boundary_lengths(source)):
        target.check("cast", make((length,), source, "offset"), bf16, rounding_seed=seed, any_nan=True)


def test_the_bits_follow_the_element_and_not_its_address(target):
    for shape, into, source in itertools.product(SHAPES[1:5], LAYOUTS, ["contiguous", "transposed"]):
        target.check("assign", make(shape, bf16, into), values(shape, f32, source), rounding_seed=-5)
        target.check(
            "assign_sub", values(shape, bf16, into), values(shape, f32, source), alpha=0.1, rounding_seed=3
        )


def test_a_broadcast_value_is_rounded_anew_for_each_element(target):
    small = target.resized(3, 12 << 10)
    for value in [1.001, *(values(shape, f32) for shape in broadcast_shapes((9, 40, 70)))]:
        small.check("assign", make((9, 40, 70), bf16), value, rounding_seed=1)
        small.check("assign_sub", values((9, 40, 70), bf16), value, alpha=0.01, rounding_seed=1)


@pytest.mark.parametrize("source", [*FLOATS, torch.float64, torch.int32, torch.float8_e5m2], ids=name_of)
def test_each_source_dtype(target, source):
    target.check("cast", make((33, 70), source), bf16, rounding_seed=2**63 - 1, any_nan=True)
    target.check("assign", torch._neg_view(make((70,), bf16)), values((70,), source), rounding_seed=0)
    if source != torch.float8_e5m2:
        target.check("assign_sub", values((3000,), bf16), values((3000,), source), rounding_seed=9)


def test_exact_values_infinities_and_nans_stay(target):
    every = bit_patterns(bf16)
    low_payloads = (
        torch.tensor([0x7F800001, 0x7FFFFFFF, -1, -0x7FFFFF], dtype=torch.int32).view(f32).repeat(500)
    )
    for seed in range(3):
        rounded = target.run(ak.cast, every.float(), bf16, rounding_seed=seed)
        assert torch.equal(rounded.isnan(), every.isnan())
        assert torch.equal(rounded[~every.isnan()].view(torch.int16), every[~every.isnan()].view(torch.int16))
        assert target.run(ak.cast, low_payloads, bf16, rounding_seed=seed).isnan().all()


@pytest.mark.parametrize("op", ["foreach_assign", "foreach_assign_sub"])
def test_a_member_rounds_by_its_place_in_the_list(target, op):
    shapes = [(index % 7 * 50,) for index in range(170)] + [(9, 20)] * 4
    layouts = ["contiguous"] * 170 + ["sliced", "sliced", "transposed", "stepped"]
    written = [values(shape, bf16, layout) for shape, layout in zip(shapes, layouts, strict=True)]
    read = [values(shape, FLOATS[index % 3], seed=1) for index, shape in enumerate(shapes)]
    target.check(op, [*written, written[1]], [*read, read[1]], rounding_seed=4)


def test_a_seed_on_the_device_is_read_there(target):
    var, value = values((40, 64), bf16), values((40, 64), f32)
    for seed in map(torch.tensor, (7, -(2**62) - 1)):
        target.check("cast", value, bf16, rounding_seed=seed)
        target.check("assign", var.t(), value.t(), rounding_seed=seed)
        target.check("assign_sub", var, value, alpha=0.5, rounding_seed=seed)
        target.check("foreach_assign_sub", [var[:9], var[9:]], [value[:9], value[9:]], rounding_seed=seed)


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_it_takes_one_launch_and_one_pass(chip):
    var, value = values((300, 400), bf16), values((300, 400), f32)
    with ak.simulate(chip) as run:
        ak.cast(value, bf16, rounding_seed=1)
        ak.assign_sub(var, value, alpha=0.1, rounding_seed=1)
    assert [(each.bytes_read, each.bytes_written) for each in run.launches] == [
        (480000, 240000),
        (720000, 240000),
    ]


# The targets agree bit for bit, so the statistics need only one. Bounds are five standard deviations.


def rounds_up(fractions, seed):
    """1 where 1 + fraction x the gap goes to the upper neighbour."""
    return (ak.cast(1 + fractions * 2**-7, bf16, rounding_seed=seed).float() - 1) * 2**7


@pytest.mark.parametrize("sign", [1, -1])
def test_there_is_no_bias_anywhere_in_the_gap(sign):
    count = 1 << 17
    fractions = torch.tensor([1, 16, *range(1024, 65536, 1024), 65520, 65535]) / 65536
    rounded = ak.cast((sign * (1 + fractions * 2**-7))[:, None].expand(-1, count), bf16, rounding_seed=11)
    ups = ((rounded.double().abs() - 1) * 2**7).sum(1)
    assert ((ups - count * fractions).abs() <= 5 * (count * fractions * (1 - fractions)).sqrt() + 1).all()


def test_one_element_is_unbiased_over_consecutive_seeds():
    fractions, seeds = torch.arange(1, 16) / 16, 2000
    ups = sum(rounds_up(fractions, seed) for seed in range(seeds))
    assert ((ups - seeds * fractions).abs() <= 5 * (seeds * fractions * (1 - fractions)).sqrt()).all()


def assert_uncorrelated(first, second):
    assert abs(torch.corrcoef(torch.stack([first, second]).double())[0, 1]) < 5 / math.sqrt(len(first))


@pytest.mark.parametrize("fraction", [0.5, 0.1])
def test_neighbouring_seeds_elements_and_members_are_uncorrelated(fraction):
    fractions = torch.full((1 << 18,), fraction)
    ups = rounds_up(fractions, 100)
    for seed in (99, 101, 102, 100 + 2**32):
        assert_uncorrelated(ups, rounds_up(fractions, seed))
        assert_uncorrelated(ups[1:], rounds_up(fractions, seed)[:-1])
    for lag in (1, 2, 3, 64, 768, 4096, 65536):
        assert_uncorrelated(ups[lag:], ups[:-lag])
    members = [torch.empty_like(fractions, dtype=bf16) for _ in range(3)]
    ak.foreach_assign(members, [1 + fractions * 2**-7] * 3, rounding_seed=100)
    for first, second in itertools.combinations([*members, rounds_up(fractions, 101)], 2):
        assert_uncorrelated(first.float(), second.float())


def test_small_steps_add_up():
    nearest, stochastic = torch.ones(2, 4096, dtype=bf16)
    for step in range(200):
        ak.assign_sub(nearest, torch.ones(4096), alpha=1e-3)
        ak.assign_sub(stochastic, torch.ones(4096), alpha=1e-3, rounding_seed=step)
    assert (nearest == 1).all()
    assert stochastic.double().mean().item() == pytest.approx(0.8, abs=2e-3)


def test_a_member_that_cannot_be_rounded_is_named():
    weights = [torch.ones(3, dtype=torch.bfloat16), torch.ones(3)]
    with pytest.raises(RuntimeError, match=r"bfloat16 alone, but vars\[1\] has dtype float32"):
        ak.foreach_assign_sub(weights, [torch.ones(3)] * 2, rounding_seed=1)
    assert weights[0].eq(1).all()


def test_a_seed_of_more_than_64_bits_is_refused():
    with pytest.raises(OverflowError, match="cast: rounding_seed must fit in 64 bits"):
        ak.cast(torch.ones(3), torch.bfloat16, rounding_seed=2**64)
