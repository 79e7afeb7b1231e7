"""Calls that well-known models make, in their own shapes and strides, on tensors without data."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import ascend_kernels as ak

f16, bf16, f32, i64, u8 = torch.float16, torch.bfloat16, torch.float32, torch.int64, torch.uint8


class Layout(NamedTuple):
    kind: str
    model: str
    call: Callable[[], object]


def empty(*shape: int, dtype: torch.dtype = bf16) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def mask(*shape: int) -> Tensor:
    return empty(*shape, dtype=torch.bool)


def pack(view: Tensor, dtype: torch.dtype | None = None) -> Callable[[], object]:
    return partial(ak.assign, empty(*view.shape, dtype=dtype or view.dtype), view)


def unpack(view: Tensor, dtype: torch.dtype | None = None) -> Callable[[], object]:
    return partial(ak.assign, view, empty(*view.shape, dtype=dtype or view.dtype))


Calls = Iterator[tuple[str, Callable[[], object]]]


def transformer(batch: int, tokens: int, heads: int, kv_heads: int, head: int, vocabulary: int) -> Calls:
    hidden = heads * head
    split, merged = empty(batch, tokens, heads, head).transpose(1, 2), empty(batch, heads, tokens, head)
    scores = empty(batch, heads, tokens, tokens)
    yield "split heads", pack(split)
    yield "merge heads and cast", pack(merged.transpose(1, 2), f32)
    yield "transpose keys", pack(split.transpose(2, 3))
    yield "slice of fused QKV", pack(empty(batch, tokens, 3, heads, head)[:, :, 1].transpose(1, 2))
    yield "half of each head", partial(ak.assign, merged[..., : head // 2], split[..., head // 2 :])
    yield "rotate half", partial(ak.roll, merged, head // 2, -1)
    yield "alternate elements", pack(merged[..., ::2])
    yield (
        "repeat KV heads",
        pack(empty(batch, kv_heads, 1, tokens, head).expand(-1, -1, heads // kv_heads, -1, -1)),
    )
    yield "write a KV cache", unpack(empty(batch, kv_heads, 2 * tokens, head)[:, :, :tokens], f32)
    yield "causal mask", partial(ak.masked_fill, scores, mask(tokens, tokens), -torch.inf)
    yield "padding mask", partial(ak.masked_fill_, scores.float(), mask(batch, 1, 1, tokens), -1e4)
    yield "mask of tokens", partial(ak.masked_fill_, empty(batch, tokens, hidden), mask(batch, tokens, 1), 0)
    yield (
        "subtract row maxima",
        partial(ak.assign_sub, scores.float(), empty(batch, heads, tokens, 1, dtype=f32)),
    )
    yield "subtract a bias", partial(ak.assign_sub, empty(batch, tokens, hidden), empty(hidden))
    yield "shifted logits", pack(empty(batch, tokens, vocabulary)[:, :-1], f32)
    yield "shifted labels", partial(ak.roll, empty(batch, tokens, dtype=i64), -1, 1, fill=-100)
    yield "transpose a weight", pack(empty(4 * hidden, hidden, dtype=f32).T, bf16)
    yield "dense cast", partial(ak.cast, empty(batch, tokens, hidden), f32)
    yield (
        "dense update",
        partial(ak.assign_sub, empty(hidden, hidden, dtype=f32), empty(hidden, hidden), alpha=0.1),
    )
    yield "zero a slice", partial(ak.assign, merged[..., head // 2 :], 0)


def windows(batch: int, side: int, channels: int, window: int) -> Calls:
    x, count = empty(batch, side, side, channels, dtype=f16), side // window
    yield "shift windows", partial(ak.roll, x, (-(window // 2),) * 2, (1, 2))
    yield "cut windows", pack(x.view(batch, count, window, count, window, channels).transpose(2, 3))
    yield "merge patches", pack(x[:, ::2, 1::2])
    qkv = empty(batch * count**2, window**2, 3, channels // 32, 32, dtype=f16).permute(2, 0, 3, 1, 4)
    yield "slice of fused QKV", pack(qkv[0])
    yield "transpose keys", pack(qkv[1].transpose(2, 3))
    scores = empty(batch, count**2, channels // 32, window**2, window**2, dtype=f32)
    yield "window mask", partial(ak.masked_fill_, scores, mask(count**2, 1, window**2, window**2), -100)


def convolution(batch: int, channels: int, side: int) -> Calls:
    x = empty(batch, channels, side, side, dtype=f16)
    yield "to channels last", pack(x.permute(0, 2, 3, 1))
    yield "from channels last", pack(empty(batch, side, side, channels, dtype=f16).permute(0, 3, 1, 2), f32)
    yield "join channels", unpack(empty(batch, 2 * channels, side, side, dtype=f16)[:, channels:])
    yield "pad an image", unpack(empty(batch, channels, side + 2, side + 2, dtype=f16)[..., 1:-1, 1:-1])
    yield "subtract channel means", partial(ak.assign_sub, x, empty(channels, 1, 1, dtype=f16))
    yield "shift a spectrum", partial(ak.roll, x.float(), (side // 2, side // 2), (2, 3))


def images(batch: int, side: int, patch: int) -> Calls:
    count = side // patch
    yield "decode images", pack(empty(batch, side, side, 3, dtype=u8).permute(0, 3, 1, 2), f32)
    yield "cut patches", pack(empty(batch, 3, count, patch, count, patch).permute(0, 2, 4, 1, 3, 5))
    yield "crop images", pack(empty(batch, 3, side + 32, side + 32, dtype=u8)[..., 16:-16, 16:-16], f32)
    yield "shuffle pixels", pack(empty(batch, 3, 2, 2, side, side).permute(0, 1, 4, 2, 5, 3))


def sequence(batch: int, channels: int, frames: int) -> Calls:
    yield "transpose a sequence", pack(empty(batch, frames, channels).transpose(1, 2))
    yield "gate half", pack(empty(batch, frames, 2 * channels)[..., channels:])
    yield "roll a short state", partial(ak.roll, empty(8 * batch, channels, 4), -1, -1)
    yield "pad a sequence", unpack(empty(batch, channels, frames + 3)[..., 3:])


MODELS = {
    "GPT-2": (transformer, 8, 1024, 12, 12, 64, 50257),
    "BERT-large": (transformer, 32, 128, 16, 16, 64, 30522),
    "T5-base": (transformer, 16, 512, 12, 12, 64, 32128),
    "Qwen2.5-0.5B": (transformer, 2, 2048, 14, 2, 64, 151936),
    "Llama-3-8B": (transformer, 1, 4096, 32, 8, 128, 128256),
    "Phi-2": (transformer, 4, 333, 32, 32, 80, 51200),
    "Gemma-2B": (transformer, 2, 777, 8, 1, 256, 256000),
    "ViT-B": (transformer, 64, 197, 12, 12, 64, 1000),
    "CLIP text": (transformer, 16, 77, 8, 8, 64, 49408),
    "Whisper-small": (transformer, 2, 1500, 12, 12, 64, 51865),
    **{f"Swin-T stage {i + 1}": (windows, 64, 56 >> i, 96 << i, 7) for i in range(3)},
    **{f"Swin-B 384 stage {i + 1}": (windows, 8, 96 >> i, 128 << i, 12) for i in range(3)},
    **{f"ResNet-50 stage {i + 1}": (convolution, 32, 256 << i, 56 >> i) for i in range(4)},
    **{f"U-Net level {i + 1}": (convolution, 4, 320 << i, 64 >> i) for i in range(3)},
    **{f"YOLO level {i + 1}": (convolution, 8, 32 << 2 * i, 320 >> 2 * i) for i in range(3)},
    "ViT-B input": (images, 64, 224, 16),
    "ViT-L input": (images, 16, 336, 14),
    "CIFAR input": (images, 256, 32, 4),
    "Mamba-2.8B": (sequence, 4, 5120, 2048),
    "Conformer": (sequence, 16, 512, 375),
    "Whisper input": (sequence, 8, 80, 3000),
}


def layouts() -> Iterator[Layout]:
    return itertools.chain.from_iterable(
        (Layout(kind, model, call) for kind, call in calls(*sizes))
        for model, (calls, *sizes) in MODELS.items()
    )
