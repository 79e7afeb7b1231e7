"""ak.optim.get_ema_multi_avg_fn, in AveragedModel."""

import pytest
import torch
from torch import nn
from torch.optim import swa_utils
from torch.testing import assert_close

import ascend_kernels as ak
from optim.models import through_a_file


def make_model(dtype):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6)).to(dtype)


def follow(averaged, model, steps):
    for step in steps:
        torch.manual_seed(step)
        for each in model.state_dict().values():
            each.copy_(torch.rand(each.shape) + step)
        averaged.update_parameters(model)
    return averaged.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
@pytest.mark.parametrize("decay", [0, 0.75, 1])
def test_it_follows_pytorchs_and_copies_integers(dtype, decay):
    def run(module):
        model = make_model(dtype)
        function = module.get_ema_multi_avg_fn(decay)
        return follow(
            swa_utils.AveragedModel(model, multi_avg_fn=function, use_buffers=True), model, range(5)
        )

    ours, theirs = run(ak.optim), run(swa_utils)
    assert_close(ours, theirs | {"module.1.num_batches_tracked": torch.tensor(4)})


@pytest.mark.parametrize(("seed", "expected"), [(0, 2 - 0.999**200), (None, 1)])
def test_a_bf16_average_moves_only_if_it_is_rounded_stochastically(seed, expected):
    model = nn.Linear(64, 64, bias=False).bfloat16()
    averaged = swa_utils.AveragedModel(model, multi_avg_fn=ak.optim.get_ema_multi_avg_fn(rounding_seed=seed))
    for value in [1] + [2] * 200:
        nn.init.constant_(model.weight, value)
        averaged.update_parameters(model)
    assert averaged.module.weight.float().mean().item() == pytest.approx(expected, abs=0.003)


def test_a_resumed_average_has_the_same_bits():
    model = make_model(torch.bfloat16)
    whole, second_half = (
        swa_utils.AveragedModel(model, multi_avg_fn=ak.optim.get_ema_multi_avg_fn(0.9)) for _ in range(2)
    )
    second_half.load_state_dict(through_a_file(follow(whole, model, range(3))))
    assert_close(follow(second_half, model, range(3, 6)), follow(whole, model, range(3, 6)), rtol=0, atol=0)


def test_a_direct_call_may_mix_dtypes():
    averages = [torch.tensor([2.0, 4.0]), torch.tensor([1]), torch.tensor([8.0]).bfloat16()]
    weights = [torch.tensor([4.0, 8.0]).bfloat16(), torch.tensor([9]), torch.tensor([4.0])]
    ak.optim.get_ema_multi_avg_fn(0.5)(averages, weights, 1)
    assert [each.tolist() for each in averages] == [[3, 6], [9], [6]]


@pytest.mark.parametrize(
    "options", [{"decay": 1.5}, {"decay": float("nan")}, {"rounding_seed": 0.5}], ids=str
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ak.optim.get_ema_multi_avg_fn(**options)
