"""PyTorch on the CPU, with the contract's choice wherever PyTorch leaves a result undefined."""

import functools

import torch

from ascend_kernels._cases import rounding

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def _as_bits(x):
    return x.resolve_conj().resolve_neg().view(_BITS[x.element_size()])


def _float_to_integer(x, dtype):
    x = x.double().nan_to_num(0.0, 2.0**65, -(2.0**65)).trunc()
    if dtype == torch.uint64:
        high = (x - 2.0**63).clamp(0, 2.0**63 - 2048).long() + torch.iinfo(torch.int64).min
        low = x.clamp(-(2.0**63), 2.0**63 - 1024).long()
        return torch.where(x >= 2.0**64, -1, torch.where(x >= 2.0**63, high, low)).view(dtype)
    if dtype in (torch.int64, torch.uint32):
        held = x.clamp(-(2.0**63), 2.0**63 - 1024).long()
        return torch.where(x >= 2.0**63, 2**63 - 1, held).to(dtype)
    return x.clamp(-(2**31), 2**31 - 1).long().to(dtype)


def _round_stochastically(x, seed, place):
    return rounding.rounded(cast(x, torch.float32), seed, place)


def cast(x, dtype, *, rounding_seed=None):
    if rounding_seed is not None and x.dtype != dtype:
        return _round_stochastically(x, rounding_seed, 0)
    if x.dtype == dtype:
        return _as_bits(x).clone().view(dtype)
    if x.dtype == torch.bool:
        x = x.view(torch.uint8) != 0
    if x.is_complex() and not dtype.is_complex and dtype != torch.bool:
        x = x.real
    if x.is_floating_point() and not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool):
        return _float_to_integer(x, dtype)
    if x.dtype == torch.float64 and dtype == torch.float16:
        x = x.float()  # As on x86-64. On aarch64, PyTorch rounds just once.
    if dtype == torch.float8_e4m3fn:
        x = x.float().clamp(-448, 448)  # As torch 2.13 does. 2.7 overflows to NaN.
    return x.to(dtype)


def assign(ref, value, *, rounding_seed=None, place=0):
    if rounding_seed is not None and getattr(value, "dtype", None) != ref.dtype:
        value = _round_stochastically(torch.as_tensor(value).expand(ref.shape), rounding_seed, place)
    if not isinstance(value, torch.Tensor):
        return ref.fill_(value)
    value = cast(value, ref.dtype)
    if ref.is_complex() and ref.is_neg():
        # PyTorch's vector loop negates a complex zero to +0, and its scalar loop to -0.
        torch._neg_view(ref).copy_(torch.view_as_complex(-torch.view_as_real(value)))
        return ref
    if ref.dtype == torch.bool:
        ref.view(torch.uint8).copy_(value.view(torch.uint8))
        return ref
    return ref.copy_(value)


def assign_sub(var, value, *, alpha=1, **rounding):
    alpha = alpha.item() if isinstance(alpha, torch.Tensor) else alpha
    if (alpha == 1 and rounding.get("rounding_seed") is None) or not var.is_floating_point():
        return var.sub_(value, alpha=alpha)
    if not isinstance(value, torch.Tensor):
        value = torch.tensor(value, dtype=torch.float64)
    # Type promotion: only a float with dimensions keeps more precision than var has.
    promoted = not value.is_floating_point() or (value.dim() == 0 and var.dim() > 0)
    if promoted and rounding.get("rounding_seed") is None:
        value = value.to(var.dtype)
    return assign(var, var.float() - value.float() * torch.tensor(alpha, dtype=torch.float32), **rounding)


def assign_lerp(var, value, weight, **rounding):
    weight = torch.as_tensor(weight, dtype=torch.float32)
    difference = value.float() - var.float()
    if weight.abs() < 0.5:
        return assign(var, var.float() + weight * difference, **rounding)
    return assign(var, value.float() - (1 - weight) * difference, **rounding)


def assign_mul(var, factor, *, rounding_seed=None, place=0):
    if rounding_seed is None:
        return var.mul_(factor)
    return assign(var, var.float() * factor, rounding_seed=rounding_seed, place=place)


def masked_fill(x, mask, value, *, invert=False):
    """By way of an integer view, because PyTorch's own lacks fp8 and the wide unsigned types."""
    mask = (mask.view(torch.uint8) != 0) != invert
    fill = (
        cast(value, x.dtype) if isinstance(value, torch.Tensor) else torch.full((2,), value, dtype=x.dtype)[0]
    )
    return torch.where(mask, _as_bits(fill), _as_bits(x)).view(x.dtype)


def masked_fill_(x, mask, value, *, invert=False):
    return assign(x, masked_fill(x, mask, value, invert=invert))


def roll(x, shifts, dims=(), *, fill=None):
    rolled = torch.roll(_as_bits(x), shifts, dims).view(x.dtype)
    if fill is None:
        return rolled
    shifts, dims = ([each] if isinstance(each, int) else each for each in (shifts, dims))
    wrapped = torch.zeros(x.shape if dims else x.numel(), dtype=torch.bool)
    totals = [0] * wrapped.dim()
    for shift, dim in zip(shifts, dims or [0], strict=True):
        totals[dim] += shift
    for dim, total in enumerate(totals):
        wrapped.movedim(dim, 0)[slice(total) if total >= 0 else slice(total, None)] = True
    return masked_fill(rolled, wrapped.view(x.shape), fill)


def _each(op, destinations, values, *args, **kwargs):
    pairs = enumerate(zip(destinations, values, strict=True))
    return [op(*pair, *args, place=place, **kwargs) for place, pair in pairs]


foreach_assign = functools.partial(_each, assign)
foreach_assign_sub = functools.partial(_each, assign_sub)
foreach_assign_lerp = functools.partial(_each, assign_lerp)


def foreach_assign_mul(vars, factor, **rounding):
    return [assign_mul(var, factor, place=place, **rounding) for place, var in enumerate(vars)]
