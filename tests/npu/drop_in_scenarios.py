"""The drop-in under the real torch_npu. test_torch_npu.py runs this first, in a process with the stand-in."""

import ctypes

import pytest
import torch

import ascend_kernels as ak
from drop_in.outcomes import served
from torch_integration.calls import assert_equal, random

runtime = ctypes.CDLL("libascendcl.so")


@pytest.fixture(autouse=True)
def _no_stats():
    ak.stats(reset=True)


def test_enable_opens_no_device():
    with ak.enable():
        random(3).clone()
        assert ak.is_enabled()
    assert not torch.npu.is_initialized()
    assert ak.stats()["copy_"].passed == {"on another device": 1}


def heads(x):
    return x.transpose(1, 2)


# Each reaches one hook, through torch_npu's own kernel for the op.
PATHS = {
    "to": ("copy_", lambda x: heads(x).to(torch.bfloat16)),
    "clone": ("copy_", lambda x: heads(x).clone()),
    "contiguous": ("copy_", lambda x: heads(x)[..., :32].contiguous()),
    "reshape": ("copy_", lambda x: heads(x)[..., :32].reshape(-1)),
    "copy_": ("copy_", lambda x: x[0, :, :, :32].copy_(x[1, :, :, 32:])),
    "fill_": ("fill_", lambda x: x[..., :32].fill_(1.5)),
    "zero_": ("zero_", lambda x: x[..., 32:].zero_()),
    "zeros_like": ("zero_", lambda x: torch.zeros_like(heads(x))),
    "cat": ("cat", lambda x: torch.cat([heads(x)[..., 32:], heads(x)[..., :32]], -1)),
}


@pytest.mark.parametrize(("name", "call"), PATHS.values(), ids=PATHS)
@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_a_path_reaches_its_hook(device, name, call):
    on_host = random(2, 6, 4, 64)
    x, before = on_host.to(device), runtime.stand_in_launches()
    with ak.enable():
        actual = call(x)
    expected = call(on_host)
    assert (actual.device, actual.stride()) == (x.device, expected.stride())
    assert_equal((actual.cpu(), x.cpu()), (expected, on_host))
    assert served() == {name: 1}
    assert runtime.stand_in_launches() - before == 1


def test_a_cast_in_backward_is_served_on_autograds_thread():
    on_host, gradient = random(2, 6, 4, 64), random(2, 6, 4, 64, seed=1).bfloat16()
    x, on_device = on_host.npu().requires_grad_(), gradient.npu()
    with ak.enable():
        (actual,) = torch.autograd.grad(heads(x).bfloat16(), x, heads(on_device))
    assert_equal(actual.cpu(), gradient.float())
    assert served() == {"copy_": 2}


def test_the_rest_stays_with_torch_npu_and_all_of_it_does_afterwards():
    on_host = random(2, 6, 4, 64)
    torch.npu.synchronize()
    before = runtime.stand_in_launches()
    with ak.enable():
        x = on_host.npu()
        results = [x.clone(), heads(heads(x).contiguous()), x.cpu()]
        one = torch.empty((), device="npu").copy_(torch.tensor(2.0))
    results.append(heads(heads(x).clone()))
    assert_equal([each.cpu() for each in results], [on_host] * 4)
    assert one.item() == 2
    assert ak.stats()["copy_"].passed == {"on another device": 3, "saves no launch or pass": 2}
    assert (served(), runtime.stand_in_launches()) == ({}, before)


def test_a_survey_of_npu_tensors_predicts_the_launches():
    def step():
        for _ in range(3):
            heads(x).clone(), x.clone(), heads(x)[..., :32].contiguous().cpu()

    x = random(2, 6, 4, 64).npu()
    torch.npu.synchronize()
    before = runtime.stand_in_launches()
    with ak.enable():
        with ak.survey("950" if "950" in torch.npu.get_device_name() else "a2") as report:
            step()
        assert runtime.stand_in_launches() == before
        step()
    assert report.our_launches == runtime.stand_in_launches() - before == 6
