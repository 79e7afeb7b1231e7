"""Train with DDP or FSDP2, with these kernels in the forward pass and in the update.

    torchrun --nproc-per-node 2 examples/train_distributed.py [--strategy ddp|fsdp] [--steps N]

It uses HCCL on NPUs and gloo on CPUs. At the end, rank 0 repeats the run alone on PyTorch's own ops and
compares the losses.
"""

import argparse
import os
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import ascend_kernels as ak

ROWS_PER_RANK, CONTEXT, WIDTH, VOCABULARY = 8, 32, 48, 128
LEARNING_RATE = 0.5
TOLERANCE = 1e-3  # the ranks sum their gradients in another order than one process does


class Model(nn.Module):
    """Predicts each character from the one before it and, by attention, from all earlier ones."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.register_buffer("future", torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1))

    def previous(self, x):
        return ak.roll(x, 1, 1, fill=0)

    def hide_future(self, scores):
        return ak.masked_fill(scores, self.future, -torch.inf)

    def update(self):
        parameters = list(self.parameters())  # DTensors under FSDP2: each rank updates its shard
        ak.foreach_assign_sub(parameters, [p.grad for p in parameters], alpha=LEARNING_RATE)

    def forward(self, tokens):
        x = self.previous(self.embed(tokens))
        query, key, value = self.project(x).chunk(3, -1)
        weights = self.hide_future(query @ key.mT * WIDTH**-0.5).softmax(-1)
        return F.cross_entropy(self.head(x + weights @ value).flatten(0, 1), tokens.flatten())


class StockModel(Model):
    """The same model on PyTorch's own ops."""

    def previous(self, x):
        return F.pad(x[:, :-1], (0, 0, 1, 0))

    def hide_future(self, scores):
        return scores.masked_fill(self.future, -torch.inf)

    def update(self):
        for parameter in self.parameters():
            parameter.sub_(parameter.grad, alpha=LEARNING_RATE)


def build(model_class, device):
    torch.manual_seed(0)
    return model_class().to(device)


def step(model, forward, tokens):
    model.zero_grad()
    loss = forward(tokens)
    loss.backward()
    with torch.no_grad():
        model.update()
    return loss.detach()


def make_batches(steps, rows):
    manual = " ".join("\n".join(topics.values()).split())
    windows = torch.tensor(list(manual.encode("ascii", "ignore"))).unfold(0, CONTEXT, 1)
    return windows[torch.randint(len(windows), (steps, rows), generator=torch.Generator().manual_seed(0))]


def train(strategy, batches, device):
    rank, ranks, steps = dist.get_rank(), dist.get_world_size(), len(batches)
    model = build(Model, device)
    if strategy == "ddp":
        forward = nn.parallel.DistributedDataParallel(model)
    else:
        forward = fully_shard(model, mesh=init_device_mesh(device, (ranks,)))

    if rank == 0:
        print(f"{strategy.upper()} on {ranks} processes, over {dist.get_backend()}")
    losses = []
    for number, batch in enumerate(batches, 1):
        loss = step(model, forward, batch.chunk(ranks)[rank]) / ranks
        dist.all_reduce(loss)
        losses.append(loss)
        if rank == 0 and (number in (1, steps) or number % 10 == 0):
            print(f"  step {number:4}/{steps}   loss {loss.item():.4f}", flush=True)
    return losses


def compare_with_pytorch(losses, batches, device):
    stock = build(StockModel, device)
    expected = torch.stack([step(stock, stock, batch) for batch in batches])
    gap = (torch.stack(losses) - expected).abs().max().item()
    print(f"Largest difference from one process on PyTorch's own ops: {gap:.2g}")
    if not gap <= TOLERANCE:
        raise SystemExit("That is more than rounding explains.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strategy", choices=("ddp", "fsdp"), default="fsdp", help="(default: %(default)s)")
    parser.add_argument("--steps", type=int, default=50, help="(default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun, for example: torchrun --nproc-per-node 2 " + __file__)

    on_npu = hasattr(torch, "npu") and torch.npu.is_available()
    if on_npu:
        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl" if on_npu else "gloo")
    rank, device = dist.get_rank(), "npu" if on_npu else "cpu"
    try:
        batches = make_batches(arguments.steps, ROWS_PER_RANK * dist.get_world_size()).to(device)
        # The losses must outlive the group: torch 2.7's gloo can hang if it frees a tensor as it closes.
        losses = train(arguments.strategy, batches, device)
    finally:
        dist.destroy_process_group()
    if rank == 0:
        compare_with_pytorch(losses, batches, device)


if __name__ == "__main__":
    main()
