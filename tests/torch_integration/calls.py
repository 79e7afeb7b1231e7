"""Calls to try under each PyTorch feature. `ops` is either `ascend_kernels` or `twins`."""

import pytest
import torch


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


MASK = random(3, 4, seed=1) > 0


def each(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


def _through_view(view, fill):
    def call(ops, x, value):
        base = x.sin()
        fill(ops, view(base), value)
        return base

    return call


# Functions of x, of shape (3, 4), and a 0-d value.
DIFFERENTIABLE = {
    "cast": lambda ops, x, v: ops.cast(x * v, torch.float64),
    "cast_down_and_up": lambda ops, x, v: ops.cast(ops.cast(x * v, torch.bfloat16), x.dtype),
    "roll": lambda ops, x, v: ops.roll(x * v, (1, -2), (0, -1)),
    "roll_flat": lambda ops, x, v: ops.roll(x.t() * v, 5),
    "roll_fill": lambda ops, x, v: ops.roll(x * v, (1, -1), (0, 1), fill=7),
    "roll_fill_flat": lambda ops, x, v: ops.roll(x * v, -5, fill=7),
    "roll_fill_repeated_dim": lambda ops, x, v: ops.roll(x * v, (3, -2), (1, -1), fill=7),
    "roll_fill_everything": lambda ops, x, v: ops.roll(x, 4, 1, fill=7) * v,
    "masked_fill_number": lambda ops, x, v: ops.masked_fill(x * v, MASK, 3),
    "masked_fill_tensor": lambda ops, x, v: ops.masked_fill(x, MASK, v),
    "masked_fill_invert": lambda ops, x, v: ops.masked_fill(x, MASK, v, invert=True),
    "masked_fill_broadcast_mask": lambda ops, x, v: ops.masked_fill(x, MASK[0], v),
    "masked_fill_broadcast_x": lambda ops, x, v: ops.masked_fill(x[:, :1], MASK[None], v),
    "masked_fill__number": lambda ops, x, v: ops.masked_fill_(x * v, MASK, 3, invert=True),
    "masked_fill__tensor": lambda ops, x, v: ops.masked_fill_(x.sin(), MASK[:, :1], v),
    "masked_fill__slice": _through_view(lambda x: x[1:], lambda ops, x, v: ops.masked_fill_(x, MASK[1:], v)),
    "masked_fill__transpose": _through_view(
        torch.t, lambda ops, x, v: ops.masked_fill_(x, MASK.t(), v, invert=True)
    ),
}

# Functions that write to x, of shape (3, 4), given y of the same shape.
UPDATES = {
    "assign_tensor": lambda ops, x, y: ops.assign(x, y[0]),
    "assign_number": lambda ops, x, y: ops.assign(x[1:], 2.5),
    "assign_sub_tensor": lambda ops, x, y: ops.assign_sub(x.t(), y.t(), alpha=0.5),
    "assign_sub_number": lambda ops, x, y: ops.assign_sub(x, 3),
    "assign_lerp": lambda ops, x, y: ops.assign_lerp(x.t(), y.t()[:, :1], 0.3),
    "foreach_assign_lerp": lambda ops, x, y: ops.foreach_assign_lerp([x[0], x[1:]], [y[2], y[:2]], 0.3),
    "assign_mul": lambda ops, x, y: ops.assign_mul(x.t(), 0.3),
    "foreach_assign_mul": lambda ops, x, y: ops.foreach_assign_mul([x[0], x[1:]], 0.3),
    "foreach_assign": lambda ops, x, y: ops.foreach_assign([x[0], x[1:]], [y[2], y[0]]),
    "foreach_assign_sub": lambda ops, x, y: ops.foreach_assign_sub([x[0], x[1:]], [y[2], y[:2]], alpha=2),
}

MUTATIONS = {
    **UPDATES,
    "masked_fill__number": lambda ops, x, y: ops.masked_fill_(x, MASK, 3),
    "masked_fill__tensor": lambda ops, x, y: ops.masked_fill_(x, MASK, y[0, 0], invert=True),
}

FUNCTIONS = {
    "cast": lambda ops, x, y: ops.cast(x, torch.float16),
    "masked_fill_number": lambda ops, x, y: ops.masked_fill(x, MASK, 3),
    "masked_fill_tensor": lambda ops, x, y: ops.masked_fill(x, MASK, y[0, 0], invert=True),
    "roll": lambda ops, x, y: ops.roll(x, (1, 2), (0, 1)),
    "roll_fill": lambda ops, x, y: ops.roll(x, 1, 0, fill=9),
}

EVERY_OVERLOAD = {**MUTATIONS, **FUNCTIONS}


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
