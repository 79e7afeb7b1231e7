"""The drop-in on `npu` tensors: what it leaves torch_npu to launch, and what it asks of the host."""

import sys

import pytest
import torch
import transformers

import ascend_kernels as ak
import census
from ascend_kernels._drop_in import choice, switch
from ascend_kernels._runtime.extension import native
from drop_in.outcomes import served
from stand_in import dry

needs_native = pytest.mark.skipif(not native, reason="only the native module counts a layout's calls")


@pytest.fixture(autouse=True)
def _from_a_clean_slate():
    ak.stats(reset=True)
    switch.renew_allowance()
    yield
    switch.renew_allowance()


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="npu")


def optimiser(dtype=torch.float32, **settings):
    parameters = [empty(8 + index, 64, dtype=dtype).requires_grad_() for index in range(100)]
    for parameter in parameters:
        parameter.grad = torch.empty_like(parameter)
    return parameters, torch.optim.AdamW(parameters, fused=True, **settings)


def names(log):
    return {call.name for call in log.built_ins}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("lr_device", [None, "cpu", "npu"])
def test_clipping_and_adamw_take_a_few_launches(dtype, lr_device):
    parameters, optimizer = optimiser(dtype)
    optimizer.param_groups[0]["lr"] = torch.tensor(0.1).to(lr_device) if lr_device else 0.1
    with ak.enable():
        optimizer.step()
        ak.stats(reset=True)
        with dry.log() as log:
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
    assert served() == {"_foreach_add_": 1, "_foreach_mul_": 1, "_fused_adamw_": 1}
    assert [launch.kernel for launch in log.ours] == ["assign_mul", "assign_sub", "adamw", "adamw"]
    assert len(log) < 30
    assert not ak.stats()["copy_"].passed.get(choice.OTHER_DEVICE), "it fell back to the CPU"


def test_amsgrad_and_a_grad_scaler_stay_with_torch_npu():
    with_scaler = optimiser()[1]
    with_scaler.grad_scale, with_scaler.found_inf = None, empty()
    for optimizer in (optimiser(amsgrad=True)[1], with_scaler):
        with ak.enable(), dry.log() as log:
            optimizer.step()
        assert "aclnnApplyAdamWV2" in names(log)
        assert "adamw" not in [launch.kernel for launch in log.ours]
    assert ak.stats()["_fused_adamw_"] == (0, {choice.COULD_DIFFER: 2})


def test_trainer_clips_and_rounds_a_whole_model_in_30_launches(tmp_path):
    qwen, logs = census.MODELS["Qwen2.5-0.5B-bf16"], []
    arguments = transformers.TrainingArguments(
        tmp_path, optim="adamw_torch_fused", bf16=True, report_to="none"
    )
    trainer = transformers.Trainer(qwen.build_empty("npu"), arguments)
    trainer.create_optimizer()
    parameters = list(trainer.model.parameters())
    for parameter in parameters:
        parameter.grad = torch.empty_like(parameter)
    with ak.enable(rounding_seed=0):
        for _ in range(2):
            with dry.log() as log:
                trainer.accelerator.clip_grad_norm_(parameters, 1.0)
                trainer.optimizer.step()
            logs.append(log)
    assert len(logs[1]) <= 30
    assert ["sr" in launch.entry for launch in logs[1].ours if launch.kernel == "adamw"] == [True] * 4


@pytest.mark.filterwarnings("error:ascend_kernels")
def test_a_step_that_is_offloaded_to_the_host_is_rounded_too():
    parameter = torch.ones(4096, dtype=torch.bfloat16, requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    with ak.enable(rounding_seed=0):
        torch.optim.AdamW([parameter], 1e-3, weight_decay=0, fused=True).step()
    assert 1 - parameter.float().mean().item() == pytest.approx(1e-3, rel=0.2)


@pytest.mark.parametrize("lr_device", ["cpu", "npu"])
def test_a_tensor_rate_and_a_scaler_are_rounded_without_torch_npus_kernel(lr_device):
    _, optimizer = optimiser(torch.bfloat16)
    optimizer.param_groups[0]["lr"] = torch.tensor(0.1).to(lr_device)
    optimizer.grad_scale, optimizer.found_inf = empty(), empty()
    with ak.enable(rounding_seed=0), dry.log() as log:
        optimizer.step()
    assert ak.stats()["_fused_adamw_"] == (1, {})
    assert "aclnnApplyAdamWV2" not in names(log)


def entries_into_python(work):
    """How often `work` calls the package's own Python functions."""
    seen = []
    sys.setprofile(lambda frame, event, _: event == "call" and seen.append(frame.f_globals["__name__"]))
    try:
        work()
    finally:
        sys.setprofile(None)
    return sum(name.startswith("ascend_kernels") for name in seen)


@needs_native
def test_new_contiguous_shapes_never_enter_python():
    def decode():
        for length in range(1, 50):
            torch.cat([empty(2, length, 8), empty(2, 1, 8)], 1).half().zero_().fill_(1)

    with ak.enable():
        assert entries_into_python(decode) == 0
    for name in ("cat", "copy_", "zero_", "fill_"):
        assert ak.stats()[name] == (0, {choice.NO_GAIN: 49})


def use_up_the_allowance(width):
    for rows in range(2, 300):
        empty(2, rows, width).transpose(0, 1).half()
    assert 0 < ak.stats(reset=True)["copy_"].passed[choice.TOO_RARE] < 250


@needs_native
def test_past_the_allowance_a_layout_is_planned_once_it_has_come_back_often():
    x = empty(4, 512, 3, 64).transpose(1, 2)
    with ak.enable():
        use_up_the_allowance(40)
        assert entries_into_python(lambda: [x.half() for _ in range(255)]) == 0
        x.half(), x.half()
    assert ak.stats()["copy_"] == (2, {choice.TOO_RARE: 255})


@needs_native
def test_a_call_whose_bits_could_differ_never_waits():
    _, optimizer = optimiser(betas=(0.5, 0.6), maximize=True)
    with ak.enable():
        use_up_the_allowance(48)
        empty(5, 700)[:, :640].sub_(empty(5, 640), alpha=0.1)
        optimizer.step()
    assert served() == {"sub_": 1, "_foreach_add_": 1, "_fused_adamw_": 1}
