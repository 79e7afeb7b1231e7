"""The survey of `npu` tensors, against what torch_npu then launches."""

import collections

import pytest
import torch

import ascend_kernels as ak
import census
from ascend_kernels._drop_in import switch
from ascend_kernels._tiling import chips
from drop_in.outcomes import served
from drop_in.test_models import TINY
from optimiser import LAYERS, dry_parameters, groups
from stand_in import dry

A2 = chips.find("a2")


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    ak.stats(reset=True)
    switch.renew_allowance()


def surveyed_and_logged(work):
    work()
    with dry.log() as plain:
        work()
    with dry.log() as watched, ak.survey() as report:
        work()
    assert [call.name for call in watched.built_ins] == [call.name for call in plain.built_ins]
    assert not report.as_dict()["failures"]
    return report, plain


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("options", [{}, {"fused": True}, {"capturable": True}, {"foreach": False}], ids=str)
def test_an_optimiser_step_is_within_5_percent_of_the_log(dtype, options):
    params = dry_parameters(dtype, LAYERS, sharded=False)
    report, log = surveyed_and_logged(torch.optim.AdamW(groups(params), **options).step)
    assert report.step_launches == pytest.approx(census.launches(log, A2), rel=0.05)
    assert report.step_launches == pytest.approx(len(log), rel=0.05)
    assert "CPU's calls" not in str(report)

    ours = ak.optim.AdamW(groups(params))
    _, our_log = surveyed_and_logged(ours.step)
    assert report.optimiser.launches_saved == report.step_launches - len(our_log)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_clipping_is_within_5_percent_of_the_log(dtype):
    params = dry_parameters(dtype, LAYERS, sharded=False)
    report, log = surveyed_and_logged(lambda: torch.nn.utils.clip_grad_norm_(params, 1.0))
    assert report.step_launches == pytest.approx(len(log), rel=0.05)


def predicted(report):
    calls = collections.Counter()
    for row in report.calls:
        calls[row.op] += row.calls * row.served
    return +calls


def assert_predicted(taken):
    assert predicted(taken.report) == {name: each.served for name, each in taken.stats.items() if each.served}
    assert taken.report.our_launches == len(taken.enabled.ours)
    assert not taken.report.as_dict()["failures"]


@pytest.mark.parametrize("name", ["qwen", "swin", "t5", "experts"])
def test_the_prediction_is_what_stats_counts(name):
    assert_predicted(census.take(TINY[name], "a2"))


def test_awkward_calls_are_predicted_too():
    def step():
        x = torch.empty(8, 128, device="npu", requires_grad=True)
        y = x * 2
        y[:, :64] = 1
        y[x > 1] = 0
        y[:, :32].detach().copy_(y[:, 32:64])
        y.sum().backward()
        torch.full_like(x.view(4, 2, 2, 64).transpose(1, 2), 2).int()
        torch.zeros(1 << 23, dtype=torch.int8, device="npu")[::2].sub_(1)
        torch._foreach_mul_([y.detach()] * 2, x.detach()[0, 0])

    with ak.survey() as report:
        step()
    with ak.enable(), dry.log() as log:
        step()
    assert predicted(report) == served()
    assert report.our_launches == len(log.ours) >= 3


@pytest.mark.parametrize(("name", "least"), [("Qwen2.5-0.5B", 1100), ("Qwen2.5-0.5B-bf16", 900)])
def test_a_trainer_step_at_full_size_loses_a_fifth_of_its_launches(name, least):
    taken = census.take(census.MODELS[name], "a2")
    saved = census.launches(taken.plain, A2) - census.launches(taken.enabled, A2)
    assert saved >= least
    assert taken.report.launches_saved == pytest.approx(saved, rel=0.01)
    assert_predicted(taken)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(census.MODELS)[2:])
def test_the_other_models_are_predicted_at_full_size(name):
    assert_predicted(census.take(census.MODELS[name], "a2"))
