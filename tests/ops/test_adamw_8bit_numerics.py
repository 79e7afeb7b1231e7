"""How closely foreach_adamw_8bit follows float32 moments. benchmarks/moments.py has the trials."""

import pytest
import torch

import ascend_kernels as ak
import moments
from adamw_reference import BF16, as_lists
from ascend_kernels import _moment_codes

_ALWAYS = "Sigma 1", "Sigma 2.5", "The same, with eps = 1e-30"
TRIALS = [pytest.param(name, marks=() if name in _ALWAYS else pytest.mark.slow) for name in moments.TRIALS]


@pytest.mark.parametrize("name", TRIALS)
def test_weights_neither_stall_nor_explode(name):
    (((low, median, high), largest, float32s_largest),) = moments.follow(moments.TRIALS[name], [moments.ours])
    assert low > 0.6 and 0.9 < median < 1.1 and high < 1.6
    assert largest < 2 * float32s_largest


@pytest.mark.slow
def test_the_trial_tells_rounding_to_nearest_apart():
    pytest.importorskip("bitsandbytes")
    (((_, median, _), _, _),) = moments.follow(moments.TRIALS["Sigma 2.5"], [moments.peer])
    assert median < 0.5


@pytest.mark.parametrize("beta2", [0.999, 0.99999])
def test_all_three_results_are_unbiased_and_uncorrelated(beta2):
    """Every element has the same inputs, so that shared random bits would show in full."""
    count = 1 << 20
    param, grad, *moments = (torch.full((count,), each, dtype=BF16) for each in (1.5, 0.3, 0.75, 0.4375))
    state, step = _moment_codes.encode(*moments, (count // 16,)), torch.tensor(5e5)
    exact = [each[:1].float() for each in (param, grad, *moments)]
    ak.foreach_adamw(*as_lists([(*exact, step)]), lr=0.01, beta2=beta2)
    ak.foreach_adamw_8bit(*as_lists([(param, grad, *state, step)]), lr=0.01, beta2=beta2, rounding_seed=0)
    errors = torch.stack([param, *_moment_codes.decode(*state)]).double() - torch.stack(
        [exact[0], *exact[2:]]
    )
    assert all(len(each.unique()) == 2 for each in errors)
    assert (errors.mean(1).abs() < 4 * errors.std(1) / 2**10).all()
    assert errors.corrcoef().fill_diagonal_(0).abs().max() < 4.5 / 2**10


def test_a_gradient_of_zero_leaves_weights_and_moments_at_rest(target):
    grad = torch.zeros(2, 32)
    grad[0, 5] = 3
    state = [torch.zeros(shape, dtype=torch.uint8) for shape in ((2, 32), (2, 32), (2, 2))]
    lists = as_lists([(torch.zeros(2, 32), grad, *state, torch.tensor(1.0))])
    for _ in range(2):
        lists = target.run(lambda *lists: ak.foreach_adamw_8bit(*lists, lr=0.1) and lists, *lists)
    for result in lists[0][0], *_moment_codes.decode(*(each[0] for each in lists[2:5])):
        assert torch.equal(result != 0, grad != 0)
