"""The host's time for a list of DTensors, beside PyTorch's, on the parameters of a model under FSDP2.

This process plays the last of eight ranks, with collectives that do nothing. The tensors are tiny, so that
the time is the host's and not the arithmetic's.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import ascend_kernels as ak

MEMBERS = 290
RANKS = 8
CALLS = 5  # between two readings of the clock

Call = Callable[[], object]


def cases(device: str) -> dict[str, tuple[Call, Call]]:
    """Return PyTorch's call and ours."""
    model = torch.nn.Sequential(*(torch.nn.Linear(2 + i % 5, RANKS) for i in range(MEMBERS // 2)))
    fully_shard(model.to(device, torch.bfloat16), mesh=init_device_mesh(device, (RANKS,)))
    params = list(model.parameters())
    grads, averages, squares = ([torch.ones_like(each) for each in params] for _ in range(3))
    steps = [torch.ones((), device=device) for _ in params]
    numbers = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01, "maximize": False}

    def subtract() -> None:
        torch._foreach_sub_(params, grads, alpha=0.1)

    return {
        "foreach_assign_sub": (subtract, lambda: ak.foreach_assign_sub(params, grads, alpha=0.1)),
        "with a seed": (subtract, lambda: ak.foreach_assign_sub(params, grads, alpha=0.1, rounding_seed=7)),
        "foreach_adamw, with a seed": (
            lambda: torch._fused_adamw_(
                params, grads, averages, squares, [], steps, amsgrad=False, **numbers
            ),
            lambda: ak.foreach_adamw(params, grads, averages, squares, steps, rounding_seed=7, **numbers),
        ),
    }


def milliseconds(call: Call, device: str) -> float:
    call()
    start = time.thread_time()
    for _ in range(CALLS):
        call()
    elapsed = time.thread_time() - start
    if device == "npu":
        torch.npu.synchronize()
    return elapsed / CALLS * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "npu", "stand-in"], default="cpu")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if args.device == "stand-in":
        from stand_in import dry

        return dry.run(__file__, "--device=npu", f"--rounds={args.rounds}").returncode
    torch.set_num_threads(1)
    dist.init_process_group("fake", rank=RANKS - 1, world_size=RANKS, store=FakeStore())
    print(f"{f'{MEMBERS} members on {args.device}':28}{'PyTorch ms':>11}{'ours ms':>9}{'ratio':>7}")
    with torch.no_grad():
        for name, calls in cases(args.device).items():
            rounds = [[milliseconds(call, args.device) for call in calls] for _ in range(args.rounds)]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:28}{theirs:11.2f}{ours:9.2f}{ours / theirs:7.2f}", flush=True)
    dist.destroy_process_group()
    return 0


if __name__ == "__main__":
    sys.exit(main())
