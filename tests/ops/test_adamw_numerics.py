"""foreach_adamw's error against float64, and the statistics of its stochastic rounding."""

import itertools
import math
import types

import pytest
import torch

import ascend_kernels as ak
from adamw_reference import BF16, DTYPES, F32, WRITTEN, as_lists, check, in_float64, member
from ascend_kernels._cases import adamw as adamw_cases
from ascend_kernels._cli import selftest
from targets import A2, CPU, assert_same

STEPS = [1, 2, 3, 7, 10, 100, 999, 1024, 10**4, 10**5, 10**6]


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.9, 0.95), (0.99, 0.99999)], ids=str)
def test_the_error_at_every_step_and_size_of_gradient(target, betas):
    members = []
    for index, (step, size) in enumerate(itertools.product(STEPS, [0, 1e-30, 1e-15, 1e-8, 1e-3, 1, 1e17])):
        param, grad, exp_avg, exp_avg_sq, step = member((200,), step=step, seed=index)
        # Half the parameters are 0, so that the update's own error shows.
        param[::2] = 0
        members.append((param, grad.mul_(size), exp_avg.mul_(size), exp_avg_sq.mul_(size).mul_(size), step))
    check(target, members, lr=1e-3, beta1=betas[0], beta2=betas[1])


def test_a_thousand_steps_follow_pytorchs_in_float64():
    torch.manual_seed(0)
    exact = torch.randn(500, dtype=torch.float64, requires_grad=True)
    theirs = exact.detach().float().requires_grad_()
    param, exp_avg, exp_avg_sq, step = (
        theirs.detach().clone(),
        torch.zeros(500),
        torch.zeros(500),
        torch.zeros(()),
    )
    optimizers = [torch.optim.AdamW([each], lr=1e-2, fused=True) for each in (exact, theirs)]
    for _ in range(1000):
        theirs.grad = torch.randn(500) + 0.1
        exact.grad = theirs.grad.double()
        ak.foreach_adamw([param], [theirs.grad], [exp_avg], [exp_avg_sq], [step.add_(1)], lr=1e-2)
        for optimizer in optimizers:
            optimizer.step()
    assert (param - exact).abs().max() <= 2 * (theirs - exact).abs().max()


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("dtypes", DTYPES, ids=str)
def test_what_is_not_finite_goes_where_it_does_in_pytorch(target, dtypes, seed):
    nan_with_payload = torch.tensor(-1, dtype=torch.int32).view(F32)
    *tensors, step = member((400,), dtypes)
    for index, tensor in enumerate(tensors):
        special = tensor[100 * index :]
        special[:20], special[20:40] = math.nan, nan_with_payload
        special.view(torch.int32 if tensor.dtype == F32 else torch.int16)[40:60] = -1
        if index != 2:  # PyTorch's lerp makes a NaN of an infinite first moment.
            special[60:80] = math.inf
    tensors[1][180:190], tensors[1][190:200] = -math.inf, min(1e30, torch.finfo(dtypes[1]).max)

    def run(*own):
        ak.foreach_adamw(*as_lists([own]), lr=0.1, rounding_seed=seed)
        return own

    after = target.run(run, *tensors, step)
    for index, expected in zip(WRITTEN, in_float64(*tensors, step, lr=0.1)[0], strict=True):
        expected = expected.to(after[index].dtype)
        assert torch.equal(after[index].isnan(), expected.isnan())
        assert torch.equal(after[index].isinf(), expected.isinf())


def test_a_learning_rate_that_is_nan_shows_in_every_parameter(target):
    lr = torch.tensor(-1, dtype=torch.int32).view(F32)
    run = lambda lr, *lists: ak.foreach_adamw(*lists, lr=lr, rounding_seed=0)  # noqa: E731
    assert target.run(run, lr, *as_lists([member((999,), DTYPES[2])]))[0].isnan().all()


