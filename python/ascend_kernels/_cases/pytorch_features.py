"""The ops under the parts of PyTorch that a new release is likeliest to change."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._cases.case import Case, ops, values

_SHAPE = (5, 7)

_Function = Callable[[Tensor, Tensor], Tensor]


def _ours(x: Tensor, mask: Tensor) -> Any:
    return ops.cast(ops.masked_fill(ops.roll(x, [2], [1]), mask, 3), torch.float16)


def _pytorchs(x: Tensor, mask: Tensor) -> Tensor:
    return x.roll(2, 1).masked_fill(mask, 3).half()


def _backward(function: _Function) -> Callable[..., Tensor]:
    def run(x: Tensor, mask: Tensor, upstream: Tensor) -> Tensor:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(function(leaf, mask), leaf, upstream)[0]

    return run


def _vjp(function: _Function) -> Callable[..., Tensor]:
    return lambda x, mask, upstream: torch.func.vjp(lambda x: function(x, mask), x)[1](upstream)[0]


def _write(x: Tensor, y: Tensor) -> None:
    ops.foreach_assign_sub([x[1], x[2:]], [y[0], y[2:]])


def _pytorchs_write(x: Tensor, y: Tensor) -> None:
    x[1] -= y[0]
    x[2:] -= y[2:]


def _compiled_write(x: Tensor, y: Tensor) -> None:
    # This back end traces as Inductor does, and needs no C++ compiler. It writes back with a built-in, which
    # selftest must not rely on, so it runs on the host. Tracing is the same for every device.
    on_host = x.to("cpu", copy=True)
    torch.compile(_write, backend="aot_eager", fullgraph=True)(on_host, y.cpu())
    x.copy_(on_host)


def cases() -> Iterator[Case]:
    x, y = (values(torch.float32, _SHAPE, limit=100) for _ in range(2))
    inputs = x, values(torch.bool, _SHAPE), values(torch.float16, _SHAPE, limit=100)
    yield Case("autograd", inputs, _backward(_ours), _backward(_pytorchs))
    yield Case("torch.func.vjp", inputs, _vjp(_ours), _vjp(_pytorchs))
    yield Case("a compiled write", (x, y), _compiled_write, _pytorchs_write)
