"""The operators as typed functions. Each is one call of its `torch.ops.ascend_kernels` namesake."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

# Importing an op's module registers it.
import ascend_kernels._ops.adamw
import ascend_kernels._ops.adamw_8bit
import ascend_kernels._ops.assign
import ascend_kernels._ops.assign_lerp
import ascend_kernels._ops.assign_mul
import ascend_kernels._ops.assign_sub
import ascend_kernels._ops.block_casts
import ascend_kernels._ops.cast
import ascend_kernels._ops.masked_fill
import ascend_kernels._ops.roll  # noqa: F401
from ascend_kernels._compat import internals
from ascend_kernels._torch import library

__all__ = [
    "assign",
    "assign_lerp",
    "assign_mul",
    "assign_sub",
    "cast",
    "dequantize_4bit",
    "dequantize_blockwise",
    "foreach_adamw",
    "foreach_adamw_8bit",
    "foreach_assign",
    "foreach_assign_lerp",
    "foreach_assign_mul",
    "foreach_assign_sub",
    "masked_fill",
    "masked_fill_",
    "quantize_4bit",
    "quantize_blockwise",
    "roll",
]

_Tensors = TypeVar("_Tensors", bound=Iterable[Tensor])


def _ops() -> Any:
    """Dynamo knows the ops by their place in `torch.ops`. Any other caller skips that layer of Python."""
    return torch.ops.ascend_kernels if is_dynamo_compiling() else library.ENTRIES


def _listed(given: Any) -> Any:
    """Return an iterable's members, such as those of `model.parameters()`, as `torch.ops` takes them."""
    if isinstance(given, (list, tuple, Tensor, torch.fx.Proxy)) or not isinstance(given, Iterable):
        return given
    return list(given)


def _update_list(name: str, destinations: Any, *others: Any, **scalars: Any) -> Any:
    members = _listed(destinations)
    scalars = {key: _scalar(name, key, given, members) for key, given in scalars.items()}
    getattr(_ops(), name)(members, *[_listed(each) for each in others], **scalars)
    return members if members is not destinations and isinstance(destinations, Iterator) else destinations


def _scalar(op: str, name: str, given: Any, beside: Any = None) -> Any:
    """Unwrap what PyTorch's own functions take for a number, and `torch.ops` does not.

    A 0-d tensor stays one if the op can read it `beside` that tensor or list.
    """
    if given is None or type(given) in (int, float):
        return given
    if not isinstance(given, Tensor):
        # Under torch.compile, a NumPy scalar is an array.
        return given.item() if isinstance(given, (numpy.generic, numpy.ndarray)) else given
    if given.dim() or given.requires_grad:
        raise TypeError(f"{op}: {name} must be a number, or a 0-d tensor that does not require grad")
    first = beside[0] if isinstance(beside, (list, tuple)) and beside else beside
    readable = isinstance(first, Tensor) and (given.is_cpu or given.device == first.device)
    return given if readable or internals.is_jit_tracing() else given.item()  # A trace would freeze item().


def assign(ref: Tensor, value: Tensor | complex, *, rounding_seed: int | Tensor | None = None) -> Tensor:
    """Write `value` into `ref`, as `ref.copy_(value)` or `ref.fill_(value)` does, and return `ref`.

    Args:
        ref: The destination, with any strides.
        value: A number, or a tensor that broadcasts to `ref`. Another dtype is converted in the same pass.
        rounding_seed: Round to a bfloat16 `ref` stochastically, as `cast` describes.

    Raises:
        RuntimeError: In grad mode, if an operand requires grad. Update parameters under `torch.no_grad()`.
    """
    _ops().assign(ref, value, rounding_seed=_scalar("assign", "rounding_seed", rounding_seed, ref))
    return ref


def assign_sub(
    var: Tensor,
    value: Tensor | complex,
    *,
    alpha: float | Tensor = 1,
    rounding_seed: int | Tensor | None = None,
) -> Tensor:
    """Subtract `alpha * value` from `var`, as `var.sub_(value, alpha=alpha)` does, and return `var`.

    Args:
        var: The destination, with any strides. Integers wrap.
        value: A number, or a tensor that broadcasts to `var`.
        alpha: A float other than 1 is applied in fp32, and the result is rounded once to `var`'s dtype.
            The kernel reads a 0-d float32 tensor itself, so a captured or compiled step follows its changes.
        rounding_seed: Round to a bfloat16 `var` stochastically, as `cast` describes.

    Raises:
        RuntimeError: In grad mode, if an operand requires grad. Update parameters under `torch.no_grad()`.
    """
    alpha = _scalar("assign_sub", "alpha", alpha, var)
    seed = _scalar("assign_sub", "rounding_seed", rounding_seed, var)
    _ops().assign_sub(var, value, alpha=alpha, rounding_seed=seed)
    return var


