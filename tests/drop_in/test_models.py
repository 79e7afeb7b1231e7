"""Tiny, unmodified Hugging Face models train under the drop-in."""

import contextlib
import functools

import pytest
import torch
import transformers

import ascend_kernels as ak
import census
from census import MODELS, decoder, images, text
from drop_in.outcomes import EVERY_OP, enabled, served

PLAIN = contextlib.nullcontext()


def shrunk(name, batch, **config):
    return MODELS[name]._replace(config=MODELS[name].config | config, batch=batch)


TINY = {
    "qwen": shrunk("Qwen2.5-0.5B", text(2, 8), **decoder(64, 64, 32, 1, 4, 2)),
    "swin": shrunk(
        "Swin-T",
        images(2, 16),
        image_size=16,
        patch_size=1,
        embed_dim=8,
        depths=[2, 1],
        num_heads=[2, 2],
        window_size=4,
        num_labels=3,
    ),
    "t5": shrunk(
        "T5-base", text(2, 8, 4), vocab_size=64, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    ),
    "experts": shrunk(
        "OLMoE-1B-7B",
        text(2, 8),
        **decoder(64, 64, 16, 1, 2, 2),
        num_experts=4,
        num_experts_per_tok=2,
        eos_token_id=2,
    ),
}
# A loop over the experts, with sizes that depend on the data.
TINY["looped_experts"] = TINY["experts"]._replace(
    config=TINY["experts"].config | {"experts_implementation": "eager"}, weights=torch.float32
)


def train(name, context):
    """Return the parameters' bytes after two steps under `context`, and what it yielded."""
    torch.manual_seed(0)
    model, batch = TINY[name].build(), TINY[name].batch()
    step, start = census.trainer(model, fused=False), as_bytes(model)
    with context as yielded:
        step(batch), step(batch)
    assert as_bytes(model) != start
    return as_bytes(model), yielded


def as_bytes(model):
    return [each.detach().flatten().view(torch.uint8).numpy().tobytes() for each in model.parameters()]


@functools.cache
def reference(name):
    return train(name, contextlib.nullcontext())[0]


@pytest.mark.parametrize("ops", [None, EVERY_OP], ids=["where it pays", "everywhere"])
@pytest.mark.parametrize("name", TINY)
def test_training_on_the_cpu(name, ops):
    assert train(name, enabled(ops=ops))[0] == reference(name)
    assert ak.stats()["copy_"].served if ops else ak.stats()["copy_"].passed


@pytest.mark.parametrize("chip", ["a2", "950"])
@pytest.mark.parametrize("name", TINY)
def test_training_on_a_chip_keeps_its_bits(name, chip):
    trained, launches = train(name, enabled(chip))
    assert trained == reference(name)
    assert len(launches) >= sum(served().values()) > 0


@pytest.mark.parametrize("name", TINY)
def test_training_under_a_survey_keeps_its_bits(name):
    surveyed, report = train(name, ak.survey())
    assert surveyed == reference(name)
    assert report.our_launches > 0
    assert not report.as_dict()["failures"]


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_training_under_the_trainer(tmp_path, chip):
    def trained(context, optimiser):
        torch.manual_seed(0)
        model, batch = TINY["qwen"].build(), TINY["qwen"].batch()
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=2,
            optim=optimiser,
            bf16=True,
            use_cpu=True,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        rows = [{key: value[row] for key, value in batch.items()} for row in range(2)]
        with context:
            transformers.Trainer(model, arguments, train_dataset=rows).train()
        return [each.detach() for each in model.parameters()]

    # Trainer's AdamW is the fused one. A step may add its stated error: 1e-6 of the parameter and the update.
    actual, expected = trained(enabled(chip), "adamw_torch_fused"), trained(PLAIN, "adamw_torch_fused")
    torch.testing.assert_close(actual, expected, rtol=2e-6, atol=2e-6 * 5e-5)
    assert served()["copy_"]
    assert served()["_fused_adamw_"] == 4
    actual, expected = trained(enabled(chip), "adamw_torch"), trained(PLAIN, "adamw_torch")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
