"""Under torch.compile a step stays eager, so nothing that changes between steps makes a new graph."""

import pytest
import torch

import ascend_kernels as ak
from optim.models import assert_same_bits, parameters, set_gradients, two_groups
from torch_integration.compiler import fresh_compiler  # noqa: F401

# torch 2.7 raises under the strict stance although no graph is made. The back end below checks that.
STEADY_STANCE = "fail_on_recompile" if torch.__version__ >= "2.8" else "default"


def no_graph(graph, inputs):
    raise AssertionError(f"a step made a graph: {graph}")


def run(compile_step):
    params = parameters(torch.bfloat16, [(5, 7), (33,), (33,), (4,), (4,)])
    betas = torch.tensor(0.9), torch.tensor(0.99)
    optimizer = ak.optim.AdamW(two_groups(params), torch.tensor(0.1), betas, max_grad_norm=0.5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    step = compile_step(optimizer)
    for number in range(6):
        set_gradients(params, number)
        params[3].grad = None if number in (0, 2) else params[3].grad  # So its state comes last.
        if number == 4:
            optimizer.load_state_dict(optimizer.state_dict())
        optimizer.param_groups[0]["betas"][0].mul_(0.9)
        with torch.compiler.set_stance(STEADY_STANCE if number > 1 else "default"):
            step()
        scheduler.step()
    return optimizer


@pytest.mark.parametrize(
    "compile_step",
    [
        lambda optimizer: torch.compile(optimizer.step, backend=no_graph),
        lambda optimizer: torch.compile(lambda: optimizer.step(), backend=no_graph),
    ],
    ids=["the method", "a function that calls it"],
)
def test_a_compiled_step_has_the_eager_bits_and_compiles_once(compile_step):
    assert_same_bits(run(compile_step), run(lambda optimizer: optimizer.step))


def test_loading_between_compiled_steps_leaves_each_parameter_its_own_moments():
    a, b = (torch.nn.Parameter(torch.zeros(3)) for _ in range(2))
    optimizer = ak.optim.AdamW([a, b], torch.tensor(0.1), weight_decay=0)
    step = torch.compile(optimizer.step, backend="aot_eager")
    b.grad = -torch.ones(3)
    step()
    a.grad = torch.ones(3)
    for _ in range(4):
        step()
    optimizer.load_state_dict(optimizer.state_dict())
    step()
    assert (a[0].item(), b[0].item()) == pytest.approx((-0.5, 0.6), abs=1e-5)
