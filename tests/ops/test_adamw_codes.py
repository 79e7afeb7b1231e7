"""The format of 8-bit moments, which checkpoints hold and so must never change."""

import math

import pytest
import torch

from ascend_kernels import _moment_codes as codes


def as_bytes(*numbers):
    return torch.tensor(numbers, dtype=torch.uint8)


def test_the_meaning_of_every_code():
    every = torch.arange(256, dtype=torch.uint8)
    exp_avg, exp_avg_sq = codes.decode(every, every, torch.full((16,), 120, dtype=torch.uint8))
    expected = every.view(torch.float8_e5m2).float() / 2**7
    torch.testing.assert_close(exp_avg, expected, rtol=0, atol=0, equal_nan=True)
    finite = [(code % 8 + 8 * (code > 7)) * 2.0 ** (max(code // 8, 1) - 18) for code in range(248)]
    assert (exp_avg_sq[:249] * 4**7).tolist() == [*finite, math.inf]


def test_blocks_start_again_in_each_row():
    ones = [torch.full((2, 3, 6), code, dtype=torch.uint8) for code in (0x3C, 0x78)]
    exp_avg, exp_avg_sq = codes.decode(*ones, as_bytes([127, 128], [129, 126]))
    assert exp_avg.flatten(1).tolist() == [[1] * 16 + [2] * 2, [4] * 16 + [0.5] * 2]
    assert torch.equal(exp_avg_sq, exp_avg**2)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((), (1,)),
        ((1000,), (63,)),
        ((7, 32), (7, 2)),
        ((7, 1000), (7, 63)),
        ((7, 100), None),
        ((4, 7, 64), (4, 7, 4)),
        ((64, 32, 3, 3), (64, 18)),
        ((64, 3, 7, 7), None),
    ],
)
def test_the_rows_that_a_shape_gets(shape, expected):
    assert codes.scales_shape(shape) == expected


@pytest.mark.parametrize("size", [2e-19, 1e-4, 1, 1e15])
def test_encoding_takes_the_nearest_codes_and_then_loses_nothing(size):
    torch.manual_seed(0)
    root = torch.rand(9, 300).mul_(9).exp_().mul_(size)
    moments = root * torch.rand(9, 300).add_(0.1) * torch.randn(9, 300).sign_(), root**2
    for moment in moments:
        moment[0, :20], moment[1, 3] = 0, math.nan
    moments[1][2, 5] = math.inf
    decoded = codes.decode(*codes.encode(*moments, (9, 19)))
    assert decoded[1][1, 3] == decoded[1][2, 5] == math.inf
    for result, given, error in zip(decoded, moments, (2**-3, 2**-4), strict=True):
        assert ((result - given).abs() <= 1.01 * error * given.abs())[given.isfinite()].all()
    again = codes.decode(*codes.encode(*(each.bfloat16() for each in decoded), (9, 19)))
    assert all(map(torch.equal, again, decoded))


def test_a_second_moment_far_below_its_neighbours_does_not_become_zero():
    moments = torch.tensor([1.0, 1e-9, 0]), torch.tensor([1.0, 1e-18, 0])
    exp_avg, exp_avg_sq = codes.decode(*codes.encode(*moments, (1,)))
    assert exp_avg_sq[2] == 0 and exp_avg[1] ** 2 <= exp_avg_sq[1] and exp_avg_sq[1] > 0
