"""ak.enable() and ak.disable()."""

import contextlib
import threading

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._compat import internals
from ascend_kernels._runtime.simulate import Simulation
from torch_integration import twins
from torch_integration.calls import DIFFERENTIABLE, MASK, assert_equal, each, random

CHIP = "Ascend910B2"
ALL = ["roll", "masked_fill", "masked_fill", "assign_sub"]


@pytest.fixture(autouse=True)
def off_afterwards():
    with ak.disable():
        yield


def enable(ops=None):
    return ak.enable(ops, device="cpu")


def launches(function):
    with ak.simulate(CHIP) as run:
        result = function()
    return result, [launch.kernel for launch in run.launches]


def served():
    """Call each of the four built-ins, and name the kernels of ours that ran."""
    x = random(3, 4)
    return launches(lambda: x.roll(1, 0).masked_fill(MASK, 1).masked_fill_(MASK, 2).sub_(x))[1]


def in_place_operator(x):
    x -= 1.5
    return x


SERVED = {
    "roll": lambda x: torch.roll(x, (1, -2), (0, 1)),
    "roll_flat": lambda x: x.roll(5),
    "roll_transposed": lambda x: x.t().roll(1, 0),
    "roll_expanded": lambda x: x[:, :1, None, None].expand(3, 5, 2, 2).roll((1, 2), (0, 1)),
    "masked_fill": lambda x: x.masked_fill(MASK[0], -torch.inf),
    "masked_fill_transposed": lambda x: x.t().masked_fill(MASK.t(), 1),
    "masked_fill_tensor": lambda x: torch.masked_fill(x, MASK, torch.tensor(2)),
    "masked_fill_": lambda x: x[1:].masked_fill_(MASK[1:], 2),
    "masked_fill__tensor": lambda x: x.masked_fill_(MASK, torch.tensor(2.0)),
    "sub_": lambda x: x.sub_(random(4), alpha=0.5),
    "sub__number": lambda x: x.sub_(3, alpha=2),
    "operator": in_place_operator,
}


@each(SERVED)
def test_a_built_in_runs_on_our_kernel_with_the_same_result(call):
    x, expected_x = random(3, 4), random(3, 4)
    with enable():
        actual, kernels = launches(lambda: call(x))
    expected = call(expected_x)
    assert len(kernels) == 1
    assert_equal((actual, x), (expected, expected_x))
    assert (actual.stride(), x._version) == (expected.stride(), expected_x._version)


PASSED_ON = {
    "complex": lambda: random(3, dtype=torch.complex64).sub_(2j),
    "float64": lambda: random(3, dtype=torch.float64).sub_(0.1, alpha=3),
    "sparse": lambda: random(3, 4).to_sparse().sub_(random(3, 4, seed=2).to_sparse()).to_dense(),
    "meta": lambda: torch.tensor(torch.empty(3, 4, device="meta").sub_(1).roll(1, 0).shape),
    "channels_last": lambda: random(2, 3, 4, 5).permute(0, 3, 1, 2).roll(3, 2).view(-1),
    "expanded": lambda: random(1, 4).expand(3, 4).masked_fill_(MASK[0], 1),
}


@pytest.mark.filterwarnings("ignore:Use of masked_fill_ on expanded tensors")
@each(PASSED_ON)
def test_what_we_do_not_support_goes_on_to_the_built_in(call):
    with enable():
        actual, kernels = launches(call)
    assert kernels == []
    assert_equal(actual, call())


@pytest.mark.parametrize(
    "call",
    [
        lambda: random(3).roll(1, 5),
        lambda: random(3).sub_(random(4)),
        lambda: torch.arange(3).sub_(0.5),
        lambda: random(3).masked_fill(torch.ones(3), 0),
        lambda: random(3, 4).half().masked_fill_(MASK, 1e9),
        lambda: random(3).requires_grad_().sub_(1),
    ],
)
def test_errors_are_the_built_ins_own(call):
    with pytest.raises((RuntimeError, IndexError)) as expected:
        call()
    with enable(), pytest.raises(expected.type) as actual:
        call()
    assert str(actual.value) == str(expected.value)


