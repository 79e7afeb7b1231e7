"""foreach_adamw_8bit as an operator: shapes, layouts, lists and bad input."""

import math

import pytest
import torch

import ascend_kernels as ak
from adamw_reference import BF16, F32, as_lists, coded_member
from ascend_kernels import _moment_codes
from ascend_kernels._cases import adamw_8bit as cases
from targets import A2, CPU, assert_same, copy_views, storage_bytes
from tensors import LAYOUTS, values

STOCHASTIC = cases.VARIANTS[2]


def check(target, case):
    """Compare with the definition. Whole storages are compared, so a stray write shows."""
    expected = copy_views(case.inputs, "cpu")
    case.pytorch(*expected)
    results = target.run(lambda *members: case.ours(*members) or members, *case.inputs)
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if index % 6 == 0:
            tolerance = max(torch.finfo(result.dtype).eps, 2e-6) * case.tolerant
            torch.testing.assert_close(result, wanted, rtol=tolerance, atol=0, equal_nan=True)
            wanted.copy_(result)
        assert torch.equal(storage_bytes(result), storage_bytes(wanted)), index


@pytest.mark.parametrize("variant", cases.VARIANTS, ids=str)
def test_one_member_a_few_and_many(target, variant):
    torch.manual_seed(0)
    for shapes in [(70001,)], [(2,), (16,), (17,), (3, 5, 7), (4096,)], [(2 + 93 * i,) for i in range(12)]:
        check(target, cases.case(variant, shapes))


@pytest.mark.parametrize(
    ("shapes", "row_dims"),
    [
        ([(33, 1024), (5, 16), (1, 1000)], 1),
        ([(37, 1000), (3, 1000), (9, 17), (40, 3), (5, 1)], 1),
        ([(3, 20011)], 1),
        ([(6, 31, 3, 3)], 1),
        ([(3, 5, 70), (2, 3, 32)], 2),
    ],
    ids=str,
)
def test_blocks_start_again_in_each_row(target, shapes, row_dims):
    torch.manual_seed(0)
    for each in target, target.resized(cores=5, buffer_bytes=24 << 10):
        check(each, cases.case(STOCHASTIC, shapes, row_dims, only_decays=True))


def step(*lists, **settings):
    ak.foreach_adamw_8bit(*lists, **{"lr": 0.1, "rounding_seed": 3} | settings)
    return lists


def stepped(target, *members, **settings):
    return list(zip(*target.run(step, *as_lists(members), **settings), strict=True))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"maximize": True, "grad_scale": torch.tensor(3000.0)},
        {"lr": torch.tensor(0.3, dtype=torch.float64), "beta1": 0.0, "beta2": 0.0, "eps": 1e-30},
    ],
    ids=str,
)
def test_the_update_is_adamws_from_the_decoded_moments(target, settings):
    members = [
        coded_member(shape, F32, seed=seed) for seed, shape in enumerate([(), (0, 32), (9, 300), (5000,)])
    ]
    for (param, grad, *state, count), (result, *_) in zip(
        members, stepped(target, *members, **settings), strict=True
    ):
        plain = as_lists([(param, grad, *_moment_codes.decode(*state), count)])
        assert_same(result, target.run(ak.foreach_adamw, *plain, **{"lr": 0.1} | settings)[0])


