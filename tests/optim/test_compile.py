"""A compiled step has the eager step's bits."""

import pytest
import torch

import ascend_kernels as ak
from optim.models import assert_agree, assert_same_bits, held_by, parameters, set_gradients, two_groups
from torch_integration.compiler import fresh_compiler  # noqa: F401


def run(wrap, rate, dtype, scheduled=True, **options):
    optimizer = ak.optim.AdamW(two_groups(parameters(dtype, [(5, 7), (33,), (), (4,), (2, 3)])), **options)
    for group in optimizer.param_groups:
        group["lr"] = rate(group["lr"])
    # Dynamo breaks its graph at the wrapper that a scheduler puts round `step`.
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) if scheduled else None
    step = wrap(lambda: optimizer.step())
    for number in range(6):
        set_gradients(held_by(optimizer), number)
        held_by(optimizer)[3].grad = None
        with torch.compiler.set_stance(
            "fail_on_recompile" if number > 2 and rate is torch.tensor else "default"
        ):
            step()
        if scheduler:
            scheduler.step()
    return optimizer


@pytest.mark.parametrize(("backend", "rate"), [("inductor", torch.tensor), ("aot_eager", float)])
def test_a_compiled_step_follows_a_schedule_and_a_tensor_rate_compiles_it_once(backend, rate):
    compiled = run(torch.compile(backend=backend), rate, torch.bfloat16)
    assert_same_bits(compiled, run(lambda step: step, rate, torch.bfloat16))


def test_a_step_with_clipping_is_one_graph():
    wraps = torch.compile(backend="aot_eager", fullgraph=True), lambda step: step
    compiled, eager = (run(wrap, torch.tensor, torch.float32, False, max_grad_norm=0.5) for wrap in wraps)
    assert_agree(compiled, eager)
    torch.testing.assert_close(compiled.grad_norm, eager.grad_norm)
