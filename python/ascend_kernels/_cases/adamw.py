"""Cases for foreach_adamw. The chips' Sqrt and Div are not exact, so most have a tolerance."""

import math
from collections.abc import Iterator, Sequence

import numpy
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ascend_kernels._cases.case import Case, ops, values
from ascend_kernels._cases.rounding import scramble

_SCALE = 4.0
_SETTINGS = {"beta1": 0.8, "beta2": 0.95, "eps": 1e-3, "weight_decay": 0.1}
# The parameter's, the gradient's and the moments'.
_DTYPES = (
    (torch.float16, torch.float16, torch.float16),
    (torch.float16, torch.float16, torch.float32),
    (torch.bfloat16, torch.bfloat16, torch.bfloat16),
    (torch.bfloat16, torch.bfloat16, torch.float32),
    (torch.float32, torch.bfloat16, torch.float32),
    (torch.float32, torch.float32, torch.float32),
)


def _member(dtypes: Sequence[torch.dtype], index: int) -> tuple[Tensor, ...]:
    param, grad, exp_avg, exp_avg_sq = (
        values(dtype, (9001 if index == 0 else 3 + 37 * index**2,)).uniform_(0.5, 2)
        for dtype in (*dtypes, dtypes[-1])
    )
    # Each of the three results then has a NaN that was loaded, and the parameter one that was computed.
    grad[:2] = torch.tensor([math.nan, math.inf])
    return param.add_(4), grad, exp_avg, exp_avg_sq, torch.tensor(1.0 + index**3)


def _case(dtypes: Sequence[torch.dtype], count: int, seed: int | None, found_inf: float = 0) -> Case:
    def ours(lr: Tensor, scale: Tensor, overflow: Tensor, *members: Tensor) -> None:
        lists = [members[first::5] for first in range(5)]
        ops.foreach_adamw(
            *lists, lr=lr, **_SETTINGS, grad_scale=scale, found_inf=overflow, rounding_seed=seed
        )

    def pytorch(lr: Tensor, scale: Tensor, overflow: Tensor, *members: Tensor) -> None:
        if overflow:
            return
        params, grads, exp_avgs, exp_avg_sqs = ([each.double() for each in members[i::5]] for i in range(4))
        grads, steps = [grad / scale for grad in grads], [step - 1 for step in members[4::5]]
        options = {"lr": lr.item(), "amsgrad": False, "maximize": False, **_SETTINGS}
        adamw(params, grads, exp_avgs, exp_avg_sqs, [], steps, **options)  # type: ignore[arg-type]
        for first, results in (0, params), (2, exp_avgs), (3, exp_avg_sqs):
            for tensor, result in zip(members[first::5], results, strict=True):
                tensor.copy_(result)

    scalars = torch.tensor(0.5), torch.tensor(_SCALE), torch.tensor(float(found_inf))
    members = [tensor for index in range(count) for tensor in _member(dtypes, index)]
    name = f"{', '.join(map(str, dtypes))}, list of {count}, seed {seed}, found_inf {found_inf}"
    return Case(name, (*scalars, *members), ours, pytorch, tolerant=True)


def hashes(exp_avg_sq: Tensor, seed: int, step: int) -> Tensor:
    """Return the 32 bits from which each element's draws are cut, as docs/reference.md defines them."""
    second_key, first_key = map(numpy.uint32, divmod(scramble((seed + scramble(step)) % 2**64), 2**32))
    y = numpy.arange(exp_avg_sq.numel(), dtype=numpy.uint32) * numpy.uint32(0x9E3779B1) + first_key
    y += exp_avg_sq.flatten().numpy().view(numpy.uint32)
    return torch.from_numpy((((y * y >> 15) + second_key) * y).astype(numpy.int64)).view(exp_avg_sq.shape)


def draws(hashes: Tensor) -> list[Tensor]:
    """Return the 16 random bits of each rounding in turn."""
    return [(hashes >> 16) * 29563**turn % 2**16 for turn in range(3)]


def rounded_with(x: Tensor, draw: Tensor) -> Tensor:
    truncated = (x.view(torch.int32) + draw >> 16).short().view(torch.bfloat16)
    return torch.where(x.isnan(), math.nan, truncated)


def rounding_case(moment_dtype: torch.dtype, count: int) -> Case:
    """A case that compares bit for bit, since a tolerance of one place would hide any bias.

    Each result only decays, by a factor that leaves float32 exact. The update itself is too small to show.
    """
    seed = 11
    settings = {"lr": 2**-60, "weight_decay": 2**50, "beta1": 1 - 2**-9, "beta2": 1 - 2**-11}

    def ours(*members: Tensor) -> None:
        ops.foreach_adamw(*(members[first::5] for first in range(5)), **settings, rounding_seed=seed)

    def defined(*members: Tensor) -> None:
        for first in range(0, len(members), 5):
            param, _, exp_avg, exp_avg_sq, step = members[first : first + 5]
            bits = iter(draws(hashes(exp_avg_sq.float() * settings["beta2"], seed, int(step))))
            for tensor, factor in (exp_avg_sq, 1 - 2**-11), (exp_avg, 1 - 2**-9), (param, 1 - 2**-10):
                result = tensor.float() * factor
                tensor.copy_(rounded_with(result, next(bits)) if tensor.dtype == torch.bfloat16 else result)

    members: list[Tensor] = []
    for index in range(count):
        size = 70001 if index == 0 else 500 + 37 * index**2
        param, exp_avg, exp_avg_sq = (torch.rand(size).add_(1).bfloat16() for _ in range(3))
        moments = exp_avg.to(moment_dtype), exp_avg_sq.to(moment_dtype)
        members += param, torch.zeros_like(param), *moments, torch.tensor(7.0 + 2**index)
    return Case(f"random bits, {moment_dtype} moments, list of {count}", tuple(members), ours, defined)


def cases() -> Iterator[Case]:
    for dtypes in _DTYPES:
        for seed in (None, 5) if dtypes[0] == torch.bfloat16 else (None,):
            # One member, a few and many each have an entry.
            yield from (_case(dtypes, count, seed) for count in (1, 3, 10))
    yield _case(_DTYPES[-1], 3, None, found_inf=1)
    for dtype in torch.bfloat16, torch.float32:
        yield from (rounding_case(dtype, count) for count in (1, 3, 10))
