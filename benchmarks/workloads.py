"""Calls from real training code, each beside its PyTorch twin.

KINDS are the twenty calls of the headline, which `resized` gives any size. WORKLOADS are the same calls at
fixed reference shapes. DENSE are small contiguous calls, and CLIFFS are the hardest layouts and dtypes.
TRAINING are calls that PyTorch has no single op for, and OPTIMISER those of an AdamW step with clipping.
BLOCK_CASTS have bitsandbytes' ops for their twins.
"""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import bitsandbytes
import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

import ascend_kernels as ak
from ascend_kernels._moment_codes import scales_shape, shape_of_rows

f16, bf16, f32, i64, u8 = torch.float16, torch.bfloat16, torch.float32, torch.int64, torch.uint8

Operands = Callable[..., Sequence[Any]]


class Workload(NamedTuple):
    name: str
    operands: Operands  # made on the default device; a kind's take a scale
    ours: Callable[..., Any]
    twin: Callable[..., Any]
    reads_first: bool = True  # false where the first operand is only written
    exact: bool = True  # false where the twin may round otherwise
    substitute: Callable[..., Any] | None = None  # what torch_npu recommends in the twin's place


def _random(*shape: int, dtype: torch.dtype = f32) -> Tensor:
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(min(50000, torch.iinfo(dtype).max), shape, dtype=dtype)


def _mask(*shape: int, density: float = 0.5) -> Tensor:
    return torch.rand(shape) < density


def _scaled(scale: float, *extents: int) -> list[int]:
    """Extents with about `scale` times the product. One shrinks only when those before it are down to 1."""
    scaled = []
    for extent in extents:
        scaled.append(max(1, round(extent * scale)))
        scale = scale * extent if extent * scale < 1 else 1
    return scaled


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


def qwen_shapes() -> list[tuple[int, ...]]:
    """Qwen2.5-0.5B's 290 parameters."""
    width, keys, hidden, vocabulary, layers = 896, 128, 4864, 151936, 24
    attention = [(width, width), (width,), (keys, width), (keys,), (keys, width), (keys,), (width, width)]
    layer = [*attention, (hidden, width), (hidden, width), (width, hidden), (width,), (width,)]
    return [(vocabulary, width), *layer * layers, (width,)]


def _model(scale: float, dtype: torch.dtype) -> list[Tensor]:
    return [_random(*_scaled(scale, *shape), dtype=dtype) for shape in resnet50_shapes()]


def _causal_scores(scale: float) -> list[Tensor]:
    batch, heads, queries = _scaled(scale, 4, 16, 512)
    future = torch.ones(queries, 512, dtype=torch.bool).triu(513 - queries)
    return [_random(batch, heads, queries, 512, dtype=bf16), future]


def _padded_scores(scale: float) -> list[Tensor]:
    heads, queries = _scaled(scale, 12, 512)
    padding = torch.arange(512) >= torch.randint(256, 512, (8, 1))
    return [_random(8, heads, queries, 512), padding.view(8, 1, 1, 512)]


def _transposed(scale: float) -> list[Tensor]:
    rows, columns = (64 * max(1, round(extent * scale**0.5 / 64)) for extent in (2048, 4096))
    return [_random(rows, columns, dtype=bf16), _random(columns, rows).T]


def _cache_and_entries(scale: float) -> list[Tensor]:
    (tokens,) = _scaled(scale, 2048)
    cache = _random(2 * tokens, 8, 8, 128, dtype=bf16)
    return [cache[:tokens, :4], _random(tokens, 4, 8, 128, dtype=bf16)]


def _rows(rows: int, *operands: tuple[tuple[int, ...], torch.dtype]) -> Operands:
    """Operands that share a first dimension, each given by the rest of its shape and its dtype."""

    def make(scale: float) -> list[Tensor]:
        (count,) = _scaled(scale, rows)
        return [
            _mask(count, *rest) if dtype == torch.bool else _random(count, *rest, dtype=dtype)
            for rest, dtype in operands
        ]

    return make


def _shift_labels(labels: Tensor) -> Tensor:
    shifted = torch.roll(labels, -1, 1)
    shifted[:, -1] = -100
    return shifted


def _roll(name: str, operands: Operands, *arguments: Any) -> Workload:
    def contrib_roll(x: Tensor) -> Any:
        from torch_npu.contrib.function import roll

        return roll(x, *arguments)

    return Workload(
        name,
        operands,
        lambda x: ak.roll(x, *arguments),
        lambda x: torch.roll(x, *arguments),
        substitute=contrib_roll if name.startswith("swin") else None,
    )


