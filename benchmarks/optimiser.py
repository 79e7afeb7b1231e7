"""One AdamW step over Qwen2.5-0.5B's 290 tensors, ours beside PyTorch's.

    python benchmarks/optimiser.py dry      counts the launches, and measures the host's time, under torch_npu
    python benchmarks/optimiser.py subsets  that time again, where other experts have gradients at each step
    python benchmarks/optimiser.py memory   counts the bytes that training Qwen2.5-7B takes, under torch_npu
    python benchmarks/optimiser.py cpu      measures the whole step on this CPU. It needs 9 GiB
    python benchmarks/optimiser.py npu      the same on a chip

`cpu` also times torchao's stochastically rounded AdamW, if torchao is installed.
"""

import argparse
import gc
import importlib.util
import itertools
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

import ascend_kernels as ak
from host_cost import queue_parked
from stand_in import dry
from workloads import qwen_shapes

LAYERS = 24
RANKS = 8
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

Step = Callable[[], object]


def shapes(layers: int = LAYERS) -> list[tuple[int, ...]]:
    """With fewer layers, the vocabulary shrinks in proportion."""
    (vocabulary, width), *body, norm = qwen_shapes()
    return [(vocabulary * layers // LAYERS, width), *body[: len(body) * layers // LAYERS], norm]


def groups(params: list[Tensor]) -> list[dict]:
    """The two that Hugging Face's Trainer makes."""
    return [
        {"params": [each for each in params if each.dim() > 1]},
        {"params": [each for each in params if each.dim() == 1], "weight_decay": 0.0},
    ]


def scheduled(optimizer: torch.optim.Optimizer, clips: list[Tensor] | None = None) -> Step:
    """Return a step with a new learning rate each time, as in training."""

    def step() -> None:
        for group in optimizer.param_groups:
            group["lr"] *= 0.999
        if clips:
            nn.utils.clip_grad_norm_(clips, 1.0)
        optimizer.step()

    return step


def take_turns(steps: dict[str, Step], rounds: int, clock: Callable[[Step], float]) -> dict[str, float]:
    """Return each step's median seconds. The order reverses from round to round."""
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for index in range(rounds):
        for name in list(steps)[:: -1 if index % 2 else 1]:
            samples[name].append(clock(steps[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def dry_parameters(dtype: torch.dtype, layers: int, sharded: bool) -> list[Tensor]:
    model = nn.Module()
    for index, shape in enumerate(shapes(layers)):
        model.register_parameter(str(index), nn.Parameter(torch.empty(shape, dtype=dtype, device="npu")))
    if sharded:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        fully_shard(model, mesh=init_device_mesh("npu", (RANKS,)))
    params = list(model.parameters())
    for param in params:
        param.grad = torch.empty_like(param)
    return params


def dry_cases(dtype: torch.dtype, layers: int) -> Iterator[tuple[str, dict[str, Step]]]:
    for sharded in False, True:
        params = dry_parameters(dtype, layers, sharded)
        for clips in False, True:
            ours = ak.optim.AdamW(groups(params), max_grad_norm=1.0 if clips else None)
            fused = torch.optim.AdamW(groups(params), fused=True)
            title = ", ".join(["FSDP2"] * sharded + ["clipped" if clips else "update"])
            yield title, {"ours": scheduled(ours), "fused": scheduled(fused, params if clips else None)}


def host_seconds(step: Step) -> float:
    with queue_parked("npu"):
        start = time.thread_time()
        step()
        return time.thread_time() - start


def report_dry(args: argparse.Namespace) -> None:
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("cpu:fake,npu:fake", rank=0, world_size=RANKS, store=FakeStore())
    print("Launches are counted, with each of PyTorch's aclnn calls as one.")
    print("Host time is measured on the calling thread, and leaves out CANN's own work.")
    print(f"FSDP2 is rank 0 of {RANKS}, and its collectives do nothing.\n")
    print(f"{'':22}{'launches':>16}{'host ms':>16}")
    print(f"{'':22}{'ours   fused':>16}{'ours   fused':>16}  ours / fused")
    for name in args.dtypes:
        for title, steps in dry_cases(DTYPES[name], args.layers):
            launches = []
            for step in steps.values():
                step()
                with dry.log() as log:
                    step()
                launches.append(len(log))
            ours, fused = take_turns(steps, args.rounds or 41, host_seconds).values()
            row = f"{launches[0]:8}{launches[1]:8}{ours * 1e3:8.2f}{fused * 1e3:8.2f}{ours / fused:14.2f}"
            print(f"{name + ', ' + title:22}{row}", flush=True)


def report_subsets(args: argparse.Namespace) -> None:
    print("Mean host ms on the calling thread, measured. A subset is a random 90% at each step.\n")
    print(f"{'parameters':>10}{'shapes':>8}{'ours, all':>12}{'ours, subset':>14}{'fused, subset':>15}")
    generator, rounds = random.Random(0), args.rounds or 30
    for count, kinds in itertools.product((300, 3000), (3, 30, 300)):
        sizes = [(64, 16 * (1 + index % kinds)) for index in range(count)]
        params = [nn.Parameter(torch.empty(size, dtype=torch.bfloat16, device="npu")) for size in sizes]
        grads = [torch.empty_like(param) for param in params]
        sides = [(ak.optim.AdamW(params), 1), (ak.optim.AdamW(params), 0.9)]
        sides.append((torch.optim.AdamW(params, fused=True), 0.9))
        seconds = [0.0] * len(sides)
        for turn in range(-5, rounds):  # The first few make the moments.
            for side, (optimizer, share) in enumerate(sides):
                for param, grad in zip(params, grads, strict=True):
                    param.grad = grad if generator.random() < share else None
                start = time.thread_time()
                optimizer.step()
                seconds[side] += (time.thread_time() - start) * (turn >= 0)
                torch.npu.synchronize()
        whole, ours, fused = (each / rounds * 1e3 for each in seconds)
        print(f"{count:10}{kinds:8}{whole:12.2f}{ours:14.2f}{fused:15.2f}", flush=True)


class Memory(NamedTuple):
    """Bytes for each parameter, by torch_npu's allocator."""

    held: float  # when the update starts: weights, state, and any gradients
    update_peak: float
    peak: float  # over the forward pass, the backward pass and the update


def count_memory(
    model: nn.Module, kind: type[torch.optim.Optimizer], tokens: int, in_backward: bool
) -> Memory:
    """Count the second step of `model`, which must be all that the device holds."""
    params, ids = list(model.parameters()), torch.zeros(1, tokens, dtype=torch.int64).npu()
    optimizer = kind(groups(params))

    def step_and_free(param: Tensor) -> None:
        optimizer.step()
        param.grad = None

    hooks = [param.register_post_accumulate_grad_hook(step_and_free) for param in params if in_backward]
    for _ in range(2):
        torch.npu.reset_peak_memory_stats()
        model(input_ids=ids, labels=ids).loss.backward()
        held, pass_peak = torch.npu.memory_allocated(), torch.npu.max_memory_allocated()
        torch.npu.reset_peak_memory_stats()
        optimizer.step()
        update_peak = torch.npu.max_memory_allocated()
        optimizer.zero_grad()
    for hook in hooks:
        hook.remove()
    optimizer.state.clear()
    count = sum(param.numel() for param in params)
    return Memory(held / count, update_peak / count, max(pass_peak, update_peak) / count)


def qwen_7b() -> nn.Module:
    import census

    model = census.MODELS["Qwen2.5-7B"]._replace(weights=torch.bfloat16).build_empty("npu")
    model.activation_checkpointing_enable()
    return model


def report_memory(args: argparse.Namespace) -> None:
    model = qwen_7b()
    billions = sum(param.numel() for param in model.parameters()) / 1e9
    print(f"Counted, in bf16, with gradient checkpointing and {args.tokens} tokens.\n")
    print(f"{'':32}{'bytes a parameter':>36}{'GB':>8}")
    print(f"{'':32}{'held':>12}{'update peak':>12}{'peak':>12}{'peak':>8}")
    for kind, in_backward in itertools.product((ak.optim.AdamW, ak.optim.AdamW8bit), (False, True)):
        memory = count_memory(model, kind, args.tokens, in_backward)
        title = kind.__name__ + ", during backward" * in_backward
        print(f"{title:32}" + "".join(f"{each:12.3f}" for each in memory) + f"{memory.peak * billions:8.1f}")


def real_steps(dtype: torch.dtype, layers: int, device: str) -> dict[str, Step]:
    """All share their parameters, gradients and moments, which saves memory and evens out its placement."""
    torch.manual_seed(0)
    values = (0.02 * torch.randn(1, max(shape[-1] for shape in shapes()))).to(device, dtype)
    params = []
    for shape in shapes(layers):
        params.append(nn.Parameter(values[0, : shape[-1]].expand(shape).clone()))
        params[-1].grad = params[-1].detach().flip(-1)
    ours = ak.optim.AdamW(groups(params))
    ours.step()
    peers = {"PyTorch fused": torch.optim.AdamW(groups(params), fused=True)}
    if dtype == torch.bfloat16:
        peers["PyTorch foreach"] = torch.optim.AdamW(groups(params), foreach=True)
        if device == "cpu" and importlib.util.find_spec("torchao"):
            from torchao.optim import _AdamW

            peers["torchao stochastic"] = _AdamW(groups(params), bf16_stochastic_round=True)
    for name, peer in peers.items():
        for param, state in ours.state.items():
            peer.state[param] = state | {"step": torch.ones((), device=device if "fused" in name else "cpu")}
    return {name: scheduled(optimizer) for name, optimizer in ({"ours": ours} | peers).items()}


def report_real(args: argparse.Namespace) -> None:
    def wall_seconds(step: Step) -> float:
        start = time.perf_counter()
        step()
        torch.get_device_module(args.device).synchronize()
        return time.perf_counter() - start

    count = sum(torch.Size(shape).numel() for shape in shapes(args.layers))
    threads = torch.get_num_threads()
    print(f"Measured on the {args.device.upper()}: {count / 1e6:.0f} M elements, {threads} threads.\n")
    print(f"{'':26}{'ms':>9}  its time / ours")
    for name in args.dtypes:
        steps = real_steps(DTYPES[name], args.layers, args.device)
        take_turns(steps, 1, wall_seconds)
        seconds = take_turns(steps, args.rounds or 5, wall_seconds)
        for who, each in seconds.items():
            print(f"{name + ', ' + who:26}{each * 1e3:9.1f}{each / seconds['ours']:17.2f}", flush=True)
        del steps
        gc.collect()


DRY_REPORTS = {"dry": report_dry, "subsets": report_subsets, "memory": report_memory}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", choices=[*DRY_REPORTS, "cpu", "npu"], type=str.lower)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES), type=str.lower)
    parser.add_argument("--layers", type=positive, default=LAYERS, help="fewer need less memory")
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--tokens", type=positive, default=2048, help="in the batch whose memory is counted")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.device in DRY_REPORTS and not args.inside:
        return dry.run(__file__, *sys.argv[1:], "--inside").returncode
    if args.device == "npu" and not (hasattr(torch, "npu") and torch.npu.is_available()):
        parser.error("no NPU is available; see `python -m ascend_kernels info`")
    gc.freeze()  # A full collection would walk all of torch's objects, in one side's turn.
    DRY_REPORTS.get(args.device, report_real)(args)
    return 0


if __name__ == "__main__":
    sys.exit(main())
