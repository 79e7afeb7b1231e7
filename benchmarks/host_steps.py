"""A whole step's host time with the drop-in over that without it, under the real torch_npu.

It runs on the dry runtime, where a launch is free on both sides. So the built-in's time leaves
out CANN's own work, and the ratios are the least favourable ones. Planning is counted, from the first step.
"""

import argparse
import contextlib
import gc
import itertools
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import torch
import transformers

import ascend_kernels as ak
import census
from ascend_kernels._drop_in import switch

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


def generating() -> Rounds:
    """No length of the prompt or of the cache comes twice."""
    model = QWEN_BF16.build_empty("npu").eval()

    def generate(prompt: torch.Tensor) -> None:
        stop = transformers.StoppingCriteriaList([_Stop(prompt.shape[1] + TOKENS)])
        with contextlib.suppress(_EnoughTokensError):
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


CASES = {
    "generate": generating,
    "a new length at every step": changing_lengths,
    "nothing served": nothing_served,
    "Trainer's step": trainer_steps,
}


def _seconds(work: Callable[[], object], enabled: bool) -> float:
    """The CPU time of all threads: the caller's, autograd's and the task queue's."""
    gc.collect()
    # Both sides follow a change of the dispatcher's tables, which a real run makes only once.
    with ak.enable(), contextlib.nullcontext() if enabled else ak.disable():
        start = time.process_time()
        work()
        torch.npu.synchronize()
        return time.process_time() - start


def measure(rounds: Rounds, count: int) -> list[tuple[float, float]]:
    """Return each round's seconds without the drop-in and with it. The sides take turns to go first."""
    next(rounds)()
    gc.collect()
    # A collection would fall in one side's turn, so they run between turns, and skip the model.
    gc.freeze()
    gc.disable()
    pairs = []
    for index, work in enumerate(itertools.islice(rounds, count)):
        # Thue and Morse's order, with which nothing periodic stays in step.
        first = index.bit_count() % 2 == 0
        seconds = {enabled: _seconds(work, enabled) for enabled in (first, not first)}
        pairs.append((seconds[False], seconds[True]))
    return pairs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=384)
    parser.add_argument("--only", default="", help="the cases whose name contains this text")
    args = parser.parse_args()
    if "STAND_IN_SOC" not in os.environ:
        return census.dry.run(*sys.argv).returncode

    transformers.logging.set_verbosity_error()
    print(f"{'':28}{'ms without':>11}{'ratio of totals':>17}{'its error':>11}{'served a round':>16}")
    for name, case in CASES.items():
        if args.only not in name:
            continue
        switch.renew_allowance()
        ak.stats(reset=True)
        pairs = measure(case(), args.rounds)
        without, enabled = zip(*pairs, strict=True)
        error = statistics.stdev(after / before for before, after in pairs) / args.rounds**0.5
        served = sum(each.served for each in ak.stats().values()) / args.rounds
        print(
            f"{name:28}{statistics.median(without) * 1e3:11.1f}"
            f"{sum(enabled) / sum(without):17.3f}{error:11.3f}{served:16.0f}",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