def _masked_fill(name: str, op: str, operands: Operands, value: float) -> Workload:
    ours, twin = getattr(ak, op), getattr(Tensor, op)
    return Workload(
        name, operands, lambda x, mask: ours(x, mask, value), lambda x, mask: twin(x, mask, value)
    )


def _assign(name: str, operands: Operands) -> Workload:
    return Workload(name, operands, ak.assign, Tensor.copy_, reads_first=False)


def _zero(name: str, view: Callable[[], Tensor]) -> Workload:
    return Workload(
        name, lambda: [view()], lambda x: ak.assign(x, 0), lambda x: x.fill_(0), reads_first=False
    )


def _cast(name: str, operands: Operands, dtype: torch.dtype) -> Workload:
    return Workload(name, operands, lambda x: ak.cast(x, dtype), lambda x: x.to(dtype))


def _assign_sub(name: str, operands: Operands) -> Workload:
    return Workload(name, operands, ak.assign_sub, Tensor.sub_)


def _foreach_assign(name: str, operands: Operands) -> Workload:
    def twin(refs: list[Tensor], values: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(refs, values)
        return refs

    return Workload(name, operands, ak.foreach_assign, twin, reads_first=False)


KINDS = [
    _roll("swin_early", lambda s: [_random(*_scaled(s, 32, 56), 56, 96, dtype=f16)], (-3, -3), (1, 2)),
    _roll("swin_late", lambda s: [_random(*_scaled(s, 32, 14), 14, 384)], (3, 3), (1, 2)),
    Workload("label_shift", _rows(64, ((4096,), i64)), lambda x: ak.roll(x, -1, 1, fill=-100), _shift_labels),
    _roll("mamba_state", _rows(64, ((5120, 4), bf16)), -1, -1),
    _roll("flat_roll", _rows(8388611, ((), f32)), 12345),
    _masked_fill("causal_mask", "masked_fill", _causal_scores, -torch.inf),
    _masked_fill("padding_mask", "masked_fill_", _padded_scores, -1e4),
    Workload(
        "moe_groups",
        _rows(4096, ((256,), f32), ((256,), torch.bool)),
        lambda x, mask: ak.masked_fill(x, mask, 0.0, invert=True),
        lambda x, mask: x.masked_fill(~mask, 0.0),
    ),
    _masked_fill("dropped_tokens", "masked_fill", _rows(65536, ((8,), i64), ((8,), torch.bool)), -1),
    _masked_fill("embedding_rows", "masked_fill_", _rows(4096, ((4096,), bf16), ((1,), torch.bool)), 0.0),
    _assign("plain_copy", _rows(16777216, ((), f32), ((), f32))),
    _assign("master_weights", _rows(4096, ((4096,), bf16), ((4096,), f32))),
    _assign("transposed_cast", _transposed),
    _assign("kv_cache", _cache_and_entries),
    _cast("logits_cast", _rows(512, ((32000,), bf16)), f32),
    _assign_sub("plain_sub", _rows(8388608, ((), f32), ((), f32))),
    Workload(
        "sgd_step",
        _rows(8388608, ((), f32), ((), bf16)),
        lambda var, value: ak.assign_sub(var, value, alpha=0.01),
        lambda var, value: var.sub_(value, alpha=0.01),
        exact=False,
    ),
    _assign_sub("row_max", _rows(512, ((32000,), f32), ((1,), f32))),
    _foreach_assign("model_sync", lambda s: [_model(s, bf16), _model(s, f32)]),
    Workload(
        "model_step",
        lambda s: [_model(s, f32), _model(s, f32)],
        lambda vars, values: ak.foreach_assign_sub(vars, values, alpha=0.01),
        lambda vars, values: (torch._foreach_sub_(vars, values, alpha=0.01), vars)[1],
        exact=False,
    ),
]


def at_scale(kind: Workload, scale: float) -> Workload:
    return kind._replace(operands=functools.partial(kind.operands, scale))


WORKLOADS = [at_scale(kind, 1) for kind in KINDS]


def resized(kind: Workload, working_set: int) -> Workload:
    """The kind at a shape where its operands and its result come to about so many bytes."""
    with torch.device("meta"):
        operands = kind.operands(1)
        distinct = {id(tensor): tensor.nbytes for tensor in tensors_in([operands, kind.twin(*operands)])}
    return at_scale(kind, working_set / sum(distinct.values()))


def _dense(size: str, count: int) -> list[Workload]:
    return [
        _assign(f"assign_{size}", lambda: [_random(count, dtype=f16), _random(count, dtype=f16)]),
        _cast(f"cast_{size}", lambda: [_random(count, dtype=f16)], f32),
        _assign_sub(f"assign_sub_{size}", lambda: [_random(count, dtype=f16), _random(count, dtype=f16)]),
        _masked_fill(
            f"masked_fill_{size}", "masked_fill_", lambda: [_random(count, dtype=f16), _mask(count)], -1.0
        ),
    ]


DENSE = _dense("64k", 1 << 15) + _dense("1m", 1 << 19)


def _view_and_value(shape: Sequence[int], index: Any, dtype: torch.dtype = f16) -> Operands:
    def make() -> list[Tensor]:
        view = _random(*shape, dtype=dtype)[index]
        return [view, _random(*view.shape, dtype=dtype)]

    return make


_EVEN, _ODD = slice(0, None, 2), slice(1, None, 2)

CLIFFS = [
    _zero("zero_alternate", lambda: _random(1 << 20, dtype=f16)[::2]),
    _zero("zero_channel", lambda: _random(16, 224, 224, 3, dtype=f16)[..., 0]),
    _zero("zero_column", lambda: _random(32768, 128, dtype=u8)[:, 5]),
    _assign("rope_assign", _view_and_value((2, 1024, 12, 64), (..., _ODD))),
    _assign_sub("rope_sub", _view_and_value((2, 1024, 12, 64), (..., _EVEN))),
    _assign("upsample", _view_and_value((8, 64, 112, 112), (..., _EVEN, _EVEN), u8)),
    _assign("rows_of_2", _view_and_value((1 << 18, 4), (..., slice(2)))),
    _assign("rows_of_8", _view_and_value((1 << 16, 16), (..., slice(8)))),
    _foreach_assign(
        "stack_columns",
        lambda: [list(_random(4096, 64, dtype=f16).unbind(1)), [_random(4096, dtype=f16) for _ in range(64)]],
    ),
    _roll("permuted_roll", lambda: [_random(8, 3, 224, 224, dtype=u8).permute(0, 2, 3, 1)], 12345),
    _cast("from_float64", lambda: [_random(1 << 20, dtype=torch.float64)], f32),
    _cast("to_float8", lambda: [_random(1 << 22, dtype=bf16)], torch.float8_e4m3fn),
]


# Layouts that are easy for a chip, but that the cpu back end has to take care over.
HOST_CLIFFS = [
    _assign_sub("sub_alternate", _view_and_value((8, 64, 112, 112), (..., _EVEN, _EVEN), f32)),
    _assign_sub("sub_corner", _view_and_value((64, 128, 128), (..., slice(64), slice(64)), f32)),
    _assign(
        "split_heads",
        lambda: [_random(8, 12, 512, 64, dtype=bf16), _random(8, 512, 12, 64, dtype=bf16).transpose(1, 2)],
    ),
]


def _round_by_hand(x: Tensor) -> Tensor:
    """Stochastic rounding in four ops, as optimisers write it."""
    bits = torch.randint_like(x, 1 << 16, dtype=torch.int32)
    return bits.add_(x.view(torch.int32)).bitwise_and_(-(1 << 16)).view(f32).to(bf16)


TRAINING = [
    Workload(
        "moving_average",
        lambda: [_random(1 << 23), _random(1 << 23, dtype=bf16)],
        lambda average, weights: ak.assign_lerp(average, weights, 0.01),
        lambda average, weights: average.lerp_(weights.float(), 0.01),
        exact=False,
    ),
    Workload(
        "stochastic_cast",
        lambda: [_random(1 << 23)],
        lambda x: ak.cast(x, bf16, rounding_seed=1),
        _round_by_hand,
        exact=False,
    ),
]


def _qwen(scale: float, dtype: torch.dtype) -> list[Tensor]:
    return [_random(*_scaled(scale, *shape), dtype=dtype) for shape in qwen_shapes()]


_ADAMW = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.01, "maximize": False}