def test_a_kernel_fault_is_not_passed_on(monkeypatch):
    def fault(*_):
        raise ak.KernelFault("a broken rule")

    monkeypatch.setattr(Simulation, "launch", fault)
    with enable(), pytest.raises(ak.KernelFault):
        served()


@each({name: call for name, call in DIFFERENTIABLE.items() if "cast" not in name})
def test_gradients_are_unchanged(call):
    def gradients():
        loss = torch.func.grad(lambda x, value: call(twins, x, value).square().sum(), (0, 1))
        return loss(random(3, 4), torch.tensor(1.5))

    with enable():
        actual, kernels = launches(gradients)
    assert len(kernels) >= 2
    assert_equal(actual, gradients())


def test_compiled_code_is_served():
    def function(x):
        return x.roll(1, 0).masked_fill(MASK, 1).sub_(2)

    with enable():
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        actual, kernels = launches(lambda: compiled(random(3, 4)))
    assert "masked_fill" in kernels
    assert_equal(actual, function(random(3, 4)))


def test_a_plain_call_lasts_until_disable():
    assert served() == []
    enable()
    enable()
    assert served() == ALL
    ak.disable()
    assert served() == []


def test_nesting_and_exceptions_restore_the_earlier_state():
    enable("sub_")
    with enable(["roll"]):
        assert served() == ["roll"]
        with contextlib.suppress(KeyError), enable():
            assert served() == ALL
            with ak.disable():
                assert served() == []
            assert served() == ALL
            ak.disable()
            raise KeyError
        assert served() == ["roll"]
    assert served() == ["assign_sub"]


def test_the_switch_is_process_wide():
    seen = []
    thread = threading.Thread(target=lambda: seen.extend(served()))
    with enable():
        thread.start()
        thread.join()
    assert seen == ALL


@pytest.mark.skipif(hasattr(torch, "npu"), reason="describes a machine without torch_npu")
def test_without_an_npu_the_device_is_the_cpu():
    with ak.enable():
        assert served() == ALL
    with pytest.raises(RuntimeError, match="torch_npu"):
        ak.enable(device="npu")


def test_bad_arguments_change_nothing():
    with ak.enable(("roll",), torch.device("cpu")):
        with pytest.raises(ValueError, match=r"\['add_'\].*'roll', 'masked_fill'"):
            enable(["sub_", "add_"])
        with pytest.raises(ValueError, match="'npu' or 'cpu', not 'cuda'"):
            ak.enable(device="cuda")
        assert served() == ["roll"]


def test_an_unmodified_swin_trains_with_the_same_losses():
    from transformers import SwinConfig, SwinForImageClassification

    def train():
        torch.manual_seed(0)
        config = SwinConfig(
            image_size=32,
            patch_size=2,
            embed_dim=8,
            depths=[2, 2],
            num_heads=[1, 2],
            window_size=4,
            num_labels=3,
        )
        model = SwinForImageClassification(config).train()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        images, labels, losses = random(4, 3, 32, 32), torch.tensor([0, 1, 2, 0]), []
        for _ in range(4):
            optimizer.zero_grad()
            loss = model(pixel_values=images, labels=labels).loss
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    expected = train()
    with enable():
        actual, kernels = launches(train)
    assert actual == expected
    assert actual[-1] < actual[0]
    # Two shifted blocks roll there and back, forward and backward, in each of four steps.
    assert kernels.count("roll") == 2 * 2 * 2 * 4


def test_compiled_gradients_survive_the_end_of_a_simulated_drop_in():
    def gradient():
        torch.compiler.reset()
        x = torch.arange(4.0, requires_grad=True)
        torch.compile(lambda x: x.clone().double().square(), backend="aot_eager")(x).sum().backward()
        return x.grad.tolist()

    # In a fresh process, the first trace is the one under the drop-in.
    internals.forget_traced_kernels([torch.ops.aten.clone.default, torch.ops.aten._to_copy.default])
    with ak.enable(device="cpu"), ak.simulate("a2"):
        assert gradient() == [0, 2, 4, 6]
    assert gradient() == [0, 2, 4, 6]
