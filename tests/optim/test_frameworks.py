"""The optimisers inside Trainer, Accelerate and Lightning. two_rank_checks.py has the distributed stacks."""

import functools
from pathlib import Path

import accelerate
import pytest
import torch
import transformers
from torch.testing import assert_close

import ascend_kernels as ak
from optim.frameworks import CLIP, HALFWAY, SETTINGS, SKIPPED, STEPS, Model, assert_serves, batch, steps
from torch_integration.test_distributed import torchrun


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """Accelerate keeps its precision for the life of the process."""
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def give_a_scaler(accelerator):
    """Accelerate makes none on a CPU. dry_optimiser_scenarios.py runs the one that it makes on an NPU."""
    accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=256)
    accelerator.native_amp, accelerator.state._mixed_precision = True, "fp16"


def gpt2(dtype=torch.float32):
    """Its embedding and head are tied."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=80, n_positions=8, n_embd=64, n_layer=1, n_head=2, n_inner=64)
    return transformers.GPT2LMHeadModel(config).to(dtype)


class OverflowingTrainer(transformers.Trainer):
    def compute_loss(self, *args, **kwargs):
        overflows = self.accelerator.scaler is not None and self.state.global_step == SKIPPED
        return super().compute_loss(*args, **kwargs) * (torch.inf if overflows else 1)


def fine_tune(precision, kind, dtype, directory, resume):
    arguments = transformers.TrainingArguments(
        directory,
        max_steps=STEPS,
        save_steps=HALFWAY,
        learning_rate=SETTINGS["lr"],
        adam_epsilon=SETTINGS["eps"],
        optim="adamw_torch",
        warmup_steps=1,
        weight_decay=0.1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        bf16=precision == "bf16",
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = OverflowingTrainer(
        gpt2(dtype),
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in torch.randint(80, (24, 8))],
        optimizer_cls_and_kwargs=(kind, transformers.Trainer.get_optimizer_cls_and_kwargs(arguments)[1]),
    )
    if precision == "fp16":
        give_a_scaler(trainer.accelerator)
    trainer.train(resume_from_checkpoint=str(directory / f"checkpoint-{HALFWAY}") if resume else None)
    assert {state["step"].item() for state in trainer.optimizer.state.values()} == {
        STEPS - (precision == "fp16")
    }
    return list(trainer.model.parameters())


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float32)], ids=["bf16", "fp16"]
)
def test_trainer(tmp_path, precision, dtype):
    run = functools.partial(fine_tune, precision)
    assert_serves(run, tmp_path, [dtype], start=gpt2().parameters(), slack=0.01)


def test_trainer_resumes_from_pytorchs_checkpoint(tmp_path):
    expected = fine_tune("no", torch.optim.AdamW, torch.float32, tmp_path, False)
    assert_close(fine_tune("no", ak.optim.AdamW, torch.float32, tmp_path, True), expected)


def test_accelerate_sees_a_skipped_step(tmp_path):
    def run(kind, dtype, directory, resume):
        accelerator, model = accelerate.Accelerator(cpu=True), Model(dtype)
        give_a_scaler(accelerator)
        optimizer = kind(model.parameters(), **SETTINGS)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
        if resume:
            accelerator.load_state(directory)
        for step in steps(resume):
            optimizer.zero_grad()
            accelerator.backward(model(batch(step)) * (torch.inf if step == SKIPPED else 1))
            accelerator.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step()
            scheduler.step()
            assert optimizer.step_was_skipped == (step == SKIPPED)
            if step + 1 == HALFWAY:
                accelerator.save_state(directory)
        assert scheduler.get_last_lr() == [SETTINGS["lr"] * 0.5 ** (STEPS - 1)]
        return list(model.parameters())

    assert_serves(run, tmp_path, [torch.float32], slack=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "bf16-true"])
def test_lightning(tmp_path, precision):
    lightning = pytest.importorskip("lightning", reason="needs the `frameworks` extra")
    plugins = lightning.pytorch.plugins

    class Module(lightning.LightningModule):
        def __init__(self, kind):
            super().__init__()
            self.kind, self.model = kind, Model()

        def training_step(self, *_):
            step = self.current_epoch
            return self.model(batch(step)) * (torch.inf if (precision, step) == ("16-mixed", SKIPPED) else 1)

        def configure_optimizers(self):
            return self.kind(self.parameters(), **SETTINGS)

    def run(kind, dtype, directory, resume):
        if precision == "16-mixed":  # Lightning makes no scaler on a CPU.
            chosen = {
                "plugins": plugins.MixedPrecision(
                    precision, "cpu", torch.amp.GradScaler("cpu", init_scale=256)
                )
            }
        else:
            chosen = {
                "precision": "32-true" if (precision, dtype) == ("bf16-true", torch.float32) else precision
            }
        saving = lightning.pytorch.callbacks.ModelCheckpoint(directory, "{epoch}", save_top_k=-1)
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=STEPS,
            gradient_clip_val=CLIP,
            callbacks=saving,
            logger=False,
            **chosen,
        )
        module, halfway = Module(kind), directory / f"epoch={HALFWAY - 1}.ckpt"
        trainer.fit(module, [0], ckpt_path=halfway if resume else None)
        return list(module.parameters())

    assert_serves(run, tmp_path, [torch.bfloat16 if precision == "bf16-true" else torch.float32], slack=0.01)


@pytest.mark.slow
def test_deepspeed(tmp_path):
    pytest.importorskip("deepspeed", reason="needs the `frameworks` extra")
    torchrun(Path(__file__).with_name("deepspeed_checks.py"), tmp_path)
