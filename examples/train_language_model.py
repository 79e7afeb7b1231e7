"""Train a small character-level attention model on Python's own manual, twice.

The first run uses all five kernels, and the second PyTorch's own ops. Both start from the same weights
and see the same batches, so their losses should agree.

    python examples/train_language_model.py [--steps N]
"""

import argparse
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


def train(title, ops, text, steps, device):
    """Run mixed-precision SGD: bf16 weights and gradients, and an fp32 master copy. Return each loss."""
    print(f"\n{title}")
    torch.manual_seed(0)
    model = LanguageModel(ops, vocabulary=int(text.max()) + 1).to(device)
    initial = {name: parameter.detach() for name, parameter in model.named_parameters()}
    masters = {name: ops.assign(torch.empty_like(p), p) for name, p in initial.items()}  # master-weight copy
    weights = {name: ops.cast(master, torch.bfloat16).requires_grad_() for name, master in masters.items()}
    # Most CPUs multiply bf16 matrices slowly, so there the weights are widened for use.
    compute = torch.float32 if device == "cpu" else torch.bfloat16
    windows = text.unfold(0, CONTEXT, 1)

    losses, start = [], time.perf_counter()
    for step in range(1, steps + 1):
        tokens = windows[torch.randint(len(windows), (BATCH,))].to(device)
        labels = ops.roll(tokens, -1, 1, fill=NO_LABEL)  # label shift
        in_use = {name: ops.cast(weight, compute) for name, weight in weights.items()}  # bf16 cast
        logits = ops.cast(torch.func.functional_call(model, in_use, tokens), torch.float32)
        loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=NO_LABEL)
        gradients = torch.autograd.grad(loss, list(weights.values()))
        with torch.no_grad():
            for master, weight, gradient in zip(masters.values(), weights.values(), gradients, strict=True):
                ops.assign_sub(master, gradient, alpha=LEARNING_RATE)  # SGD step
                ops.assign(weight, master)  # and back, narrowed to bf16 in the same pass
        losses.append(loss.item())
        if step in reported(steps):
            elapsed = time.perf_counter() - start
            print(f"  step {step:4}/{steps}   loss {losses[-1]:.4f}   {elapsed:4.1f} s", flush=True)
    return losses


def reported(steps):
    return sorted({max(1, steps * tenth // 10) for tenth in range(11)})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=400, help="steps in each run (default: %(default)s)")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    torch.set_num_threads(1)  # tensors this small gain little from threads, and lose much on a busy machine
    device = "npu" if hasattr(torch, "npu") and torch.npu.is_available() else "cpu"
    manual = " ".join("\n".join(topics.values()).split())
    text = torch.tensor(list(manual.encode("ascii", "ignore")))
    print(f"Training on {len(text):,} characters of Python's manual, on the {device.upper()}.")
    ours = train("With ascend_kernels:", ak, text, steps, device)
    theirs = train("With PyTorch's own ops:", PYTORCH, text, steps, device)

    print(f"\n{'step':>6}{'ascend_kernels':>17}{'PyTorch':>10}")
    for step in reported(steps):
        print(f"{step:6}{ours[step - 1]:17.4f}{theirs[step - 1]:10.4f}")
    gap = (torch.tensor(ours) - torch.tensor(theirs)).abs().max().item()
    print(f"\nLoss went from {ours[0]:.2f} to {ours[-1]:.2f}. Largest difference from PyTorch: {gap:.2g}.")
    if not gap <= TOLERANCE:
        raise SystemExit("That is more than rounding explains.")


if __name__ == "__main__":
    main()
