"""torch_npu's back ends for torch.compile. test_torch_npu.py runs this file on the stand-in runtime."""

import pytest
import torch
import torch_npu  # noqa: F401

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import assert_equal, random


def step(ops, x, y):
    ops.foreach_assign_sub([x], [y], alpha=2)
    ops.assign(x[:1], y[-1:])
    return ops.cast(ops.assign_sub(ops.roll(x, 1, 0), y), torch.float16)


@pytest.mark.parametrize("backend", ["npugraphs", "npugraph_ex"])
@torch.no_grad()
def test_a_captured_step_follows_its_inputs(backend):
    torch.compiler.reset()
    compiled = torch.compile(step, backend=backend, fullgraph=True)
    expected = random(5)
    x, y = expected.npu(), random(5).npu()
    for seed in range(4):  # a warm-up, the capture, and replays
        y.copy_(random(5, seed=seed))
        assert_equal(compiled(ak, x, y).cpu(), step(twins, expected, random(5, seed=seed)))
        assert_equal(x.cpu(), expected)