def assign_lerp(
    var: Tensor, value: Tensor, weight: float | Tensor, *, rounding_seed: int | Tensor | None = None
) -> Tensor:
    """Add `weight * (value - var)` to `var`, and return `var`: one step of a moving average.

    It computes in fp32, and rounds once to `var`'s dtype.

    Args:
        var: The average: float16, bfloat16 or float32, with any strides.
        value: A tensor of any of those dtypes that broadcasts to `var`.
        weight: A number, such as `1 - decay`, or a 0-d tensor, which is read as `assign_sub`'s alpha is.
        rounding_seed: Round to a bfloat16 `var` stochastically, as `cast` describes.

    Raises:
        RuntimeError: In grad mode, if an operand requires grad. Update parameters under `torch.no_grad()`.
    """
    weight = _scalar("assign_lerp", "weight", weight, var)
    seed = _scalar("assign_lerp", "rounding_seed", rounding_seed, var)
    _ops().assign_lerp(var, value, weight, rounding_seed=seed)
    return var


def assign_mul(var: Tensor, factor: float | Tensor, *, rounding_seed: int | Tensor | None = None) -> Tensor:
    """Multiply `var` by `factor`, as `var.mul_(factor)` does, and return `var`.

    Args:
        var: The destination: float16, bfloat16 or float32, with any strides.
        factor: A number, or a 0-d tensor, which is read as `assign_sub`'s alpha is.
        rounding_seed: Round to a bfloat16 `var` stochastically, as `cast` describes.

    Raises:
        RuntimeError: In grad mode, if an operand requires grad. Update parameters under `torch.no_grad()`.
    """
    factor = _scalar("assign_mul", "factor", factor, var)
    seed = _scalar("assign_mul", "rounding_seed", rounding_seed, var)
    _ops().assign_mul(var, factor, rounding_seed=seed)
    return var


def cast(x: Tensor, dtype: torch.dtype, *, rounding_seed: int | Tensor | None = None) -> Tensor:
    """Return a copy of `x` in `dtype`, as `x.to(dtype, copy=True)` does. Differentiable.

    A dense `x` keeps its memory format. Floats round to nearest even, and truncate into integers.

    Args:
        x: A tensor of any dtype.
        dtype: The result's.
        rounding_seed: An integer or a 0-d int64 tensor, for a bfloat16 result. Each element then rounds up
            with a probability that makes it right on average. Give each call a seed of its own.
    """
    result: Tensor = _ops().cast(x, dtype, rounding_seed=_scalar("cast", "rounding_seed", rounding_seed, x))
    return result


def masked_fill(x: Tensor, mask: Tensor, value: Tensor | complex, *, invert: bool = False) -> Tensor:
    """Return a copy of `x` with `value` where `mask` is true, as `x.masked_fill(mask, value)` does.

    Differentiable in `x` and in a tensor `value`.

    Args:
        x: The elements to keep. It broadcasts against `mask`.
        mask: A bool tensor.
        value: A number or a 0-d tensor. One on the NPU is read there, without a host synchronisation.
        invert: Fill where `mask` is false instead, without computing `~mask`.
    """
    result: Tensor = _ops().masked_fill(x, mask, value, invert=invert)
    return result


def masked_fill_(x: Tensor, mask: Tensor, value: Tensor | complex, *, invert: bool = False) -> Tensor:
    """Do `masked_fill` in place, and return `x`. `mask` must broadcast to `x`. Differentiable."""
    _ops().masked_fill_(x, mask, value, invert=invert)
    return x


def roll(
    x: Tensor,
    shifts: int | Sequence[int],
    dims: int | Sequence[int] | None = (),
    *,
    fill: complex | None = None,
) -> Tensor:
    """Return `x` rolled along `dims`, as `torch.roll` does, in one launch. Differentiable.

    Args:
        x: A tensor of any dtype.
        shifts: How far elements move towards higher indices, for each of `dims`.
        dims: The dims to roll. With none, one shift rolls the flattened tensor.
        fill: A number to take the place of every element that would wrap round. A repeated dim's shifts
            are summed first, and a shift of at least the dim's size fills everything.

    Example:
        >>> roll(torch.tensor([1, 2, 3]), -1, 0, fill=-100)
        tensor([   2,    3, -100])
    """
    result: Tensor = _ops().roll(x, shifts, () if dims is None else dims, fill=_scalar("roll", "fill", fill))
    return result


