"""Cases for what an earlier kernel leaves on the chip: data in L2, and each core's control bits."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import call
from ascend_kernels._calls.record import OPERATORS, Work
from ascend_kernels._cases.case import Case, ops, values
from ascend_kernels._tiling.job import Dense

_ROW = 65521  # A prime, so that the sample below meets every part of it.
_ROWS_PAST_L2 = 448  # A source and a destination of these exceed the largest L2, 192 MiB.


def _probe(name: str, variant: str, **kwargs: Any) -> Callable[..., Tensor | None]:
    """Return the op, with an entry of control_probe.h in place of its own."""

    def prepare(*described: Any) -> Work:
        work = OPERATORS[name].prepare(*described)
        assert work.job
        return work._replace(job=work.job._replace(dense=Dense(variant)))

    probe = dataclasses.replace(OPERATORS[name], prepare=prepare)
    return lambda *tensors: call.run(probe, *tensors, **kwargs)


def _control_bits() -> Iterator[Case]:
    for dtype, variant, rule in (torch.float16, "probe_f16", "Inf"), (torch.int16, "probe_i16", "wrapping"):
        inputs = values(dtype), values(dtype)
        yield Case(f"wrong control bits, {rule}", inputs, _probe("assign_sub", variant), Tensor.sub_)
    yield Case(
        "wrong control bits, saturating",
        (torch.randn(1001).mul_(2**32).round_(),),
        _probe("cast", "probe_i32", dtype=torch.int32),
        lambda x: x.long().clamp(-(2**31), 2**31 - 1).int(),
    )


def _pass_along(x: Tensor, mask: Tensor) -> Tensor:
    """Each launch reads, on other cores, what the one before wrote. The host waits for none."""
    for shift in range(1, 4):
        y = ops.roll(x, (17 * shift, shift), (0, 1))
        ops.assign_sub(y.t(), x.t(), alpha=3)
        ops.masked_fill_(y, mask, shift)
        ops.assign(x, ops.cast(y, torch.int64))
    return x


def _pass_along_in_pytorch(x: Tensor, mask: Tensor) -> Tensor:
    for shift in range(1, 4):
        x.copy_(x.roll((17 * shift, shift), (0, 1)).sub_(x, alpha=3).masked_fill_(mask, shift))
    return x


def _read_past_l2(row: Tensor) -> Any:
    """So large a launch bypasses L2, where the end of its source still waits to be written back."""
    x = row.new_empty(_ROWS_PAST_L2, _ROW)
    ops.assign(x, row)
    return ops.cast(ops.cast(x, x.dtype).view(-1)[::1009], x.dtype)


def cases() -> Iterator[Case]:
    yield from _control_bits()
    inputs = values(torch.int32), values(torch.bool)
    yield Case("written by the previous launch", inputs, _pass_along, _pass_along_in_pytorch)
    yield Case(
        "written by the previous launch, and read past L2",
        (values(torch.int32, (_ROW,)),),
        _read_past_l2,
        lambda row: row[torch.arange(0, _ROWS_PAST_L2 * _ROW, 1009) % _ROW],
    )
