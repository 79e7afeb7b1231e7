"""Hugging Face's Trainer, on a tiny GPT-2, whose embedding and head are tied."""

import pytest
import torch
import transformers
from torch.testing import assert_close

import ascend_kernels as ak


def fine_tune(directory, kind, dtype, resume=None, **options):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config).to(dtype)
    arguments = transformers.TrainingArguments(
        directory,
        max_steps=4,
        save_steps=2,
        warmup_steps=1,
        weight_decay=0.1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in torch.randint(32, (16, 8))],
        optimizer_cls_and_kwargs=(kind, {"lr": 0.01, "eps": 1e-4} | options),
    )
    trainer.train(resume_from_checkpoint=resume and str(resume))
    return model.state_dict()


def test_it_trains_as_pytorchs_does_and_resumes_from_it(tmp_path):
    expected = fine_tune(tmp_path / "theirs", torch.optim.AdamW, torch.float32)
    assert_close(fine_tune(tmp_path / "ours", ak.optim.AdamW, torch.float32), expected)
    halfway = tmp_path / "theirs" / "checkpoint-2"
    assert_close(fine_tune(tmp_path / "both", ak.optim.AdamW, torch.float32, halfway), expected)


@pytest.mark.parametrize("state_dtype", [None, torch.float32])
def test_a_resumed_bf16_run_has_the_same_bits(tmp_path, state_dtype):
    whole, second_half = (
        fine_tune(tmp_path, ak.optim.AdamW, torch.bfloat16, resume, state_dtype=state_dtype)
        for resume in (None, tmp_path / "checkpoint-2")
    )
    assert_close(second_half, whole, rtol=0, atol=0)
