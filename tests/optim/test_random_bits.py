"""No two parameters, groups, steps or averages round alike.

Each test gives equal elements an equal update, so that which of them round up shows the random bits.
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


def draws(optimizer, params):
    """Step `params` alone from equal values, and return each one's three results."""
    optimizer.zero_grad()
    for param in params:
        param.data.fill_(1.5)
        param.grad = torch.ones_like(param)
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
    assert all(len(each.unique()) == 2 for each in results)
    matrix = torch.corrcoef(torch.stack(results).double())
    assert matrix.fill_diagonal_(0).abs().max() < LIMIT


def test_parameters_groups_steps_and_seeds():
    results = []
    for seed in 0, 1, 2:
        params = [level() for _ in range(4)]
        optimizer = make(
            [{"params": params[:2]}, {"params": params[2:3]}, {"params": params[3:]}], rounding_seed=seed
        )
        for _ in range(3):
            results += draws(optimizer, params)
    assert_unrelated(results)


def test_a_parameter_never_meets_the_bits_of_an_absent_one():
    params = [level() for _ in range(3)]
    optimizer = make(params)
    turns = [each for count in (1, 2, 3) for each in itertools.combinations(params, count)]
    assert_unrelated([result for present in turns for result in draws(optimizer, present)])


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
        params = [level(), level()]
        optimizer, average = make(params, rounding_seed=seed), ak.optim.get_ema_multi_avg_fn(0.5, seed)
        for step in range(3):
            averages = [level().detach(), level().detach()]
            average(averages, [each + 2 * HALF_A_PLACE for each in averages], count(step))
            results += averages + draws(optimizer, params)
    assert_unrelated(results)


def test_the_measure_sees_shared_bits():
    one, other = (draws(make([param := level()]), [param])[0] for _ in range(2))
    assert correlation(one, other) == pytest.approx(1)
