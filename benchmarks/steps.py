"""Whole steps of models on `npu` tensors, whose host time host_cost.py measures."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator

import torch
import transformers

import census
import qlora

QWEN = census.MODELS["Qwen2.5-0.5B"]
QWEN_BF16 = census.MODELS["Qwen2.5-0.5B-bf16"]
TOKENS = 4  # for each call of generate

# Each case gives the work of one round after another. Both sides run each round.
Rounds = Iterator[Callable[[], object]]


class _EnoughTokensError(Exception):
    pass


class _Stop(transformers.StoppingCriteria):
    """The dry runtime computes no values, so the host has to count the tokens."""

    def __init__(self, length: int) -> None:
        self.length = length

    def __call__(self, input_ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        if input_ids.shape[1] >= self.length:
            raise _EnoughTokensError
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


def generating(model: transformers.PreTrainedModel) -> Rounds:
    """No length of the prompt or of the cache comes twice."""
    model.eval()

    def generate(prompt: torch.Tensor) -> None:
        stop = transformers.StoppingCriteriaList([_Stop(prompt.shape[1] + TOKENS)])
        with contextlib.suppress(_EnoughTokensError), qlora.uncompiled():
            model.generate(prompt, max_new_tokens=2 * TOKENS, use_cache=True, stopping_criteria=stop)

    for length in itertools.count(16, TOKENS + 1):
        prompt = torch.ones(2, length, dtype=torch.long).npu()
        yield lambda prompt=prompt: generate(prompt)


def _batch(length: int) -> census.Batch:
    return {name: tensor.npu() for name, tensor in census.text(2, length)().items()}


def changing_lengths() -> Rounds:
    """Forward and backward only, so that the optimiser's gain hides nothing."""
    model = QWEN.build_empty("npu")

    def step(batch: census.Batch) -> None:
        with torch.autocast("npu", torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        model.zero_grad()

    for length in random.Random(0).sample(range(64, 2048), 1984):
        batch = _batch(length)
        yield lambda batch=batch: step(batch)


def nothing_served() -> Rounds:
    """Inference of a perceptron under autocast, whose casts all reach a hook and are passed on."""
    with torch.device("meta"):
        model = torch.nn.Sequential(
            *(each for _ in range(200) for each in (torch.nn.Linear(256, 256), torch.nn.GELU()))
        )
    step = torch.no_grad()(torch.autocast("npu", torch.bfloat16)(model.to_empty(device="npu")))
    for rows in itertools.count(8):
        x = torch.empty(rows, 256, device="npu")
        yield lambda x=x: step(x)


def trainer_steps() -> Rounds:
    step, batch = census.trainer(QWEN.build_empty("npu")), _batch(2048)
    return itertools.repeat(lambda: step(batch))


def qlora_passes() -> Rounds:
    return itertools.repeat(qlora.lora_pass(qlora.in_nf4(qlora.QWEN.build_empty("npu")), qlora.QWEN.batch()))


STEPS = {
    "generate": lambda: generating(QWEN_BF16.build_empty("npu")),
    "a new length at every step": changing_lengths,
    "nothing served": nothing_served,
    "Trainer's step": trainer_steps,
    "QLoRA's pass": qlora_passes,
    "QLoRA's generate": lambda: generating(qlora.in_nf4(qlora.QWEN.build_empty("npu"))),
}
