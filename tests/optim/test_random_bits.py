"""Random bits need no care from the user: nothing that repeats a seed or a count repeats the bits.

Most tests give equal elements an equal update, so that which of them round up shows the random bits.
"""

import itertools

import pytest
import torch
from torch import nn

import ascend_kernels as ak
from optim.models import assert_same_bits, correlation, parameters, set_gradients, snapshot, train

SIZE = 16384
LIMIT = 5 / SIZE**0.5  # five standard deviations of the correlation of independent draws
HALF_A_PLACE = 2.0**-8  # of a bf16 between 1 and 2


def level():
    return nn.Parameter(torch.full((SIZE,), 1.5, dtype=torch.bfloat16))


def make(groups, **options):
    return ak.optim.AdamW(groups, HALF_A_PLACE, (0.7, 0.7), weight_decay=0, **options)


def draws(optimizer, params, gradient=1.0):
    """Step `params` alone from equal values, and return each one's three results."""
    optimizer.zero_grad()
    for param in params:
        param.data.fill_(1.5)
        param.grad = torch.full_like(param, gradient)
        for key in {"exp_avg", "exp_avg_sq"} & optimizer.state[param].keys():
            optimizer.state[param][key].fill_(0.75)
    optimizer.step()
    states = [optimizer.state[param] for param in params]
    return [
        each.detach().clone()
        for param, state in zip(params, states, strict=True)
        for each in (param, state["exp_avg"], state["exp_avg_sq"])
    ]


def assert_unrelated(results):
    assert all(len(each.unique()) == 2 for each in results), "each must lie between two bf16 numbers"
    matrix = torch.corrcoef(torch.stack(results).double())
    assert matrix.fill_diagonal_(0).abs().max() < LIMIT


def test_steps_seeds_and_gradients():
    results = []
    for seed, gradient in itertools.product((0, 1, 2), (1.0, 1 + 2**-7, 1 + 2**-5)):
        optimizer = make([param := level()], rounding_seed=seed)
        for _ in range(3):
            results += draws(optimizer, [param], gradient)
    assert_unrelated(results)


def after_noisy_steps(optimizer_for_step, steps):
    """Return bf16 ones after steps that are a fortieth of a last place, and that all point one way."""
    param, generator = nn.Parameter(torch.ones(2048, dtype=torch.bfloat16)), torch.Generator().manual_seed(0)
    optimizer = None
    for step in range(steps):
        optimizer = optimizer_for_step(step, param, optimizer)
        param.grad = (1 + torch.randn(2048, generator=generator) / 4).bfloat16()
        optimizer.step()
    return param.detach().float()


@pytest.mark.parametrize("state_dtype", [None, torch.float32])
@pytest.mark.parametrize(("length", "mean", "spread"), [(5, 0.9014, 0.025), (1, 0.9, 0.07)])
def test_a_new_optimiser_each_round_is_unbiased(state_dtype, length, mean, spread):
    """Independent draws spread by 0.02. After one step, the data has only as many values as the gradient."""

    def renewed(step, param, last):
        return (
            last if step % length else ak.optim.AdamW([param], 1e-4, weight_decay=0, state_dtype=state_dtype)
        )

    weights = after_noisy_steps(renewed, 1000)
    assert weights.mean().item() == pytest.approx(mean, abs=0.002)
    assert weights.std() < spread


def test_a_run_whose_step_count_has_stopped_is_unbiased():
    def aged(step, param, last):
        if last:
            return last
        optimizer = ak.optim.AdamW([param], 1e-4, weight_decay=0)
        moments = {"exp_avg": torch.ones_like(param), "exp_avg_sq": torch.full_like(param, 1.0625)}
        optimizer.state[param] = moments | {"step": torch.tensor(2.0**24)}
        return optimizer

    weights = after_noisy_steps(aged, 1000)
    assert weights.mean().item() == pytest.approx(0.903, abs=0.002)
    assert weights.std() < 0.035


def test_plain_shards_round_apart():
    errors = []
    for rank in range(2):
        param = level()
        param.grad = (1 + torch.randn(SIZE, generator=torch.Generator().manual_seed(rank)) / 8).bfloat16()
        make([param]).step()
        errors.append(param.detach())
    assert_unrelated(errors)


def test_a_parameters_bits_do_not_depend_on_which_others_have_gradients():
    def last_two(absent):
        params = parameters(torch.bfloat16, [(99,)] * 5)
        optimizer = ak.optim.AdamW([{"params": params[:1]}, {"params": params[1:]}])
        for step in range(3):
            set_gradients(params, step)
            for index in absent:
                params[index].grad = None
            optimizer.step()
        return snapshot(optimizer)[2::2]

    torch.testing.assert_close(last_two([0, 1, 3]), last_two([]), rtol=0, atol=0)


def test_a_seed_repeats_whatever_pytorchs_generator_holds():
    runs = []
    for other_seed in 1, 2:
        torch.manual_seed(other_seed)
        runs.append(train(ak.optim.AdamW(parameters(torch.bfloat16), rounding_seed=-3), range(3)))
    assert_same_bits(*runs)


@pytest.mark.parametrize("count", [torch.tensor, int, lambda _: None], ids=["tensor", "int", "None"])
def test_averages_and_the_optimiser(count):
    results = []
    for seed in 0, 1:
        params = [level()]
        optimizer, average = make(params, rounding_seed=seed), ak.optim.get_ema_multi_avg_fn(0.5, seed)
        for step in range(3):
            averages = [level().detach(), level().detach()]
            average(averages, [each + 2 * HALF_A_PLACE for each in averages], count(step))
            results += averages + draws(optimizer, params)
    assert_unrelated(results)


@pytest.mark.parametrize("count", [None, 0], ids=["no count", "a constant count"])
def test_an_average_whose_function_is_made_anew_is_unbiased(count):
    average, weight = torch.ones(2048, dtype=torch.bfloat16), torch.full((2048,), 1.25, dtype=torch.bfloat16)
    for _ in range(1000):
        ak.optim.get_ema_multi_avg_fn(0.999)([average.data], [weight], count)
    assert average.float().mean().item() == pytest.approx(1.25 - 0.25 * 0.999**1000, abs=0.002)
    assert average.float().std() < 0.03


def test_an_average_without_a_count_is_unbiased_if_each_update_is_in_another_process():
    """A copy stands for a file, since nothing is known of it but its values."""
    average, weight = torch.ones(2048, dtype=torch.bfloat16), torch.full((2048,), 1.25, dtype=torch.bfloat16)
    for _ in range(1000):
        ak.optim.get_ema_multi_avg_fn(0.999)([average := average.clone()], [weight], None)
    assert average.float().mean().item() == pytest.approx(1.25 - 0.25 * 0.999**1000, abs=0.002)
    assert average.float().std() < 0.03


def test_replicas_of_an_average_agree_although_one_has_a_spare_beside_it():
    replicas, weight = [level().detach(), level().detach()], level().detach() + 2 * HALF_A_PLACE
    for _ in range(3):
        for average in replicas[0], level().detach(), replicas[1]:
            ak.optim.get_ema_multi_avg_fn(0.5)([average], [weight], None)
    assert torch.equal(*replicas)


def test_the_measure_sees_shared_bits():
    one, other = (draws(make([param := level()]), [param])[0] for _ in range(2))
    assert correlation(one, other) == pytest.approx(1)