def rounding_errors(count=1 << 18, *, seed=0, step=50, grad=0.3, exp_avg_sq=0.4):
    """Of the parameter and both moments, in units of the last place. Every element has the same inputs, so
    that shared random bits would show in full."""
    own = [torch.full((count,), each, dtype=BF16) for each in (1.5, grad, 0.7, exp_avg_sq)] + [
        torch.tensor(float(step))
    ]
    expected, _ = in_float64(*(each[:1] for each in own[:4]), own[4], lr=0.01)
    ak.foreach_adamw(*as_lists([own]), lr=0.01, rounding_seed=seed)
    results = zip(WRITTEN, expected, strict=True)
    return [(own[index] - exact) / 2 ** (exact.log2().floor() - 7) for index, exact in results]


def test_all_three_results_are_unbiased():
    for errors in rounding_errors(1 << 20):
        assert len(errors.unique()) == 2 and errors.abs().max() < 1
        assert abs(errors.mean()) < 4 * errors.std() / 2**10


def test_no_two_results_steps_data_seeds_or_neighbours_are_correlated():
    variations = [{}, {"step": 51}, {"step": 52}, {"seed": 1}, {"seed": 1, "step": 49}]
    # The next gradient, the next second moment, and a new second moment that differs in its exponent alone.
    variations += [{"grad": 0.302}, {"exp_avg_sq": 0.402}, {"grad": 0.6, "exp_avg_sq": 1.6}]
    series = [errors for changes in variations for errors in rounding_errors(**changes)]
    series += [errors.roll(shift) for errors in series[:3] for shift in (1, 2, 64)]
    other_op = ak.cast(torch.full((1 << 18,), 1.004), BF16, rounding_seed=0)
    correlations = torch.stack([*series, other_op.double()]).corrcoef().fill_diagonal_(0)
    assert correlations.abs().max() < 4.5 / 2**9


