"""ak.optim.AdamW beside torch.optim.AdamW, in the loops that people write."""

import copy
import functools
import random

import numpy
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.testing import assert_close

import ascend_kernels as ak
from ascend_kernels._torch import library
from optim.models import (
    assert_agree,
    assert_same_bits,
    held_by,
    parameters,
    set_gradients,
    snapshot,
    train,
    two_groups,
)

BOTH = ak.optim.AdamW, torch.optim.AdamW


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lr": 0.1, "betas": (0.0, 0.5), "eps": 0.1, "weight_decay": 0.3, "maximize": True},
        {"lr": torch.tensor(0.1)},
        {"lr": torch.tensor([0.1], dtype=torch.float64), "betas": (torch.tensor(0.75), torch.tensor(0.5))},
        {"lr": numpy.float32(0.125), "betas": [0.8, 0.9], "weight_decay": 1},
        {"foreach": True},
    ],
    ids=["defaults", "all options", "tensor lr", "tensor betas", "other forms", "foreach"],
)
def test_groups_follow_pytorch(options):
    if torch.__version__ < "2.8" and torch.is_tensor(options.get("lr")) and options["lr"].dim():
        pytest.skip("torch 2.7's own AdamW cannot take these")
    assert_agree(*(train(kind(two_groups(parameters()), **options), range(5)) for kind in BOTH))


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_parameter_that_is_listed_twice_is_stepped_as_pytorchs_fused_step_does():
    assert_agree(*(train(kind(parameters()[:2] * 2, 0.1, fused=True), range(3)) for kind in BOTH))


def test_it_takes_pytorchs_arguments_and_has_its_keys():
    ours = ak.optim.AdamW(parameters(), 0.1, (0.8, 0.9), 1e-6, 0.2, False, fused=True, capturable=True)
    theirs = torch.optim.AdamW(parameters(), 0.1, (0.8, 0.9), 1e-6, 0.2, False, fused=True, capturable=True)
    assert ours.defaults == theirs.defaults
    assert ours.state_dict() == theirs.state_dict()


@pytest.mark.parametrize("schedule", [lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR])
@pytest.mark.parametrize("rate", [float, torch.tensor])
def test_a_scheduler_moves_the_rate_and_beta1(schedule, rate):
    def run(kind):
        optimizer = kind(parameters(), rate(0.1))
        scheduler = schedule(
            optimizer, *((0.1, 20) if schedule is lr_scheduler.OneCycleLR else (0.01, 0.1, 3))
        )
        for step in range(8):
            train(optimizer, [step])
            scheduler.step()
        return optimizer

    assert_agree(*map(run, BOTH))


@pytest.mark.parametrize("rate", [float, torch.tensor])
@pytest.mark.parametrize(("start", "length"), [(1e-3, 4), (0.1, 3), (3e-4, 7), (2e-5, 11), (30.0, 6)])
def test_a_schedule_may_end_a_hair_below_zero(rate, start, length):
    def run(kind):
        optimizer = kind(parameters(), rate(start), weight_decay=0)
        scheduler = lr_scheduler.LinearLR(optimizer, end_factor=0.0, total_iters=length)
        for step in range(length + 2):
            train(optimizer, [step])
            scheduler.step()
        optimizer.load_state_dict(optimizer.state_dict())
        return optimizer

    assert_close(*(snapshot(run(kind)) for kind in BOTH), rtol=1e-4, atol=1e-5)


def test_a_parameter_without_a_gradient_keeps_its_value_and_its_count():
    def run(kind):
        params = parameters()
        optimizer = kind(two_groups(params), 0.1)
        for step, absent in enumerate([[0, 1, 2, 3, 4], [0, 3], [0, 1, 3], [2, 3, 4], [3]]):
            set_gradients(params, step)
            for index in absent:
                params[index].grad = None
            optimizer.step()
        return optimizer

    ours, theirs = map(run, BOTH)
    assert_agree(ours, theirs)
    assert len(ours.state) == 4


def test_groups_may_be_empty_frozen_named_or_added_later():
    def run(kind):
        params = parameters()
        frozen = nn.Parameter(torch.arange(3, dtype=torch.int8), requires_grad=False)
        optimizer = kind([{"params": [("frozen", frozen), ("first", params[0])]}], 0.1)
        for step in range(4):
            if step == 2:
                optimizer.add_param_group({"params": [("late", params[1])], "lr": 0.01})
            set_gradients(params, step)
            optimizer.step()
        return optimizer

    assert_agree(*map(run, BOTH))
    assert_agree(*(train(kind([{"params": []}, {"params": parameters()}]), range(2)) for kind in BOTH))


