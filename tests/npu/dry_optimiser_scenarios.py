"""The optimisers under the real torch_npu. test_dry.py runs this file on the dry runtime."""

import gc

import accelerate
import pytest
import torch
import transformers
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.testing._internal.distributed.fake_pg import FakeStore

import ascend_kernels as ak
import optimiser
from stand_in import dry


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("max_grad_norm", "most"), [(None, 8), (1.0, 30)])
def test_a_step_of_290_tensors_takes_few_launches(dtype, max_grad_norm, most):
    params = optimiser.dry_parameters(dtype, optimiser.LAYERS, sharded=False)
    optimizer = ak.optim.AdamW(optimiser.groups(params), max_grad_norm=max_grad_norm)
    optimizer.step()
    with dry.log() as log:
        optimizer.step()
    assert len(params) == 290
    assert len(log) <= most
    assert {launch.kernel for launch in log.ours} == {"adamw", "assign_sub"}
    assert bool(log.built_ins) == bool(max_grad_norm)


def test_8_bits_take_at_most_10_launches():
    optimizer = ak.optim.AdamW8bit(
        optimiser.groups(optimiser.dry_parameters(torch.bfloat16, optimiser.LAYERS, False))
    )
    optimizer.step()
    with dry.log() as log:
        optimizer.step()
    assert len(log) <= 10
    assert {launch.kernel for launch in log.ours} == {"adamw_8bit", "adamw", "assign_sub"}


def test_a_7b_model_takes_6_bytes_a_parameter_or_4_if_it_steps_during_backward():
    gc.collect()
    others, model = torch.npu.memory_allocated(), optimiser.qwen_7b()
    others /= sum(param.numel() for param in model.parameters())
    whole, early = (optimiser.count_memory(model, ak.optim.AdamW8bit, 512, each) for each in (False, True))
    assert 6 < whole.held - others <= 6.1
    assert whole.update_peak == whole.held
    assert 4 < early.held - others <= 4.1
    assert early.peak - others < 4.4


def stepped(log):
    return "adamw" in {launch.kernel for launch in log.ours}


@pytest.fixture
def overflow(monkeypatch):
    """Every value reads back as zero here. Append to this list, and the scaler's next check finds an inf."""
    pending, check = [], torch._amp_foreach_non_finite_check_and_unscale_

    def checking(grads, found_inf, inverse_scale):
        check(grads, found_inf, inverse_scale)
        if pending:
            found_inf.item = lambda: 1.0

    monkeypatch.setattr(torch, "_amp_foreach_non_finite_check_and_unscale_", checking)
    return pending


@pytest.mark.parametrize("max_grad_norm", [None, 1.0])
@pytest.mark.parametrize("make_scaler", [torch.npu.amp.GradScaler, lambda: torch.amp.GradScaler("npu")])
def test_a_loss_scaler_unscales_steps_and_skips(make_scaler, max_grad_norm, overflow):
    param, scaler = torch.nn.Parameter(torch.ones(64, device="npu")), make_scaler()
    optimizer = ak.optim.AdamW([param], max_grad_norm=max_grad_norm)
    for overflows in False, True, False:
        overflow[:] = [True] * overflows
        scaler.scale(param.sum()).backward()
        with dry.log() as log:
            scaler.step(optimizer)
        scaler.update()
        assert log.built_ins
        assert stepped(log) != overflows


def test_fsdps_loss_scaler():
    torch.distributed.init_process_group("npu:fake,cpu:fake", rank=0, world_size=2, store=FakeStore())
    try:
        param = torch.nn.Parameter(torch.ones(64, device="npu"))
        optimizer, scaler = ak.optim.AdamW([param]), ShardedGradScaler()
        scaler.scale(param.sum()).backward()
        with dry.log() as log:
            scaler.step(optimizer)
        assert stepped(log)
    finally:
        torch.distributed.destroy_process_group()


def test_trainer_in_fp16(tmp_path):
    config = transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2)
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        transformers.TrainingArguments(
            tmp_path, max_steps=2, fp16=True, save_strategy="no", report_to="none"
        ),
        train_dataset=[{"input_ids": row, "labels": row} for row in torch.randint(64, (16, 8))],
        optimizer_cls_and_kwargs=(ak.optim.AdamW, {}),
    )
    try:
        with dry.log() as log:
            trainer.train()
        assert trainer.accelerator.scaler.is_enabled()
        assert [launch.kernel for launch in log.ours].count("adamw") == 2 * 2  # steps, and groups
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
