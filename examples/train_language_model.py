"""Train a small character-level attention model on Python's own manual, with PyTorch's AdamW and with ours.

In fp32 the two should agree. In bf16, PyTorch's rounds to nearest and loses its small steps, while ours
rounds stochastically, with moments of 16 bits or of 8. Our runs also use these kernels in the model. All
start from the same weights and see the same batches.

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
VOCABULARY = 128  # ASCII
LEARNING_RATE = 1e-3
NO_LABEL = -100
TOLERANCE = 1e-3  # on the fp32 losses


def roll_and_fill(x, shift, dim, *, fill):
    rolled = torch.roll(x, shift, dim)
    rolled.narrow(dim, shift, -shift).fill_(fill)
    return rolled


# What each call of ours replaces.
PYTORCH = SimpleNamespace(
    roll=roll_and_fill,
    masked_fill=lambda x, mask, value, *, invert: x.masked_fill(~mask if invert else mask, value),
    cast=torch.Tensor.to,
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
    def __init__(self, ops):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block(ops) for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens) + self.positions))


def read_manual():
    return torch.tensor(list(" ".join("\n".join(topics.values()).split()).encode("ascii", "ignore")))


def next_token_loss(ops, model, tokens):
    labels = ops.roll(tokens, -1, 1, fill=NO_LABEL)
    # Most CPUs multiply bf16 matrices slowly, so there the weights are widened for use.
    in_use = {
        name: ops.cast(weight, torch.float32) if weight.is_cpu else weight
        for name, weight in model.named_parameters()
    }
    logits = ops.cast(torch.func.functional_call(model, in_use, tokens), torch.float32)
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=NO_LABEL)


def train(ops, optimizer_class, dtype, text, steps, device, seed=0):
    """Return the model, each step's loss, and the bytes that parameters, gradients and moments take."""
    torch.manual_seed(seed)
    model = LanguageModel(ops).to(device, dtype)
    optimizer = optimizer_class(model.parameters(), lr=LEARNING_RATE, weight_decay=0.01)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    windows = text.unfold(0, CONTEXT, 1)

    losses = []
    for _ in range(steps):
        loss = next_token_loss(ops, model, windows[torch.randint(len(windows), (BATCH,))].to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.detach())

    held = [
        each for weight, state in optimizer.state.items() for each in (weight, weight.grad, *state.values())
    ]
    return model, torch.stack(losses).cpu(), sum(each.nbytes for each in held if torch.is_tensor(each))


@torch.no_grad()
def loss_in_4_bits(model, tokens):
    """Return the loss before and after each linear layer's weight has been rounded to NF4."""
    before = next_token_loss(ak, model, tokens)
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            weight = layer.weight
            packed, absmax = ak.quantize_4bit(weight, 64, "nf4", torch.uint8)
            ak.assign(weight, ak.dequantize_4bit(packed, absmax, 64, "nf4", weight.shape, weight.dtype))
    return before, next_token_loss(ak, model, tokens)


RUNS = {
    "fp32, torch.optim.AdamW": (PYTORCH, torch.optim.AdamW, torch.float32),
    "fp32, ak.optim.AdamW": (ak, ak.optim.AdamW, torch.float32),
    "bf16, torch.optim.AdamW": (PYTORCH, torch.optim.AdamW, torch.bfloat16),
    "bf16, ak.optim.AdamW": (ak, ak.optim.AdamW, torch.bfloat16),
    "bf16, ak.optim.AdamW8bit": (ak, ak.optim.AdamW8bit, torch.bfloat16),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300, help="steps in each run (default: %(default)s)")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    torch.set_num_threads(1)  # tensors this small gain little from threads, and lose much on a busy machine
    device = "npu" if hasattr(torch, "npu") and torch.npu.is_available() else "cpu"
    text = read_manual()
    print(
        f"Training for {steps} steps on {len(text):,} characters of Python's manual, on the {device.upper()}."
    )
    print("The last loss is the mean over the last tenth of the steps.")
    print("The memory is that of the parameters, gradients and moments.\n")

    print(f"{'':<25}{'first loss':>11}{'last loss':>11}{'memory':>12}{'time':>8}")
    histories = []
    for title, way in RUNS.items():
        print(f"{title:<25}", end="", flush=True)
        start = time.perf_counter()
        model, losses, memory = train(*way, text, steps, device)
        last, elapsed = losses[-max(1, steps // 10) :].mean(), time.perf_counter() - start
        print(f"{losses[0]:11.4f}{last:11.4f}{memory / 1000:9.0f} kB{elapsed:6.1f} s")
        histories.append(losses)

    before, after = loss_in_4_bits(model, text.unfold(0, CONTEXT, len(text) // 64).contiguous().to(device))
    print(f"\nRounding the last model's matrices to 4 bits takes its loss from {before:.4f} to {after:.4f}.")
    gap = (histories[0] - histories[1]).abs().max().item()
    print(f"In fp32, our loss differs from PyTorch's by at most {gap:.2g} at any step.")
    if not gap <= TOLERANCE:
        raise SystemExit("That is more than rounding explains.")


if __name__ == "__main__":
    main()