def test_the_three_draws_are_independent_in_pairs_at_any_thresholds():
    """Over all values of the first draw, so without sampling error. adamw/random_bits.h has the factor."""
    draws = [torch.arange(1 << 16) * 29563**power % (1 << 16) for power in range(3)]
    for one, other in itertools.combinations(draws, 2):
        joint = torch.bincount(one // 256 * 256 + other // 256).view(256, 256).cumsum(0).cumsum(1) / 2**16
        below = torch.arange(1, 257) / 256
        assert (joint - below.outer(below)).abs().max() < 1e-4


@pytest.mark.parametrize("moment_dtype", [BF16, F32], ids=str)
@pytest.mark.parametrize(
    ("rounds", "steps"),
    [(400, [1, 2, 3, 4, 5]), (2000, [1]), (1, [2**24] * 2000)],
    ids=["rounds of five steps", "rounds of one step", "a count that has stopped"],
)
def test_steps_that_come_round_again_are_unbiased(rounds, steps, moment_dtype):
    """Each step is a fortieth of a last place. Bits that repeated would freeze most of the weights."""
    torch.manual_seed(0)
    grads = torch.randn(2000, 1024).div_(4).add_(1).to(BF16)

    def trained(dtype, moment_dtype):
        param, feed = torch.ones(1024, dtype=dtype), iter(grads)
        for _ in range(rounds):
            moments = [[torch.full((1024,), float(rounds == 1), dtype=moment_dtype)] for _ in range(2)]
            for step in torch.tensor(steps, dtype=F32):
                ak.foreach_adamw([param], [next(feed)], *moments, [step], lr=1e-4, rounding_seed=0)
        return param.double()

    errors = trained(BF16, moment_dtype) - trained(F32, F32)
    assert abs(errors.mean()) < 4 * errors.std() / 32
    # Fresh bits give 0.03. In a first step, the second moment has only as many values as the gradient.
    assert errors.std() < (0.12 if steps == [1] else 0.06)


@pytest.mark.parametrize("dtypes", [DTYPES[0], DTYPES[2], DTYPES[3]], ids=str)
@pytest.mark.parametrize("eps", [1e-30, 1e-38])
def test_a_tiny_eps_does_not_lose_a_subnormal_second_moment(target, dtypes, eps):
    grad = torch.tensor([1e-19, -2e-19, 3e-18, 1e-3, -40, 1e19, 0]).to(dtypes[1])
    moments = [[torch.zeros(7, dtype=dtypes[2])] for _ in range(2)]
    step = lambda *lists: ak.foreach_adamw(*lists, lr=0.25, eps=eps, weight_decay=0)  # noqa: E731
    (param,) = target.run(step, [torch.ones(7, dtype=dtypes[0])], [grad], *moments, [torch.tensor(1.0)])
    torch.testing.assert_close(param.float(), 1 - 0.25 * grad.float().sign(), rtol=1e-4, atol=0)


def test_a_second_moment_decays_only_if_it_is_rounded_stochastically():
    def after_200_steps(seed):
        param, grad, exp_avg, exp_avg_sq = (torch.full((4096,), each, dtype=BF16) for each in (1, 0, 0, 1))
        for step in torch.arange(1.0, 201):
            ak.foreach_adamw([param], [grad], [exp_avg], [exp_avg_sq], [step], lr=0.1, rounding_seed=seed)
        return exp_avg_sq.double().mean(), param.double().mean()

    assert after_200_steps(None) == (1, 1)
    assert after_200_steps(0) == pytest.approx((0.999**200,) * 2, abs=2e-3)


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("dtypes", DTYPES, ids=str)
def test_the_cpus_fused_loops_give_the_bits_of_single_instructions(dtypes, seed):
    """A2 rounds after every multiplication, as the CPU does, and its simulator fuses nothing."""
    members = [member((9 * 1024 + 37,), dtypes)]
    fused, single = (check(target, members, lr=0.3, eps=0.01, rounding_seed=seed) for target in (CPU, A2))
    for one, other in zip(itertools.chain(*fused), itertools.chain(*single), strict=True):
        assert_same(one, other)


@pytest.mark.parametrize("moment_dtype", [BF16, F32], ids=str)
def test_the_random_bits_are_as_defined_at_any_place_and_for_any_tiling(target, moment_dtype):
    case = adamw_cases.rounding_case(moment_dtype, 3)
    expected = [each.clone() for each in case.inputs]
    case.pytorch(*expected)
    for each in target, target.resized(cores=3, buffer_bytes=20 << 10):
        results = each.run(lambda *members: case.ours(*members) or members, *case.inputs)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(result, wanted)


def one_draw_for_three_roundings(*lists, **settings):
    """Each rounding is unbiased by itself."""
    for param, _, exp_avg, exp_avg_sq, step in zip(*lists, strict=True):
        wide = [each.float() for each in (param, param * 0, exp_avg, exp_avg_sq)]
        ak.foreach_adamw(*as_lists([(*wide, step)]), **settings)
        bits = adamw_cases.draws(adamw_cases.hashes(wide[3], settings["rounding_seed"], int(step)))[0]
        for tensor, result in (param, wide[0]), (exp_avg, wide[2]), (exp_avg_sq, wide[3]):
            tensor.copy_(adamw_cases.rounded_with(result, bits))


def the_same_bits_at_every_step(*lists, **settings):
    ak.foreach_adamw(*lists[:4], [torch.tensor(8.0)] * len(lists[4]), **settings)


@pytest.mark.parametrize("mutant", [one_draw_for_three_roundings, the_same_bits_at_every_step])
def test_selftest_notices_biased_rounding(mutant, monkeypatch):
    case, cpu = adamw_cases.rounding_case(BF16, 3), torch.device("cpu")
    assert selftest._check(case, cpu) is None
    monkeypatch.setattr(adamw_cases, "ops", types.SimpleNamespace(foreach_adamw=mutant))
    assert "differs in" in selftest._check(case, cpu)
