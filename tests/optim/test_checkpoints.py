"""State dicts, to and from torch.optim.AdamW."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import ascend_kernels as ak
from optim.models import (
    assert_agree,
    assert_same_bits,
    held_by,
    parameters,
    snapshot,
    through_a_file,
    train,
    two_groups,
)

# Users have files like this one. Never write it again.
RELEASED = Path(__file__).parent / "released" / "0.3.0-adamw.pt"


def resumed(source, kind, **options):
    """Return a new optimiser of new parameters, loaded from `source`."""
    params = [param.detach().clone().requires_grad_() for param in held_by(source)]
    optimizer = kind(two_groups(params), **options)
    optimizer.load_state_dict(through_a_file(source.state_dict()))
    return optimizer


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("options", [{}, {"state_dtype": torch.float32, "rounding_seed": 2**63 + 5}])
def test_a_resumed_run_has_the_same_bits(dtype, options):
    whole = train(ak.optim.AdamW(two_groups(parameters(dtype)), 0.01, eps=1e-3, **options), range(3))
    second_half = resumed(whole, ak.optim.AdamW)
    assert_same_bits(train(second_half, range(3, 6)), train(whole, range(3, 6)))


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"foreach": True}])
def test_both_directions(options):
    whole = train(torch.optim.AdamW(two_groups(parameters()), 0.1, **options), range(2))
    ours = train(resumed(whole, ak.optim.AdamW), range(2, 4))
    back = train(resumed(ours, torch.optim.AdamW), range(4, 6))
    assert_agree(back, train(whole, range(2, 6)))


def test_pytorch_goes_on_from_a_run_that_began_here():
    ours = train(ak.optim.AdamW(two_groups(parameters()), 0.1), range(2))
    theirs = train(resumed(ours, torch.optim.AdamW), range(2, 4))
    assert_agree(train(ours, range(2, 4)), theirs)


def test_pytorchs_checkpoint_leaves_our_options_as_they_are():
    theirs = train(torch.optim.AdamW(two_groups(parameters(torch.bfloat16))), range(2))
    ours = resumed(theirs, ak.optim.AdamW, state_dtype=torch.float32, rounding_seed=7, max_grad_norm=2)
    assert [group["rounding_seed"] for group in ours.param_groups] == [7, 7]
    assert ours.max_grad_norm == 2
    assert {state["exp_avg_sq"].dtype for state in ours.state.values()} == {torch.float32}
    assert_close(snapshot(ours), snapshot(theirs), rtol=0, atol=0, check_dtype=False)


def test_float32_moments_are_never_narrowed():
    theirs = train(torch.optim.AdamW(parameters()), range(2))
    ours = ak.optim.AdamW(parameters(torch.bfloat16))
    ours.load_state_dict(through_a_file(theirs.state_dict()))
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], rtol=0, atol=0)


def test_loaded_state_takes_the_form_that_the_kernel_reads():
    saved = train(torch.optim.AdamW(parameters(), 0.25), range(2)).state_dict()
    for state in saved["state"].values():
        state["step"] = 2  # as before torch 1.12
    params = parameters()
    params[3].data = params[3].data.to(memory_format=torch.channels_last)
    ours = ak.optim.AdamW(params, torch.tensor(0.1))
    ours.load_state_dict(saved)
    state = ours.state[params[3]]
    assert_close(state["step"], torch.tensor(2.0))
    assert_close(state["exp_avg"], saved["state"][3]["exp_avg"], rtol=0, atol=0)
    assert state["exp_avg"].stride() == params[3].stride()
    assert_close(ours.param_groups[0]["lr"], torch.tensor(0.25))


def test_the_users_hooks_see_the_whole_state():
    saved = train(ak.optim.AdamW(parameters(torch.bfloat16), state_dtype=torch.float32), [0]).state_dict()
    ours, seen = ak.optim.AdamW(parameters(torch.bfloat16)), []
    ours.register_load_state_dict_pre_hook(lambda _, each: each | {"state": {1: each["state"][1]}})
    ours.register_load_state_dict_post_hook(lambda each: seen.extend(each.state.values()))
    ours.load_state_dict(saved)
    assert_close(seen, [saved["state"][1]], rtol=0, atol=0)


def saved_by(kind, params, **options):
    return train(kind(two_groups(params), **options), [0]).state_dict()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: saved_by(torch.optim.AdamW, parameters(), amsgrad=True), "amsgrad"),
        (lambda: saved_by(torch.optim.SGD, parameters(), momentum=0.9), "not AdamW's"),
        (lambda: saved_by(torch.optim.Adamax, parameters()), "has no exp_avg_sq"),
        (lambda: saved_by(ak.optim.AdamW, parameters()[:4]), r"hold \[2, 3\] parameters.* \[2, 2\]"),
        (lambda: saved_by(ak.optim.AdamW, parameters()[::-1]), r"params\[0\] of group 0 has shape \(5, 7\)"),
    ],
    ids=["amsgrad", "SGD", "Adamax", "fewer parameters", "other shapes"],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(save, message):
    ours, untouched = (train(ak.optim.AdamW(two_groups(parameters()), 0.1), range(2)) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        ours.load_state_dict(save())
    assert_same_bits(train(ours, [2]), train(untouched, [2]))


def test_a_released_checkpoint_resumes_with_its_bits():
    """The file has a bf16 run before and after one step. Its second group has float32 moments."""
    stored = torch.load(RELEASED, weights_only=True)
    params = [param.requires_grad_() for param in stored["params"]]
    optimizer = ak.optim.AdamW(two_groups(params))
    optimizer.load_state_dict(stored["optimizer"])
    for param, grad in zip(params, stored["grads"], strict=True):
        param.grad = grad
    optimizer.step()
    assert_close(snapshot(optimizer), stored["after"], rtol=0, atol=0)
