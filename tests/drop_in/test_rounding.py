"""`enable(rounding_seed=)`: PyTorch's fused AdamW rounds bfloat16 stochastically, or warns once."""

import contextlib
import copy
import warnings

import numpy
import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._runtime.simulate import Simulation
from drop_in.outcomes import served
from torch_integration.calls import random

pytestmark = pytest.mark.filterwarnings("error:ascend_kernels")

STEPS, LR = 20, 1e-4  # Each step is a fortieth of the gap below 1, so rounding to nearest loses it.


def ones(dtype=torch.bfloat16):
    return torch.ones(64, 256, dtype=dtype, requires_grad=True)


def fused(*parameters, **settings):
    return torch.optim.AdamW(parameters, **{"lr": LR, "weight_decay": 0, "fused": True} | settings)


def train(optimizer, steps=range(STEPS), step=None, layout=lambda grad: grad):
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for number in steps:
        for parameter in parameters:
            parameter.grad = layout((1 + random(*parameter.shape, seed=number) / 4).to(parameter.dtype))
        (step or optimizer.step)()
    return parameters[0].detach()


def assert_moved_as_in_float32(weights):
    expected = 1 - train(fused(ones(torch.float32))).mean().item()
    assert 1 - weights.float().mean().item() == pytest.approx(expected, rel=0.05)


def rounding(seed=0, ops=None):
    return ak.enable(ops, "cpu", rounding_seed=seed)


def test_without_a_seed_small_steps_are_lost():
    with rounding(), ak.enable("_fused_adamw_", "cpu"):
        assert train(fused(ones())).eq(1).all()


@pytest.mark.parametrize("ops", [None, [], ["roll"], ["_fused_adamw_"]], ids=str)
@pytest.mark.parametrize("lr", [LR, torch.tensor(LR), torch.tensor([LR], dtype=torch.float64)], ids=str)
def test_small_steps_add_up(ops, lr):
    with rounding(ops=ops):
        weights = train(fused(ones(), lr=lr))
    assert ak.stats()["_fused_adamw_"] == (STEPS, {})
    assert_moved_as_in_float32(weights)


@pytest.mark.parametrize("chip", [None, "a2", "950"])
def test_the_step_is_that_of_our_own_class(chip):
    settings = {"lr": 1e-3, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.3, "maximize": True}
    with ak.simulate(chip) if chip else contextlib.nullcontext():
        expected = train(ak.optim.AdamW([ones()], **settings, rounding_seed=7), range(2))
        with rounding(7):
            assert torch.equal(train(fused(ones(), **settings), range(2)), expected)


def test_a_seed_repeats_a_run_and_another_does_not():
    def run(seed):
        with rounding(seed):
            return train(fused(ones()), range(3))

    assert torch.equal(run(5), run(numpy.int32(5)))
    assert torch.equal(run(5), run(5 + 2**64))
    assert not torch.equal(run(5), run(2**63))


def test_a_resumed_run_repeats_the_uninterrupted_one():
    with rounding():
        first = fused(ones())
        weights, state = train(first, range(3)).clone(), copy.deepcopy(first.state_dict())
        expected = train(first, range(3, 6))
    with rounding():
        second = fused(weights.requires_grad_())
        second.load_state_dict(state)
        assert torch.equal(train(second, range(3, 6)), expected)


def test_other_dtypes_keep_the_built_ins_bits():
    with rounding():
        optimizer = fused(ones(torch.float32), ones(), ones(torch.float16))
        weights = train(optimizer, range(2))
    assert ak.stats()["_fused_adamw_"] == (2, {"saves no launch or pass": 4})
    assert torch.equal(weights, train(fused(ones(torch.float32)), range(2)))


def test_gradients_in_another_layout_are_served_too():
    parameter = ones()
    with rounding():
        weights = train(fused(parameter), layout=lambda grad: grad.T.contiguous().T)
        assert not parameter.grad.is_contiguous()
        assert torch.equal(weights, train(fused(ones())))


@pytest.mark.parametrize("gradient", [3.0, torch.inf])
def test_a_loss_scaler_unscales_or_skips(gradient):
    parameter, scaler = ones(), torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = fused(parameter, lr=1e-3)
    with rounding():
        scaler.scale(parameter.float().sum() * gradient).backward()
        scaler.step(optimizer)
    moved = 1 - parameter.float().mean().item(), optimizer.state[parameter]["exp_avg"].float().mean().item()
    assert moved == pytest.approx((1e-3, 0.3) if gradient == 3 else (0, 0), rel=0.05)
    assert parameter.grad.eq(gradient).all()
    assert served()["_fused_adamw_"] == 1


