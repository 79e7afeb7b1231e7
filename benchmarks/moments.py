"""AdamW's moments in 8 bits, beside float32's and bitsandbytes'.

python benchmarks/moments.py numerics   measures how closely each follows float32, on made-up gradients
python benchmarks/moments.py cpu        measures the time of a step on this CPU
python benchmarks/moments.py modelled   models Qwen2.5-0.5B's step on both chips, beside the one in bf16
"""

import argparse
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

import ascend_kernels as ak
import counted
from ascend_kernels import _moment_codes
from workloads import qwen_shapes

SHAPE = 64, 64
STEPS, MEASURED_STEPS = 4000, 500

Step = Callable[[], object]


class Trial(NamedTuple):
    """An element's gradients have their own size, a mean of half that, and fall tenfold at step 1,000."""

    sigma: float = 2.5  # of the sizes' logarithms
    size: float = 1e-2  # their median
    rows_present: float = 1  # the chance that a row has a gradient
    spike: float = 1  # at step 2,000, in every 64th element
    beta2: float = 0.999
    eps: float = 1e-8

    def gradients(self) -> Iterator[Tensor]:
        source = torch.Generator().manual_seed(0)
        sizes = torch.randn(SHAPE, generator=source).mul_(self.sigma).exp_().mul_(self.size)
        for step in range(STEPS):
            grad = torch.randn(SHAPE, generator=source).add_(0.5).mul_(sizes).mul_(1 if step < 1000 else 0.1)
            grad[:, 0] *= self.spike if step == 2000 else 1
            yield grad.mul_(torch.rand(SHAPE[0], 1, generator=source) < self.rows_present)


TRIALS = {
    "Sigma 1": Trial(sigma=1),
    "Sigma 2.5": Trial(),
    "Rows with a gradient in one step of 50": Trial(rows_present=0.02),
    "A spike of 10,000 times, sigma 1": Trial(sigma=1, spike=1e4),
    "beta2 = 0.9999": Trial(beta2=0.9999),
    "Gradients of 1e-15": Trial(size=1e-15),
    "The same, with eps = 1e-30": Trial(size=1e-15, eps=1e-30),
    "Gradients of 1e13": Trial(size=1e13),
}


def ours(
    params: Sequence[Tensor], grads: Sequence[Tensor], in_8_bits: bool = True, **settings: float
) -> Step:
    shapes = [param.shape for param in params]
    if in_8_bits:
        layouts = shapes, shapes, [_moment_codes.scales_shape(shape) for shape in shapes]
        op, dtype = ak.foreach_adamw_8bit, torch.uint8
    else:
        op, dtype, layouts = ak.foreach_adamw, params[0].dtype, (shapes, shapes)
    state = [[params[0].new_zeros(shape, dtype=dtype) for shape in each] for each in layouts]
    count = params[0].new_zeros((), dtype=torch.float32)
    return lambda: op(params, grads, *state, [count.add_(1)] * len(params), rounding_seed=0, **settings)


def peer(params: Sequence[Tensor], grads: Sequence[Tensor], beta2: float = 0.999, **settings: float) -> Step:
    import bitsandbytes

    params = [nn.Parameter(param) for param in params]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    return bitsandbytes.optim.AdamW8bit(params, betas=(0.9, beta2), **settings).step


plain = functools.partial(ours, in_8_bits=False)


def follow(trial: Trial, makers: Sequence[Callable[..., Step]]) -> Iterator[tuple[list[float], float, float]]:
    """For each optimiser, yield the 5th, 50th and 95th percentile of an element's movement in the last steps
    over float32's. Then its largest step and float32's, in units of the learning rate."""
    params, grad = torch.zeros(1 + len(makers), *SHAPE), torch.zeros(SHAPE)
    settings = {"lr": 1.0, "weight_decay": 0.0, "beta2": trial.beta2, "eps": trial.eps}
    steps = [make([param], [grad], **settings) for make, param in zip([plain, *makers], params, strict=True)]
    moved, largest = torch.zeros_like(params), torch.zeros_like(params)
    for index, new in enumerate(trial.gradients()):
        grad.copy_(new)
        params.zero_()
        for step in steps:
            step()
        torch.maximum(largest, params.abs_(), out=largest)
        if index >= STEPS - MEASURED_STEPS:
            moved += params
    for own, own_largest in zip(moved[1:], largest[1:], strict=True):
        percentiles = (own / moved[0]).quantile(torch.tensor([0.05, 0.5, 0.95]))
        yield percentiles.tolist(), own_largest.max().item(), largest[0].max().item()


def report_numerics() -> None:
    print(
        "| Gradients | Ours | bitsandbytes | Largest step: float32, ours, bitsandbytes |\n|---|---|---|---|"
    )
    for name, trial in TRIALS.items():
        results = list(follow(trial, [ours, peer]))
        cells = [", ".join(f"{each:.2f}" for each in percentiles) for percentiles, _, _ in results]
        largest = results[0][2], *(own for _, own, _ in results)
        print(
            f"| {name} | {' | '.join(cells)} | {', '.join(f'{each:.2g}' for each in largest)} |", flush=True
        )


def report_cpu() -> None:
    shapes = [shape for shape in qwen_shapes()[1:25] if len(shape) > 1]
    count = sum(map(math.prod, shapes))
    print(f"Measured on {count / 1e6:.0f} M elements and {torch.get_num_threads()} threads, best of 7.")
    for dtype in torch.bfloat16, torch.float32:
        params, grads = ([torch.randn(shape).mul_(0.01).to(dtype) for shape in shapes] for _ in range(2))
        makers = {"ours": ours, "ordinary moments": plain, "bitsandbytes": peer}
        steps = {name: make(params, grads, lr=1e-4) for name, make in makers.items()}
        best = dict.fromkeys(steps, math.inf)
        for name in list(steps) * 7:
            start = time.perf_counter()
            steps[name]()
            best[name] = min(best[name], time.perf_counter() - start)
        for name, seconds in best.items():
            print(f"{dtype}, {name:17} {seconds * 1e3:8.1f} ms {seconds / best['ours']:6.2f} times ours")


def modelled(shapes: Sequence[tuple[int, ...]], make: Callable[..., Step]) -> list[counted.Outcome]:
    params = [torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in shapes]
    return [counted.estimated(make(params, params, lr=1e-4), chip) for chip in counted.CHIPS]


def report_modelled() -> None:
    shapes = qwen_shapes()
    for coded, bf16 in zip(modelled(shapes, ours), modelled(shapes, plain), strict=True):
        print(
            f"{coded.chip.name}: {coded.sustained_us / 1e3:.1f} ms in {len(coded.launches)} launches, "
            f"{coded.sustained_us / bf16.sustained_us:.2f} times the bf16 step. The limit is: {coded.bound}"
        )


if __name__ == "__main__":
    reports = {"numerics": report_numerics, "cpu": report_cpu, "modelled": report_modelled}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", choices=reports, type=str.lower)
    reports[parser.parse_args().report]()