def _adamw(name: str, dtype: torch.dtype) -> Workload:
    def operands(scale: float) -> list[list[Tensor]]:
        params, grads, exp_avgs, roots = (_qwen(scale, dtype) for _ in range(4))
        steps = [torch.full((), 1000.0) for _ in params]
        return [params, grads, exp_avgs, [each.square_().add_(1) for each in roots], steps]

    def ours(*lists: list[Tensor]) -> Any:
        ak.foreach_adamw(*lists, rounding_seed=1, **_ADAMW)
        return lists[0], *lists[2:4]

    def twin(*lists: list[Tensor]) -> Any:
        torch._fused_adamw_(*lists[:4], [], lists[4], amsgrad=False, **_ADAMW)
        return lists[0], *lists[2:4]

    return Workload(name, operands, ours, twin, exact=False)


# Each takes a scale. At 1, the first needs 8 GB.
OPTIMISER = [
    _adamw("adamw_fp32", f32),
    _adamw("adamw_bf16", bf16),  # Only ours rounds stochastically.
    Workload(
        "clip_gradients",
        lambda scale: [_qwen(scale, f32), torch.full((), 0.9999)],
        ak.foreach_assign_mul,
        lambda grads, factor: (torch._foreach_mul_(grads, factor), grads)[1],
    ),
]