def test_tied_weights_accumulation_and_a_closure():
    def run(kind):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
        model[1].weight = model[0].weight
        optimizer = kind(model.parameters(), 0.1)

        def closure():
            optimizer.zero_grad(set_to_none=False)
            for tokens in torch.randint(9, (3, 5)):
                loss = nn.functional.cross_entropy(model(tokens), tokens.flip(0))
                loss.backward()
            return loss

        return optimizer, [optimizer.step(closure) for _ in range(4)]

    (ours, our_losses), (theirs, their_losses) = map(run, BOTH)
    assert_agree(ours, theirs)
    assert_close(our_losses, their_losses)


def test_other_layouts():
    def run(kind):
        image, wide = parameters(shapes=[(3, 4, 2, 5), (6, 10)])
        params = [image.detach().to(memory_format=torch.channels_last), wide.detach()[:, ::2]]
        return train(kind([each.requires_grad_() for each in params], 0.1), range(3)), wide

    (ours, our_storage), (theirs, their_storage) = map(run, BOTH)
    assert_agree(ours, theirs)
    assert_close(our_storage, their_storage)
    assert ours.state[held_by(ours)[0]]["exp_avg"].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("state_dtype", [None, torch.float32])
def test_one_group_may_mix_dtypes(state_dtype):
    dtypes = torch.bfloat16, torch.float32, torch.float16
    params = [parameters(dtype, [(50,)])[0] for dtype in dtypes]
    wide = [nn.Parameter(param.detach().float().clone()) for param in params]
    ours, theirs = (
        ak.optim.AdamW(params, 0.1, (0.5, 0.5), state_dtype=state_dtype),
        torch.optim.AdamW(wide, 0.1, (0.5, 0.5)),
    )
    set_gradients(params, 0)
    for param, twin in zip(params, wide, strict=True):
        twin.grad = param.grad.float()
    ours.step()
    theirs.step()
    for dtype, got, expected in zip(dtypes, snapshot(ours), snapshot(theirs), strict=True):
        default = dtype if dtype == torch.bfloat16 else torch.float32
        assert got["exp_avg"].dtype == got["exp_avg_sq"].dtype == (state_dtype or default)
        assert_close(got, expected, check_dtype=False, rtol=torch.finfo(dtype).eps + 1e-5, atol=1e-6)


@pytest.mark.parametrize("size", [1e-3, 1e-5])
def test_fp16_follows_fp32_where_its_own_second_moment_would_underflow(size):
    def run(kind, dtype):
        param = nn.Parameter(torch.zeros(8, dtype=dtype))
        optimizer = kind([param], 1e-3)
        for gradient in [size] * 100 + [0]:
            param.grad = torch.full_like(param, gradient)
            optimizer.step()
        return param.float()

    assert_close(run(ak.optim.AdamW, torch.float16), run(torch.optim.AdamW, torch.float32), rtol=0.02, atol=0)


def test_bf16_follows_fp32_where_rounding_to_nearest_stands_still():
    def mean_after_training(kind, dtype, **options):
        param = nn.Parameter(torch.full((4096,), 1.5, dtype=dtype))
        param.grad = torch.ones_like(param)
        optimizer = kind([param], 1e-3, **options)
        for _ in range(100):
            optimizer.step()
        return param.float().mean().item()

    expected = mean_after_training(torch.optim.AdamW, torch.float32)
    assert mean_after_training(ak.optim.AdamW, torch.bfloat16) == pytest.approx(expected, abs=2e-3)
    assert mean_after_training(ak.optim.AdamW, torch.bfloat16, rounding_seed=None) == 1.5


@pytest.mark.parametrize("scale", [1e-3, 10, 0, float("inf"), float("nan")])
def test_clipping_is_clip_grad_norms_over_all_groups(scale):
    # Adam undoes a constant factor, but for eps.
    ours = ak.optim.AdamW(two_groups(parameters()), 0.1, eps=0.1, max_grad_norm=0.5)
    theirs = torch.optim.AdamW(two_groups(parameters()), 0.1, eps=0.1)
    for step in range(3):
        for optimizer in ours, theirs:
            set_gradients(held_by(optimizer), step)
            held_by(optimizer)[0].grad[0] *= scale
            held_by(optimizer)[1].grad = None
            for param in held_by(optimizer)[2:]:
                param.grad *= min(1, scale)
        before = held_by(ours)[0].grad.clone()
        norm = nn.utils.clip_grad_norm_(held_by(theirs), 0.5)
        ours.step()
        theirs.step()
        assert_close(ours.grad_norm, norm, equal_nan=True)
        assert_close(held_by(ours)[0].grad, before, rtol=0, atol=0, equal_nan=True)
    assert_close(snapshot(ours), snapshot(theirs), equal_nan=True)