def foreach_assign(
    refs: _Tensors, values: Iterable[Tensor], *, rounding_seed: int | Tensor | None = None
) -> _Tensors:
    """Do `assign` on each pair in turn, many to a launch, as `torch._foreach_copy_` does. Returns `refs`.

    Members may differ in shape, strides and dtype. A bad member is refused before any is written.
    An iterator comes back as a list.
    """
    result: _Tensors = _update_list("foreach_assign", refs, values, rounding_seed=rounding_seed)
    return result


def foreach_assign_sub(
    vars: _Tensors,
    values: Iterable[Tensor],
    *,
    alpha: float | Tensor = 1,
    rounding_seed: int | Tensor | None = None,
) -> _Tensors:
    """Do `assign_sub` on each pair in turn, many to a launch, as `torch._foreach_sub_` does. Returns `vars`.

    Members may differ in shape, strides and dtype. A bad member is refused before any is written.
    An iterator comes back as a list.
    """
    result: _Tensors = _update_list(
        "foreach_assign_sub", vars, values, alpha=alpha, rounding_seed=rounding_seed
    )
    return result


def foreach_assign_lerp(
    vars: _Tensors,
    values: Iterable[Tensor],
    weight: float | Tensor,
    *,
    rounding_seed: int | Tensor | None = None,
) -> _Tensors:
    """Do `assign_lerp` on each pair in turn, many to a launch. Returns `vars`.

    Members may differ in shape, strides and dtype. A bad member is refused before any is written.
    An iterator comes back as a list.
    """
    result: _Tensors = _update_list(
        "foreach_assign_lerp", vars, values, weight=weight, rounding_seed=rounding_seed
    )
    return result


def foreach_assign_mul(
    vars: _Tensors, factor: float | Tensor, *, rounding_seed: int | Tensor | None = None
) -> _Tensors:
    """Do `assign_mul` on each in turn, many to a launch, as `torch._foreach_mul_` does. Returns `vars`.

    Members may differ in shape, strides and dtype. A bad member is refused before any is written.
    An iterator comes back as a list.
    """
    result: _Tensors = _update_list("foreach_assign_mul", vars, factor=factor, rounding_seed=rounding_seed)
    return result


def foreach_adamw(
    params: _Tensors,
    grads: Iterable[Tensor],
    exp_avgs: Iterable[Tensor],
    exp_avg_sqs: Iterable[Tensor],
    steps: Iterable[Tensor],
    *,
    lr: float | Tensor,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    maximize: bool = False,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    rounding_seed: int | None = None,
) -> _Tensors:
    """Do one step of AdamW in one pass, as `torch._fused_adamw_` does, and return `params`.

    It writes `params` and both moments. To train a model, use `ak.optim.AdamW`.

    Args:
        params: float16, bfloat16 or float32 tensors.
        grads: Each has its parameter's dtype, or is bfloat16 beside float32.
        exp_avgs: The first moments. A parameter's two moments both have its dtype, or are both float32.
        exp_avg_sqs: The second moments.
        steps: A 0-d float32 tensor for each parameter, on its device, that already counts this step.
        lr: A number, or a 0-d tensor that the kernel reads.
        grad_scale: A 0-d float32 tensor by which the gradients are divided.
        found_inf: A 0-d float32 tensor. Unless it is 0, nothing is written.
        rounding_seed: Round each bfloat16 result stochastically. The random bits also depend on the step, so
            one seed serves a whole run.

    Raises:
        RuntimeError: In grad mode, if an operand requires grad. Update parameters under `torch.no_grad()`.
    """
    name, members = "foreach_adamw", _listed(params)
    _ops().foreach_adamw(
        members,
        _listed(grads),
        _listed(exp_avgs),
        _listed(exp_avg_sqs),
        _listed(steps),
        lr=_scalar(name, "lr", lr, members),
        beta1=_scalar(name, "beta1", beta1),
        beta2=_scalar(name, "beta2", beta2),
        eps=_scalar(name, "eps", eps),
        weight_decay=_scalar(name, "weight_decay", weight_decay),
        maximize=maximize,
        grad_scale=grad_scale,
        found_inf=found_inf,
        rounding_seed=_scalar(name, "rounding_seed", rounding_seed),
    )
    return members if isinstance(params, Iterator) else params


