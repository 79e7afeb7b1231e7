"""A bf16 training script that never imports ascend_kernels. test_environment.py runs it under torchrun."""

import copy
import warnings

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

STEPS, LR = 20, 1e-4
SETTINGS = {"lr": LR, "weight_decay": 0, "fused": True}


class Ones(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(64, 256, dtype=torch.bfloat16))

    def forward(self, x):
        return (self.weight * x).sum()


def train(model, optimizer, steps):
    for step in steps:
        generator = torch.Generator().manual_seed(2 * step + dist.get_rank())
        optimizer.zero_grad()
        model(1 + torch.randn(64, 256, generator=generator).bfloat16() / 4).backward()
        optimizer.step()
    (weight,) = model.parameters()
    return (weight.full_tensor() if hasattr(weight, "full_tensor") else weight).detach().clone()


def of_both_ranks(tensor):
    gathered = [torch.empty_like(tensor) for _ in range(2)]
    dist.all_gather(gathered, tensor)
    return gathered


def check(wrap, make_optimizer=lambda parameters: torch.optim.AdamW(parameters, **SETTINGS), resumes=True):
    model = wrap(Ones())
    optimizer = make_optimizer(model.parameters())
    train(model, optimizer, range(STEPS // 2))
    saved = copy.deepcopy((model.state_dict(), optimizer.state_dict())) if resumes else None
    weight = train(model, optimizer, range(STEPS // 2, STEPS))
    assert 0.93 < (1 - weight.float().mean()) / (STEPS * LR) < 1.03, "small steps did not add up"
    assert torch.equal(*of_both_ranks(weight)), "the replicas differ"
    assert torch.corrcoef(weight.float().view(2, -1))[0, 1].abs() < 0.06, "the shards round alike"
    if resumes:
        model = wrap(Ones())
        optimizer = make_optimizer(model.parameters())
        model.load_state_dict(saved[0])
        optimizer.load_state_dict(saved[1])
        assert torch.equal(train(model, optimizer, range(STEPS // 2, STEPS)), weight), "a resumed run differs"


if __name__ == "__main__":
    warnings.filterwarnings("error", "ascend_kernels")
    dist.init_process_group("gloo")
    check(torch.nn.parallel.DistributedDataParallel)
    if torch.__version__ >= "2.8":  # Before that, FSDP2 is wrong over gloo.
        check(fully_shard)
    check(
        torch.nn.parallel.DistributedDataParallel,
        lambda parameters: ZeroRedundancyOptimizer(parameters, torch.optim.AdamW, **SETTINGS),
        resumes=False,
    )
    dist.barrier()
    print(f"rank {dist.get_rank()} passed")
    dist.destroy_process_group()
