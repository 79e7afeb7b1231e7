"""Bad input gets a clear error, before any parameter or state of any group has changed."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ascend_kernels as ak
from optim.models import held_by, parameters, set_gradients, snapshot, train, two_groups

BAD_OPTIONS = [
    ("lr", -1.0),
    ("lr", -1e-7),
    ("lr", float("nan")),
    ("lr", 1e39),
    ("lr", "0.1"),
    ("lr", torch.tensor(-1.0)),
    ("lr", torch.ones(2)),
    ("lr", torch.tensor(1)),
    ("betas", (1.0, 0.9)),
    ("betas", (0.9, -0.1)),
    ("betas", (0.9, 0.9, 0.9)),
    ("betas", 0.9),
    ("eps", -1e-8),
    ("eps", None),
    ("weight_decay", float("inf")),
    ("amsgrad", True),
    ("differentiable", True),
    ("state_dtype", torch.float64),
    ("state_dtype", "float"),
    ("state_dtype", torch.float16),
    ("rounding_seed", 0.5),
    ("rounding_seed", True),
    ("max_grad_norm", 0),
    ("max_grad_norm", float("nan")),
]


def assert_step_is_refused(optimizer, match):
    before = snapshot(optimizer)
    with pytest.raises((RuntimeError, TypeError, ValueError), match=f"AdamW: .*{match}"):
        optimizer.step()
    assert_close(snapshot(optimizer), before, rtol=0, atol=0)


@pytest.mark.parametrize(("name", "value"), BAD_OPTIONS, ids=str)
def test_a_bad_option_is_named_wherever_it_is_given(name, value):
    with pytest.raises((TypeError, ValueError), match=f"AdamW: .*{name}"):
        ak.optim.AdamW(parameters(), **{name: value})

    optimizer = train(ak.optim.AdamW(two_groups(parameters())), [0])
    with pytest.raises((TypeError, ValueError), match=f"AdamW: .*{name}"):
        optimizer.add_param_group({"params": parameters(), name: value})
    assert len(optimizer.param_groups) == 2

    optimizer.param_groups[1][name] = value
    assert_step_is_refused(optimizer, name)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64])
def test_other_dtypes(dtype):
    with pytest.raises(TypeError, match=rf"group 1, params\[0\] has dtype {dtype}"):
        ak.optim.AdamW([{"params": parameters()}, {"params": parameters(dtype)}])


def sparse_gradient(param, state):
    param.grad = param.grad.to_sparse()


def gradient_of_another_dtype(param, state):
    param.grad.data = param.grad.double()


def gradient_of_another_shape(param, state):
    param.grad.data = param.grad[:1]


def converted_parameter(param, state):
    param.data = param.data.double()
    param.grad.data = param.grad.double()


def moment_of_another_shape(param, state):
    state["exp_avg_sq"] = torch.zeros(2)


def moment_of_another_dtype(param, state):
    state["exp_avg"].data = state["exp_avg"].byte()


def two_step_counts(param, state):
    state["step"] = torch.ones(2)


def missing_moment(param, state):
    del state["exp_avg"]


def expanded_parameter(param, state):
    param.data = param.data[:1].expand(param.shape)


FAULTS = {
    sparse_gradient: r"params\[1\] has a sparse gradient",
    gradient_of_another_dtype: r"grads\[1\]",
    gradient_of_another_shape: r"grads\[1\]",
    converted_parameter: r"params\[1\].*float64",
    expanded_parameter: r"params\[1\]",
}
STATE_FAULTS = {
    moment_of_another_shape: r"params\[1\] has shape .* exp_avg_sq",
    moment_of_another_dtype: r"exp_avg of params\[1\] has dtype torch.uint8",
    two_step_counts: r"params\[1\] must have one number as its step",
    missing_moment: r"exp_avg",
}


@pytest.mark.parametrize(
    ("fault", "steps"),
    [(fault, steps) for fault in FAULTS for steps in (0, 2)] + [(fault, 2) for fault in STATE_FAULTS],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_a_bad_tensor_in_the_last_group_changes_nothing(fault, steps):
    optimizer = train(ak.optim.AdamW(two_groups(parameters())), range(steps))
    params = held_by(optimizer)
    set_gradients(params, 9)
    params[2].grad = None  # The message still counts it.
    param, state = params[3], optimizer.state.get(params[3])
    sound = dict(state or {})
    fault(param, state)
    before = [snapshot_of(each, optimizer) for each in params if each is not param]
    with pytest.raises(
        (RuntimeError, TypeError, ValueError), match=f"AdamW: in group 1, .*{(FAULTS | STATE_FAULTS)[fault]}"
    ):
        optimizer.step()
    assert_close(
        [snapshot_of(each, optimizer) for each in params if each is not param], before, rtol=0, atol=0
    )
    assert not sound or sound["step"] == steps


def snapshot_of(param, optimizer):
    return [each.detach().clone() for each in (param, *optimizer.state.get(param, {}).values())]


def test_a_gradient_that_overlaps_its_parameter():
    params = [*parameters()[:2], nn.Parameter((flat := torch.arange(9.0))[:8])]
    optimizer = ak.optim.AdamW(two_groups(params))
    set_gradients(params, 0)
    params[2].grad = flat[1:]
    assert_step_is_refused(optimizer, r"grads\[0\]")


def test_coupled_weight_decay():
    with pytest.raises(ValueError, match="decoupled_weight_decay=False"):
        ak.optim.AdamW([{"params": parameters(), "decoupled_weight_decay": False}])
    optimizer = train(ak.optim.AdamW(parameters()), [0])
    optimizer.param_groups[0]["decoupled_weight_decay"] = False
    assert_step_is_refused(optimizer, "decoupled_weight_decay=False")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_bf16_moments_beside_other_parameters(dtype):
    with pytest.raises(ValueError, match=rf"params\[0\] has dtype {dtype}, but state_dtype=bfloat16"):
        ak.optim.AdamW(parameters(dtype), state_dtype=torch.bfloat16)