def test_a_schedule_that_ends_a_hair_below_zero_is_served():
    optimizer = fused(ones())
    optimizer.param_groups[0]["lr"] = -1.85e-20
    with rounding():
        assert train(optimizer, range(1)).eq(1).all()
    assert served() == {"_fused_adamw_": 1}


def test_a_compiled_step_is_rounded_too():
    optimizer = fused(ones())
    with rounding():
        weights = train(optimizer, step=torch.compile(optimizer.step, backend="aot_eager"))
    assert_moved_as_in_float32(weights)


def test_a_compiled_float32_step_keeps_one_graph():
    optimizer, graphs = fused(ones(torch.float32), fused=False), []
    step = torch.compile(optimizer.step, backend=lambda graph, _: graphs.append(graph) or graph)
    with rounding():
        weights = train(optimizer, range(3), step)
    assert len(graphs) == 1
    torch.testing.assert_close(weights, train(fused(ones(torch.float32)), range(3)))


def negative_lr():
    optimizer = fused(ones())
    optimizer.param_groups[0]["lr"] = -0.1
    return optimizer


NOT_SERVED = {
    "the default AdamW": (lambda: torch.optim.AdamW([ones()]), r"this AdamW is not .* Use .*fused=True"),
    "foreach": (lambda: fused(ones(), fused=False, foreach=True), "adamw_torch_fused"),
    "one group": (lambda: fused({"params": [ones()]}, {"params": [ones()], "fused": False}), "fused=True"),
    "fused Adam": (lambda: torch.optim.Adam([ones()], fused=True), "this Adam is not"),
    "SGD": (lambda: torch.optim.SGD([ones()]), "this SGD is not"),
    "amsgrad": (lambda: fused(ones(), amsgrad=True), "Set amsgrad=False"),
    "a refusal": (negative_lr, "lr must be"),
}


@pytest.mark.parametrize(("make", "message"), NOT_SERVED.values(), ids=NOT_SERVED)
def test_a_step_that_is_not_served_warns_once_and_is_pytorchs_own(make, message):
    with rounding(), pytest.warns(UserWarning, match=message) as caught:
        warnings.simplefilter("always")
        weights = train(make(), range(3))
    assert len([each for each in caught if "rounding_seed has no effect" in str(each.message)]) == 1
    if message != "fused=True":
        assert torch.equal(weights, train(make(), range(3)))


def test_a_compiled_step_that_is_not_served_warns():
    optimizer = torch.optim.AdamW([ones()])
    with rounding(), pytest.warns(UserWarning, match="fused=True"):
        train(optimizer, range(2), torch.compile(optimizer.step, backend="eager"))


def test_a_survey_warns_that_it_does_not_round():
    with rounding():
        with ak.survey(), pytest.warns(UserWarning, match="survey"):
            assert train(fused(ones()), range(3)).eq(1).all()
        assert not train(fused(ones()), range(3)).eq(1).all()


def test_steps_that_lose_nothing_give_no_warning():
    frozen, adapter = ones().requires_grad_(False), ones(torch.float32)
    adapter.grad = torch.ones_like(adapter)
    with rounding():
        torch.optim.AdamW([frozen, adapter]).step()
        train(ak.optim.AdamW([ones()]), range(1))
        train(torch.optim.Adam([ones()], fused=True, decoupled_weight_decay=True), range(1))
    train(torch.optim.AdamW([ones()]), range(1))
    assert served() == {"_fused_adamw_": 1}


def test_a_failed_launch_is_not_taken_for_a_refusal(monkeypatch):
    def fail(*_):
        raise RuntimeError("the device was lost")

    monkeypatch.setattr(Simulation, "launch", fail)
    with rounding(), ak.simulate("a2"), pytest.raises(RuntimeError, match="the device was lost"):
        train(fused(ones()), range(1))


@pytest.mark.parametrize("seed", [1.0, "0", True, torch.tensor(1)], ids=repr)
def test_a_bad_seed_changes_nothing(seed):
    with pytest.raises(TypeError, match="rounding_seed must be an integer"):
        rounding(seed)
    assert not ak.is_enabled()
