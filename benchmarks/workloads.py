"""Calls from real training code, each beside its PyTorch twin."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak

f16, bf16, f32, i64 = torch.float16, torch.bfloat16, torch.float32, torch.int64


class Workload(NamedTuple):
    name: str
    operands: Callable[[], Sequence[Any]]  # made on the default device
    ours: Callable[..., Any]
    twin: Callable[..., Any]
    reads_first: bool = True  # false where the first operand is only written
    exact: bool = True  # false where PyTorch fuses alpha's multiplication, on some hosts
    substitute: Callable[..., Any] | None = None  # what torch_npu recommends in the twin's place


def _random(*shape: int, dtype: torch.dtype = f32) -> Tensor:
    return torch.randint(50000, shape) if dtype == i64 else torch.randn(shape).to(dtype)


def _mask(*shape: int, density: float = 0.5) -> Tensor:
    return torch.rand(shape) < density


def _padding_mask() -> Tensor:
    return (torch.arange(512) >= torch.randint(256, 512, (8, 1))).view(8, 1, 1, 512)


def resnet50_shapes() -> list[tuple[int, ...]]:
    shapes: list[tuple[int, ...]] = []

    def convolution(inputs: int, outputs: int, size: int) -> None:
        shapes.extend([(outputs, inputs, size, size), (outputs,), (outputs,)])

    convolution(3, 64, 7)
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            convolution(channels, width, 1)
            convolution(width, width, 3)
            convolution(width, 4 * width, 1)
            if block == 0:
                convolution(channels, 4 * width, 1)
            channels = 4 * width
    return [*shapes, (1000, channels), (1000,)]


def _model(dtype: torch.dtype) -> list[Tensor]:
    return [_random(*shape, dtype=dtype) for shape in resnet50_shapes()]


def _shift_labels(labels: Tensor) -> Tensor:
    shifted = torch.roll(labels, -1, 1)
    shifted[:, -1] = -100
    return shifted


def _roll(name: str, shape: Sequence[int], dtype: torch.dtype, *arguments: Any) -> Workload:
    def contrib_roll(x: Tensor) -> Any:
        from torch_npu.contrib.function import roll

        return roll(x, *arguments)

    return Workload(
        name,
        lambda: [_random(*shape, dtype=dtype)],
        lambda x: ak.roll(x, *arguments),
        lambda x: torch.roll(x, *arguments),
        substitute=contrib_roll if name.startswith("swin") else None,
    )


def _masked_fill(name: str, op: str, operands: Callable[[], Sequence[Tensor]], value: float) -> Workload:
    ours, twin = getattr(ak, op), getattr(Tensor, op)
    return Workload(
        name, operands, lambda x, mask: ours(x, mask, value), lambda x, mask: twin(x, mask, value)
    )


def _assign(name: str, operands: Callable[[], Sequence[Tensor]]) -> Workload:
    return Workload(name, operands, ak.assign, Tensor.copy_, reads_first=False)


WORKLOADS = [
    _roll("swin_early", (32, 56, 56, 96), f16, (-3, -3), (1, 2)),
    _roll("swin_late", (32, 14, 14, 384), f32, (3, 3), (1, 2)),
    Workload(
        "label_shift",
        lambda: [_random(64, 4096, dtype=i64)],
        lambda x: ak.roll(x, -1, 1, fill=-100),
        _shift_labels,
    ),
    _roll("mamba_state", (64, 5120, 4), bf16, -1, -1),
    _roll("flat_roll", (8388611,), f32, 12345),
    _masked_fill(
        "causal_mask",
        "masked_fill",
        lambda: [_random(4, 16, 512, 512, dtype=bf16), torch.ones(512, 512, dtype=torch.bool).triu(1)],
        -torch.inf,
    ),
    _masked_fill("padding_mask", "masked_fill_", lambda: [_random(8, 12, 512, 512), _padding_mask()], -1e4),
    Workload(
        "moe_groups",
        lambda: [_random(4096, 256), _mask(4096, 256)],
        lambda x, mask: ak.masked_fill(x, mask, 0.0, invert=True),
        lambda x, mask: x.masked_fill(~mask, 0.0),
    ),
    _masked_fill(
        "dropped_tokens", "masked_fill", lambda: [_random(65536, 8, dtype=i64), _mask(65536, 8)], -1
    ),
    _masked_fill(
        "embedding_rows", "masked_fill_", lambda: [_random(4096, 4096, dtype=bf16), _mask(4096, 1)], 0.0
    ),
    _assign("plain_copy", lambda: [_random(16777216), _random(16777216)]),
    _assign("master_weights", lambda: [_random(4096, 4096, dtype=bf16), _random(4096, 4096)]),
    _assign("transposed_cast", lambda: [_random(2048, 4096, dtype=bf16), _random(4096, 2048).T]),
    _assign(
        "kv_cache",
        lambda: [_random(4096, 8, 8, 128, dtype=bf16)[:2048, :4], _random(2048, 4, 8, 128, dtype=bf16)],
    ),
    Workload(
        "logits_cast",
        lambda: [_random(512, 32000, dtype=bf16)],
        lambda x: ak.cast(x, f32),
        lambda x: x.to(f32),
    ),
    Workload("plain_sub", lambda: [_random(8388608), _random(8388608)], ak.assign_sub, Tensor.sub_),
    Workload(
        "sgd_step",
        lambda: [_random(8388608), _random(8388608, dtype=bf16)],
        lambda var, value: ak.assign_sub(var, value, alpha=0.01),
        lambda var, value: var.sub_(value, alpha=0.01),
        exact=False,
    ),
    Workload("row_max", lambda: [_random(512, 32000), _random(512, 1)], ak.assign_sub, Tensor.sub_),
    Workload(
        "model_sync",
        lambda: [_model(bf16), _model(f32)],
        ak.foreach_assign,
        lambda refs, values: (torch._foreach_copy_(refs, values), refs)[1],
        reads_first=False,
    ),
    Workload(
        "model_step",
        lambda: [_model(f32), _model(f32)],
        lambda vars, values: ak.foreach_assign_sub(vars, values, alpha=0.01),
        lambda vars, values: (torch._foreach_sub_(vars, values, alpha=0.01), vars)[1],
        exact=False,
    ),
]


def tensors_in(value: Any) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [tensor for item in value for tensor in tensors_in(item)]


def minimum_traffic(workload: Workload, operands: Sequence[Any], result: Any) -> int:
    """Every distinct input byte read once, plus every output byte written once."""
    read = operands if workload.reads_first else operands[1:]
    return sum(tensor.nbytes for tensor in tensors_in([read, result]))