def test_the_norm_of_no_gradients_is_zero():
    optimizer = ak.optim.AdamW(parameters(), max_grad_norm=1)
    optimizer.step()
    assert optimizer.grad_norm == 0


@pytest.mark.parametrize("max_grad_norm", [None, 0.5])
@pytest.mark.parametrize("unscale_first", [False, True])
def test_grad_scaler_skips_a_step_and_its_count(max_grad_norm, unscale_first):
    def run(kind):
        params, scaler = parameters(), torch.amp.GradScaler("cpu", growth_interval=2)
        optimizer = kind(two_groups(params), 0.1, eps=0.1)
        is_ours = kind is not torch.optim.AdamW
        for step in range(6):
            optimizer.zero_grad()
            scaler.scale(sum(param.sin().sum() for param in params)).backward()
            if step in (0, 3):
                params[1].grad[5] = float("inf")
            if unscale_first or not is_ours:
                scaler.unscale_(optimizer)
            if max_grad_norm and not is_ours:
                nn.utils.clip_grad_norm_(params, max_grad_norm)
            scaler.step(optimizer)
            scaler.update()
        return optimizer

    ours = run(functools.partial(ak.optim.AdamW, max_grad_norm=max_grad_norm))
    assert_agree(ours, run(torch.optim.AdamW))
    assert {state["step"].item() for state in ours.state.values()} == {4}


@pytest.mark.parametrize("scale", [2.0**16, 2.0**64, 2.0**100])
def test_a_scaler_leaves_true_gradients_to_clip(scale):
    param, scaler = nn.Parameter(torch.ones(4)), torch.amp.GradScaler("cpu", init_scale=scale)
    optimizer = ak.optim.AdamW([param], 0.1, weight_decay=0, max_grad_norm=1)
    scaler.scale(param.sum()).backward()
    scaler.step(optimizer)
    assert optimizer.grad_norm == 2
    assert_close(param.grad, torch.ones(4))
    assert_close(param.detach(), torch.full((4,), 0.9))


def test_the_norm_of_fp16_gradients_does_not_overflow():
    (param,) = parameters(torch.float16, [(400,)])
    optimizer = ak.optim.AdamW([param], max_grad_norm=1)
    param.grad = torch.full_like(param, 2.0**15)
    optimizer.step()
    assert optimizer.grad_norm.item() == pytest.approx(20 * 2**15)
    assert_close(optimizer.state[param]["exp_avg"], torch.full((400,), 0.1 / 20))


def test_hooks_run_and_backward_notices_the_write():
    (param,) = parameters(shapes=[(3,)])
    optimizer, calls = ak.optim.AdamW([param]), []
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_step_post_hook(lambda *_: calls.append("after"))
    loss = param.square().sum()
    train(optimizer, [0])
    assert calls == ["before", "after"]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_copy_goes_on_as_the_original_does():
    original = train(ak.optim.AdamW(parameters(torch.bfloat16), rounding_seed=5, max_grad_norm=1), range(2))
    twin = copy.deepcopy(original)
    assert_same_bits(train(twin, range(2, 4)), train(original, range(2, 4)))


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_the_simulated_chips_agree_with_pytorch(chip):
    with ak.simulate(chip):
        ours = train(ak.optim.AdamW(two_groups(parameters()), 0.1), range(2))
    assert_agree(ours, train(torch.optim.AdamW(two_groups(parameters()), 0.1), range(2)))


def test_absent_parameters_cost_no_launches():
    params = parameters(torch.bfloat16, [(8,)] * 120)
    optimizer = ak.optim.AdamW(params)
    set_gradients(params[::3], 0)
    optimizer.step()
    with ak.simulate("a2") as run:
        optimizer.step()
    assert len(run.launches) == 2


def test_a_changing_subset_follows_pytorch_and_soon_needs_no_new_plans(monkeypatch):
    lists, update = set(), library.ENTRIES.foreach_adamw

    def noting(params, *others, **keywords):
        lists.add(tuple(param.shape for param in params))
        update(params, *others, **keywords)

    def run(kind):
        params, generator = parameters(shapes=[(3,), (2, 2)] * 40), random.Random(0)
        optimizer = kind(params, 0.1)
        for step in range(30):
            optimizer.zero_grad()
            set_gradients(generator.sample(params, 70), step)
            optimizer.step()
        return optimizer

    monkeypatch.setattr(library.ENTRIES, "foreach_adamw", noting)
    assert_agree(*map(run, BOTH))
    assert len(lists) <= 1 + 2 * 6  # the first step's, and each shape in lengths of 1 to 32
