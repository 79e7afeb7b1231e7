"""Members for foreach_adamw, and PyTorch's AdamW in float64 to hold it against."""

import torch
from torch.optim.adamw import adamw

import ascend_kernels as ak
from ascend_kernels import _moment_codes
from targets import copy_views, storage_bytes
from tensors import values

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
# The parameter's, the gradient's and the moments'.
DTYPES = [
    (F32, F32, F32),
    (F32, BF16, F32),
    (BF16, BF16, BF16),
    (BF16, BF16, F32),
    (F16, F16, F16),
    (F16, F16, F32),
]
DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01, "maximize": False}
WRITTEN = 0, 2, 3
# docs/reference.md states it.
ERROR = 1e-6


def member(shape, dtypes=DTYPES[0], layouts=("contiguous",) * 4, step=3, seed=0):
    param, grad, exp_avg, exp_avg_sq = (
        values(shape, dtype, layout, seed=4 * seed + index)
        for index, (dtype, layout) in enumerate(zip((*dtypes, dtypes[2]), layouts, strict=True))
    )
    return param, grad, exp_avg, exp_avg_sq.abs_().add_(1), torch.tensor(float(step))


def coded_member(shape, dtype=F32, seed=0):
    """A member for foreach_adamw_8bit."""
    param, grad, *moments, step = member(shape, (dtype, dtype, F32), seed=seed)
    return param, grad, *_moment_codes.encode(*moments, _moment_codes.scales_shape(shape)), step


def as_lists(members):
    return [list(each) for each in zip(*members, strict=True)]


def in_float64(param, grad, exp_avg, exp_avg_sq, step, *, grad_scale=1, rounding_seed=None, **settings):
    """Return the three results, and for each the size of the terms that it is the sum of."""
    settings = DEFAULTS | settings | {"lr": float(settings["lr"])}
    grad = grad.double() / grad_scale

    def stepped(*tensors, **changes):
        p, g, m, v = (each.double().clone() for each in tensors)
        adamw([p], [g], [m], [v], [], [step.double() - 1], amsgrad=False, **settings | changes)
        return p, m, v

    # With these signs, nothing cancels.
    sizes = stepped(-param.abs(), grad.abs(), exp_avg.abs(), exp_avg_sq, maximize=False)
    return stepped(param, grad, exp_avg, exp_avg_sq), [each.abs() for each in sizes]


def assert_close(actual, expected, size, is_stochastic=False):
    info = torch.finfo(actual.dtype)
    rounding = 0 if actual.dtype == F32 else info.eps * (1 if is_stochastic and actual.dtype == BF16 else 0.5)
    allowed = ERROR * size + rounding * expected.abs().clamp(min=info.tiny) + torch.finfo(F32).tiny
    error = (actual.double() - expected).abs()
    assert (error <= allowed).all(), f"up to {(error / allowed).max():.3g} times the stated error"


def check(target, members, **settings):
    """Run one step. Compare its results with PyTorch's, and every other byte with what it was."""
    before = as_lists(members)
    after = target.put(before)
    with target.active():
        ak.foreach_adamw(*after, **target.put(settings))
    after = copy_views(after, "cpu")
    for place, own in enumerate(members):
        for index, expected, size in zip(WRITTEN, *in_float64(*own, **settings), strict=True):
            assert_close(after[index][place], expected, size, settings.get("rounding_seed") is not None)
    results = [[each.clone() for each in after[index]] for index in WRITTEN]
    for index in WRITTEN:
        for now, then in zip(after[index], before[index], strict=True):
            now.copy_(then)
    for now, then in zip(sum(after, []), sum(before, []), strict=True):  # noqa: RUF017
        assert torch.equal(storage_bytes(now), storage_bytes(then)), "other bytes changed"
    return results