def _adamw_8bit() -> Workload:
    """The twin is PyTorch's fused step, on bf16 moments of its own."""
    moments = WeakTensorKeyDictionary()

    def operands(scale: float) -> list[list[Tensor]]:
        params, grads = _qwen(scale, bf16), _qwen(scale, bf16)
        codes = ([torch.zeros(each.shape, dtype=u8) for each in params] for _ in range(2))
        blocks = [scales_shape(each.shape) or shape_of_rows(each.shape, 0) for each in params]
        steps = [torch.full((), 1000.0) for _ in params]
        return [params, grads, *codes, [torch.zeros(shape, dtype=u8) for shape in blocks], steps]

    def ours(*lists: list[Tensor]) -> Any:
        ak.foreach_adamw_8bit(*lists, rounding_seed=1, **_ADAMW)
        return lists[0], *lists[2:5]

    def twin(params: list[Tensor], grads: list[Tensor], *rest: list[Tensor]) -> Any:
        if params[0] not in moments:
            moments[params[0]] = [list(map(torch.zeros_like, params)) for _ in range(2)]
        torch._fused_adamw_(params, grads, *moments[params[0]], [], rest[-1], amsgrad=False, **_ADAMW)
        return params

    return Workload("adamw_8bit", operands, ours, twin, exact=False)


ADAMW_8BIT = _adamw_8bit()

# Without Triton, bitsandbytes would try and fail to compile its generic forms at every call.
bitsandbytes_stance = functools.partial(
    torch.compiler.set_stance, "default" if importlib.util.find_spec("triton") else "force_eager"
)


def _block_cast(name: str, operands: Operands, *arguments: Any) -> Workload:
    def twin(*tensors: Tensor) -> Any:
        with bitsandbytes_stance():
            return getattr(torch.ops.bitsandbytes, name)(*tensors, *arguments)

    return Workload(
        name,
        operands,
        lambda *tensors: getattr(ak, name)(*tensors, *arguments),
        twin,
        exact=name.startswith("dequantize"),
    )


def _codes(count: int) -> Tensor:
    return _random(count, dtype=u8)


def _code() -> Tensor:
    with torch.device("cpu"):
        code = bitsandbytes.functional.create_dynamic_map()
    return code.to(torch.get_default_device())


_LAYER, _WEIGHTS = (4096, 4096), 1 << 24

# The block sizes are those of transformers' 4-bit layers, and of bitsandbytes' 8-bit optimisers.
BLOCK_CASTS = [
    _block_cast("quantize_4bit", lambda: [_random(*_LAYER, dtype=bf16)], 64, "nf4", u8),
    _block_cast(
        "dequantize_4bit", lambda: [_codes(_WEIGHTS // 2), _random(_WEIGHTS // 64)], 64, "nf4", _LAYER, bf16
    ),
    _block_cast("quantize_blockwise", lambda: [_random(_WEIGHTS), _code()], 256),
    _block_cast(
        "dequantize_blockwise", lambda: [_codes(_WEIGHTS), _random(_WEIGHTS // 256), _code()], 256, f32
    ),
]


def tensors_in(value: Any) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [tensor for item in value for tensor in tensors_in(item)]


def minimum_traffic(workload: Workload, operands: Sequence[Any], result: Any) -> int:
    """Every distinct input byte read once, plus every output byte written once."""
    read = operands if workload.reads_first else operands[1:]
    return sum(tensor.nbytes for tensor in tensors_in([read, result]))
