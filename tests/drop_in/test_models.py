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
def test_training_on_a_chip_makes_the_launches_that_the_survey_predicts(name, chip):
    surveyed, report = train(name, ak.survey(chip))
    trained, launches = train(name, enabled(chip))
    assert trained == surveyed == reference(name)
    assert report.our_launches == len(launches) > 0
    assert sum(served().values()) == sum(row.calls for row in report.calls if row.served)
    predicted_bytes = sum(row.built_in_bytes - row.bytes_saved for row in report.calls if row.served)
    assert 1 <= sum(each.bytes_read + each.bytes_written for each in launches) / predicted_bytes < 1.5


def test_training_under_the_trainer(tmp_path):
    def trained(context):
        torch.manual_seed(0)
        model, batch = TINY["qwen"].build(), TINY["qwen"].batch()
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=2,
            bf16=True,
            use_cpu=True,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        rows = [{key: value[row] for key, value in batch.items()} for row in range(2)]
        with context:
            transformers.Trainer(model, arguments, train_dataset=rows).train()
        return as_bytes(model)

    assert trained(enabled("a2")) == trained(contextlib.nullcontext())
    assert served()["copy_"]
