"""Train a small character-level attention model on Python's own manual, with its weights kept in three ways.

The first run has fp32 master weights and uses five of the kernels. It is repeated with PyTorch's own ops,
and the losses should agree. The other two keep only bf16 weights: rounded to nearest, then stochastically.
All start from the same weights and see the same batches.

    python examples/train_language_model.py [--steps N]
"""

import argparse
import functools
import time
from pydoc_data.topics import topics
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn

import ascend_kernels as ak

BATCH, CONTEXT, WIDTH, HEADS, LAYERS = 16, 64, 64, 4, 2
LEARNING_RATE = 0.25
NO_LABEL = -100
TOLERANCE = 0.02  # a few bf16 rounding steps of the loss


def roll_and_fill(x, shift, dim, *, fill):
    rolled = torch.roll(x, shift, dim)
    rolled.narrow(dim, shift, -shift).fill_(fill)
    return rolled


# What each call of ours replaces.
PYTORCH = SimpleNamespace(
    roll=roll_and_fill,
    masked_fill=lambda x, mask, value, *, invert: x.masked_fill(~mask if invert else mask, value),
    cast=torch.Tensor.to,
    assign=torch.Tensor.copy_,
    assign_sub=torch.Tensor.sub_,
)


class Block(nn.Module):
    def __init__(self, ops):
        super().__init__()
        self.ops = ops
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.register_buffer("visible", torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).tril())

    def forward(self, x):
        query, key, value = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        scores = self.ops.masked_fill(scores, self.visible, -torch.inf, invert=True)  # causal mask
        x = x + self.merge((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class LanguageModel(nn.Module):
    def __init__(self, ops, vocabulary):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block(ops) for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens) + self.positions))


class MasterWeights:
    """The usual mixed precision: each step updates an fp32 copy, and narrows it to bf16."""

    def __init__(self, ops, parameters):
        self.ops = ops
        self.masters = [ops.assign(torch.empty_like(parameter), parameter) for parameter in parameters]
        self.weights = [ops.cast(master, torch.bfloat16).requires_grad_() for master in self.masters]

    def step(self, gradients, rate, number):
        for master, weight, gradient in zip(self.masters, self.weights, gradients, strict=True):
            self.ops.assign_sub(master, gradient, alpha=rate)
            self.ops.assign(weight, master)


class Bf16Weights:
    """No fp32 copy. Rounded to nearest, a step of less than half a weight's last place is lost."""

    masters = ()

    def __init__(self, ops, parameters, stochastic=False):
        self.ops, self.stochastic = ops, stochastic
        self.weights = [ops.cast(parameter, torch.bfloat16).requires_grad_() for parameter in parameters]

    def step(self, gradients, rate, number):
        seed = number if self.stochastic else None
        self.ops.foreach_assign_sub(self.weights, gradients, alpha=rate, rounding_seed=seed)


def train(ops, optimiser, text, steps, device):
    """Run SGD with a falling learning rate. Return each step's loss, and the bytes that parameters take."""
    torch.manual_seed(0)
    model = LanguageModel(ops, vocabulary=int(text.max()) + 1).to(device)
    names = [name for name, _ in model.named_parameters()]
    sgd = optimiser(ops, [parameter.detach() for parameter in model.parameters()])
    # Most CPUs multiply bf16 matrices slowly, so there the weights are widened for use.
    compute = torch.float32 if device == "cpu" else torch.bfloat16
    windows = text.unfold(0, CONTEXT, 1)

    losses = []
    for step in range(steps):
        tokens = windows[torch.randint(len(windows), (BATCH,))].to(device)
        labels = ops.roll(tokens, -1, 1, fill=NO_LABEL)
        in_use = {name: ops.cast(weight, compute) for name, weight in zip(names, sgd.weights, strict=True)}
        logits = ops.cast(torch.func.functional_call(model, in_use, tokens), torch.float32)
        loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=NO_LABEL)
        gradients = torch.autograd.grad(loss, sgd.weights)
        with torch.no_grad():
            sgd.step(gradients, LEARNING_RATE * (1 - step / steps), step)
        losses.append(loss.detach())
    return torch.stack(losses).cpu(), sum(tensor.nbytes for tensor in (*sgd.masters, *sgd.weights))


RUNS = {
    "fp32 masters": (ak, MasterWeights),
    "fp32 masters, PyTorch's own ops": (PYTORCH, MasterWeights),
    "bf16, rounded to nearest": (ak, Bf16Weights),
    "bf16, rounded stochastically": (ak, functools.partial(Bf16Weights, stochastic=True)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300, help="steps in each run (default: %(default)s)")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    torch.set_num_threads(1)  # tensors this small gain little from threads, and lose much on a busy machine
    device = "npu" if hasattr(torch, "npu") and torch.npu.is_available() else "cpu"
    manual = " ".join("\n".join(topics.values()).split())
    text = torch.tensor(list(manual.encode("ascii", "ignore")))
    print(
        f"Training for {steps} steps on {len(text):,} characters of Python's manual, on the {device.upper()}."
    )
    print("The last loss is the mean over the last tenth of the steps.\n")

    print(f"{'weights':<33}{'first loss':>11}{'last loss':>11}{'parameters':>12}{'time':>8}")
    histories = []
    for title, (ops, optimiser) in RUNS.items():
        print(f"{title:<33}", end="", flush=True)
        start = time.perf_counter()
        losses, memory = train(ops, optimiser, text, steps, device)
        last, elapsed = losses[-max(1, steps // 10) :].mean(), time.perf_counter() - start
        print(f"{losses[0]:11.4f}{last:11.4f}{memory / 1000:9.0f} kB{elapsed:6.1f} s")
        histories.append(losses)

    gap = (histories[0] - histories[1]).abs().max().item()
    print(f"\nWith masters, the loss differs from PyTorch's by at most {gap:.2g} at any step.")
    if not gap <= TOLERANCE:
        raise SystemExit("That is more than rounding explains.")


if __name__ == "__main__":
    main()
