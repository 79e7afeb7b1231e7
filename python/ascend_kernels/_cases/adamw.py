"""Cases for foreach_adamw. The chips' Sqrt and Div are not exact, so these have a tolerance."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ascend_kernels._cases.case import Case, ops, values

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


def cases() -> Iterator[Case]:
    for dtypes in _DTYPES:
        for seed in (None, 5) if dtypes[0] == torch.bfloat16 else (None,):
            # One member, a few and many each have an entry.
            yield from (_case(dtypes, count, seed) for count in (1, 3, 10))
    yield _case(_DTYPES[-1], 3, None, found_inf=1)