@pytest.mark.parametrize("eps", [1e-8, 1e-30])
def test_the_cpus_loops_give_the_bits_of_the_chips_instructions(eps):
    """For any bytes of state that are numbers, and gradients of any size."""
    torch.manual_seed(0)
    param, grad, first, second, scales, count = coded_member((64, 1024), BF16)
    first.random_(0, 0x7C).add_(torch.rand(64, 1024) < 0.5, alpha=0x80)
    second.random_(0, 0xF9)
    scales.random_(71, 184)
    grad.mul_(torch.randint(-130, 110, (64, 1024)).exp2())
    member = param, grad, first, second, scales, count
    scales[:8], second[:8] = 71, second[:8] % 4
    grad[:8] = 0
    for one, other in zip(*(stepped(target, member, eps=eps)[0] for target in (CPU, A2)), strict=True):
        assert_same(one, other)


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_a_gradient_that_is_not_finite_leaves_its_block_alone(target, dtype):
    """Nor does one whose square is not."""
    clean, spoilt = coded_member((6000,), dtype), coded_member((6000,), dtype)
    places = torch.arange(6) * 1001
    for own in clean, spoilt:
        own[1][places] = own[2][places] = own[3][places] = 0
    spoilt[1][places] = torch.tensor([math.nan, math.inf, -math.inf, 1e30, 0, 0], dtype=dtype)
    bits = spoilt[1].view(torch.int16 if dtype == BF16 else torch.int32)
    bits[places[4]], bits[places[5]] = -1, torch.iinfo(bits.dtype).max
    for _ in range(2):
        clean, spoilt = stepped(target, clean, spoilt)
        assert spoilt[0][places].isnan().tolist() == [True] * 3 + [False] + [True] * 2
        others = torch.ones(6000, dtype=torch.bool).index_fill_(0, places, False)
        assert all(torch.equal(clean[index][others], spoilt[index][others]) for index in (0, 2, 3))
        assert torch.equal(clean[4], spoilt[4])


def test_nothing_is_written_after_an_overflow(target):
    member = coded_member((9000,), BF16)
    assert all(map(torch.equal, stepped(target, member, found_inf=torch.tensor(1.0))[0], member))


def test_any_layout_of_any_tensor(target):
    member = coded_member((9, 48), BF16)
    (expected,) = stepped(target, member)
    for layout in LAYOUTS:
        for odd in range(5), [0], [4]:
            laid = [
                values(each.shape, each.dtype, layout).copy_(each) if index in odd else each
                for index, each in enumerate(member)
            ]
            assert all(map(torch.equal, stepped(target, laid)[0], expected))


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_a_list_takes_one_launch_and_one_pass(chip):
    with ak.simulate(chip) as run:
        step(*as_lists([coded_member(shape, BF16) for shape in [(64, 896), (48, 64), (4096,)]]))
    (launch,) = run.launches
    elements = 64 * 896 + 48 * 64 + 4096
    assert launch.bytes_written == 4.0625 * elements
    assert 0 < launch.bytes_read - 6.0625 * elements <= 4 * (launch.cores + 2)


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (1, lambda grad: grad.half(), r"grads\[1\] is float16"),
        (2, lambda codes: codes.to(BF16), r"exp_avg_codes\[1\] is bfloat16, but must be uint8"),
        (3, lambda codes: codes.flatten(), r"exp_avg_sq_codes\[1\] has shape \[1200\]"),
        (4, lambda scales: scales.float(), r"scales\[1\] is float32, but must be uint8"),
        (4, lambda scales: scales[:, :18], r"scales\[1\] has shape \[4, 18\].*need \[4, 19\]"),
        (4, lambda scales: scales.flatten(), r"scales\[1\] has shape \[76\].*need \[75\]"),
        (4, lambda scales: scales[0, 0], r"scales\[1\] has shape \[\]"),
        (4, lambda scales: scales[..., None], r"scales\[1\] has shape \[4, 19, 1\]"),
        (4, lambda scales: scales[0].expand(4, 19), r"more than one element of scales\[1\]"),
    ],
)
def test_bad_input_is_refused_before_any_member_is_written(index, change, message):
    first, second = coded_member((9,), BF16), list(coded_member((4, 300), BF16))
    second[index] = change(second[index])
    with pytest.raises(RuntimeError, match=message):
        step(*as_lists([first, second]))
    assert all(map(torch.equal, first, coded_member((9,), BF16)))


def test_scales_that_lie_in_the_codes_are_refused():
    param, grad, first, second, _, count = coded_member((16,), BF16)
    with pytest.raises(RuntimeError, match=r"scales\[0\] and of exp_avg_codes\[0\]"):
        step(*as_lists([(param, grad, first, second, first[:1], count)]))
