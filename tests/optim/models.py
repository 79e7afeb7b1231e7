"""Parameters and gradients for the optimiser's tests."""

import io

import torch
from torch import nn
from torch.testing import assert_close

from ascend_kernels import _moment_codes

SHAPES = [(5, 7), (33,), (), (3, 4, 2, 2), (0, 3)]
# AdamW8bit gives codes to all but the second: whole blocks, ragged rows, a convolution and a long vector.
LARGE_SHAPES = [(64, 64), (33,), (15, 300), (32, 16, 3, 3), (32771,)]


def parameters(dtype=torch.float32, shapes=SHAPES):
    generator = torch.Generator().manual_seed(0)
    return [nn.Parameter(torch.randn(shape, generator=generator).to(dtype)) for shape in shapes]


def two_groups(params):
    return [
        {"params": params[:2]},
        {"params": params[2:], "lr": 0.03, "weight_decay": 0, "betas": (0.5, 0.9)},
    ]


def set_gradients(params, step, scale=1):
    """They depend on nothing but `step`."""
    generator = torch.Generator().manual_seed(1000 + step)
    for param in params:
        param.grad = (scale * torch.randn(param.shape, generator=generator)).to(param)


def train(optimizer, steps):
    for step in steps:
        set_gradients(held_by(optimizer), step)
        optimizer.step()
    return optimizer


def held_by(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def snapshot(optimizer):
    """Copy each parameter, and its state."""
    return [
        {"param": param.detach().clone()}
        | {key: each.clone() for key, each in optimizer.state.get(param, {}).items()}
        for param in held_by(optimizer)
    ]


def moments_of(optimizer):
    """Return each parameter's two moments, whole and in float32, whatever their format."""
    pairs = []
    for param in held_by(optimizer):
        state = optimizer.state[param]
        keys = (
            ("exp_avg_codes", "exp_avg_sq_codes", "scales")
            if "scales" in state
            else ("exp_avg", "exp_avg_sq")
        )
        whole = [
            state[key].full_tensor() if hasattr(state[key], "full_tensor") else state[key] for key in keys
        ]
        pairs.append(
            [each.float() for each in (_moment_codes.decode(*whole) if "scales" in state else whole)]
        )
    return pairs


def assert_same_bits(one, other):
    assert_close(snapshot(one), snapshot(other), rtol=0, atol=0)


def assert_agree(ours, theirs):
    assert_close(snapshot(ours), snapshot(theirs), rtol=1e-5, atol=1e-6)


def through_a_file(checkpoint):
    file = io.BytesIO()
    torch.save(checkpoint, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def correlation(one, other):
    return torch.corrcoef(torch.stack([one.flatten(), other.flatten()]).double())[0, 1].item()
