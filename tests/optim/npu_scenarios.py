"""The optimiser on `npu` tensors. test_torch_npu.py runs this file on the stand-in runtime."""

import ctypes

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ascend_kernels as ak
from ascend_kernels._runtime import npu
from optim.models import held_by, moments_of, parameters, set_gradients, through_a_file, train, two_groups

runtime = ctypes.CDLL("libascendcl.so")


def make(devices, kind=ak.optim.AdamW, **options):
    values = parameters(torch.bfloat16, [(64, 64), (33,), (), (15, 300)])
    params = [nn.Parameter(each.detach().to(device)) for each, device in zip(values, devices, strict=True)]
    return kind(two_groups(params), **options)


def give_gradients(optimizer, step):
    """The stand-in has no built-in cast, so they are made on the CPU."""
    twins = [torch.empty(param.shape, dtype=param.dtype) for param in held_by(optimizer)]
    set_gradients(twins, step)
    for param, twin in zip(held_by(optimizer), twins, strict=True):
        param.grad = twin.grad.to(param.device) if param.grad is None else param.grad.copy_(twin.grad)


def run(optimizer, steps):
    for step in steps:
        give_gradients(optimizer, step)
        optimizer.step()
    return optimizer


def on_cpu(optimizer):
    return [
        [each.detach().cpu() for each in (param, *optimizer.state[param].values())]
        for param in held_by(optimizer)
    ]


def train_on_this_chip(optimizer, steps):
    """A chip's last bits are its own, and the random bits follow them."""
    with ak.simulate(npu.backend_for(0).chip):
        return train(optimizer, steps)


def assert_agree(one, other):
    assert_close(on_cpu(one), on_cpu(other), rtol=0, atol=0)


def test_a_group_may_span_devices():
    rate, devices = torch.tensor(0.25), ["npu:0", "npu:1", "cpu", "npu:0"]
    spread = run(make(devices, lr=rate), range(3))
    on_chip, on_host = (
        on_cpu(how(make(["cpu"] * 4, lr=rate), range(3))) for how in (train_on_this_chip, train)
    )
    expected = [
        host if param.is_cpu else chip
        for param, chip, host in zip(held_by(spread), on_chip, on_host, strict=True)
    ]
    assert_close(on_cpu(spread), expected, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["npu", "cpu"])
def test_a_step_with_a_tensor_rate_waits_for_nothing(device):
    ours = run(make(["npu"] * 4, lr=torch.tensor(0.25).to(device)), [0])
    waits = runtime.stand_in_waits()
    ours.step()
    assert runtime.stand_in_waits() == waits
    assert_agree(ours, train_on_this_chip(make(["cpu"] * 4, lr=0.25), [0, 0]))


def test_step_counts_that_a_framework_has_moved_to_the_cpu():
    """ZeroRedundancyOptimizer does that as it loads."""
    ours = run(make(["npu"] * 4, lr=0.25), [0])
    for state in ours.state.values():
        state["step"] = state["step"].cpu()
    assert_agree(run(ours, [1]), train_on_this_chip(make(["cpu"] * 4, lr=0.25), range(2)))


def test_a_checkpoint_moves_between_devices():
    expected = train(make(["cpu"] * 4, lr=0.25), range(2))
    ours = make(["npu"] * 4, lr=torch.tensor(0.0).npu())
    for param, trained in zip(held_by(ours), held_by(expected), strict=True):
        param.detach().copy_(trained)
    ours.load_state_dict(through_a_file(expected.state_dict()))
    assert ours.param_groups[0]["lr"].device.type == "npu"
    assert_agree(run(ours, [2]), train_on_this_chip(expected, [2]))


def test_codes_are_converted_and_moved_as_they_load():
    narrow, wide, back = (
        make(["npu"] * 4, ak.optim.AdamW8bit),
        make(["npu"] * 4),
        make(["cpu"] * 4, ak.optim.AdamW8bit),
    )
    source = train(make(["cpu"] * 4, ak.optim.AdamW8bit), range(2))
    for first, second in (source, narrow), (narrow, wide), (wide, narrow), (narrow, back):
        second.load_state_dict(first.state_dict())
    assert {each.device.type for state in narrow.state.values() for each in state.values()} == {"npu"}
    assert_close(moments_of(back), moments_of(source), rtol=0, atol=0)


@pytest.mark.parametrize("kind", [ak.optim.AdamW, ak.optim.AdamW8bit])
def test_a_captured_graph_follows_a_schedule_with_the_eager_bits(kind):
    captured, eager = (make(["npu"] * 4, kind) for _ in range(2))
    for group in captured.param_groups:
        group["lr"] = torch.tensor(group["lr"]).npu()
    for group, twin in zip(eager.param_groups, captured.param_groups, strict=True):
        group["lr"] = twin["lr"]
    run(captured, [0])
    run(eager, [0])
    captured.load_state_dict(captured.state_dict())
    for group, twin in zip(eager.param_groups, captured.param_groups, strict=True):
        group["lr"] = twin["lr"]
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        captured.step()
    for step in 1, 2, 3:
        for group in captured.param_groups:
            ak.assign(group["lr"], 0.5**step)
        give_gradients(captured, step)
        graph.replay()
        run(eager, [step])
    assert_close(on_cpu(captured), on_cpu(eager), rtol=0, atol=0)


def test_a_graph_of_the_first_step_is_refused():
    optimizer = make(["npu"] * 4)
    give_gradients(optimizer, 0)
    with (
        torch.npu.graph(torch.npu.NPUGraph()),
        pytest.raises(RuntimeError, match="one step before capturing"),
    ):
        optimizer.step()
    assert not optimizer.state