def foreach_adamw_8bit(
    params: _Tensors,
    grads: Iterable[Tensor],
    exp_avg_codes: Iterable[Tensor],
    exp_avg_sq_codes: Iterable[Tensor],
    scales: Iterable[Tensor],
    steps: Iterable[Tensor],
    *,
    lr: float | Tensor,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    maximize: bool = False,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    rounding_seed: int | None = None,
) -> _Tensors:
    """Do one step of `foreach_adamw` on moments of 8 bits each, and return `params`.

    State that is all zeros stands for moments of zero. To train a model, use `ak.optim.AdamW8bit`.

    Args:
        exp_avg_codes: The first moments, as uint8 of each parameter's shape.
        exp_avg_sq_codes: The second moments, likewise.
        scales: One uint8 for each block of 16 in a row. All its dims but the last are the parameter's first
            ones, which count the rows. The last counts a row's blocks, of which the final one may be partial.
        rounding_seed: Round a bfloat16 parameter stochastically. The moments always are.
    """
    name, members = "foreach_adamw_8bit", _listed(params)
    _ops().foreach_adamw_8bit(
        members,
        _listed(grads),
        _listed(exp_avg_codes),
        _listed(exp_avg_sq_codes),
        _listed(scales),
        _listed(steps),
        lr=_scalar(name, "lr", lr, members),
        beta1=_scalar(name, "beta1", beta1),
        beta2=_scalar(name, "beta2", beta2),
        eps=_scalar(name, "eps", eps),
        weight_decay=_scalar(name, "weight_decay", weight_decay),
        maximize=maximize,
        grad_scale=grad_scale,
        found_inf=found_inf,
        rounding_seed=_scalar(name, "rounding_seed", rounding_seed),
    )
    return members if isinstance(params, Iterator) else params


def quantize_4bit(
    x: Tensor, blocksize: int, quant_type: str, quant_storage: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Return `x` as 4-bit codes in one column, two to a byte, and each block's largest magnitude.

    Args:
        x: float16, bfloat16 or float32. Blocks run through it in row-major order.
        blocksize: A power of two from 32 to 4096.
        quant_type: "nf4" or "fp4".
        quant_storage: The dtype that the packed bytes are viewed as, usually `torch.uint8`.
    """
    packed, absmax = _ops().quantize_4bit(x, blocksize, quant_type, quant_storage)
    return packed, absmax


def dequantize_4bit(
    packed: Tensor,
    absmax: Tensor,
    blocksize: int,
    quant_type: str,
    shape: Sequence[int],
    dtype: torch.dtype,
    *,
    nested_absmax: Tensor | None = None,
    nested_code: Tensor | None = None,
    nested_offset: Tensor | None = None,
) -> Tensor:
    """Return the tensor of `shape` and `dtype` that the results of `quantize_4bit` stand for.

    With the three `nested_` tensors, `absmax` holds 8-bit codes, and the scales are
    `dequantize_blockwise(absmax, nested_absmax, nested_code, 256, torch.float32) + nested_offset`.
    """
    result: Tensor = _ops().dequantize_4bit(
        packed,
        absmax,
        blocksize,
        quant_type,
        shape,
        dtype,
        nested_absmax=nested_absmax,
        nested_code=nested_code,
        nested_offset=nested_offset,
    )
    return result


def quantize_blockwise(x: Tensor, code: Tensor, blocksize: int) -> tuple[Tensor, Tensor]:
    """Return a uint8 index into `code` for each element of `x`, and each block's largest magnitude.

    Args:
        x: float16, bfloat16 or float32. Blocks run through it in row-major order.
        code: 256 float32 values in ascending order. An element over its block's absmax takes the nearest.
        blocksize: From 1 to 4096. Only a power of two from 32 is fast.
    """
    codes, absmax = _ops().quantize_blockwise(x, code, blocksize)
    return codes, absmax


def dequantize_blockwise(
    codes: Tensor, absmax: Tensor, code: Tensor, blocksize: int, dtype: torch.dtype
) -> Tensor:
    """Return `code[codes]` times each block's `absmax`, in `dtype`. It undoes `quantize_blockwise`."""
    result: Tensor = _ops().dequantize_blockwise(codes, absmax, code, blocksize, dtype)
    return result
