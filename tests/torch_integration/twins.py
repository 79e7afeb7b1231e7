"""The `ak.` functions, written with PyTorch's own ops."""

import collections

import torch

import references


def assign(ref, value):
    return ref.copy_(value) if isinstance(value, torch.Tensor) else ref.fill_(value)


def assign_sub(var, value, *, alpha=1, rounding_seed=None):
    if rounding_seed is not None:
        return references.assign_sub(var, value, alpha=alpha, rounding_seed=rounding_seed)
    return var.sub_(value, alpha=alpha)


def assign_lerp(var, value, weight):
    return var.add_(weight * (value - var))


def assign_mul(var, factor):
    return var.mul_(factor)


def foreach_assign_mul(vars, factor):
    return [assign_mul(var, factor) for var in vars]


def cast(x, dtype):
    return x.to(dtype, copy=True)


def masked_fill(x, mask, value, *, invert=False):
    return x.masked_fill(~mask if invert else mask, value)


def masked_fill_(x, mask, value, *, invert=False):
    return x.masked_fill_(~mask if invert else mask, value)


def roll(x, shifts, dims=(), *, fill=None):
    if fill is None:
        return torch.roll(x, shifts, dims)
    if dims == ():
        return roll(x.reshape(-1), shifts, 0, fill=fill).reshape(x.shape)
    totals = collections.Counter()
    for shift, dim in [(shifts, dims)] if isinstance(dims, int) else zip(shifts, dims, strict=True):
        totals[dim % x.dim()] += shift
    for dim, shift in totals.items():
        source = torch.arange(x.shape[dim]).view(-1, *[1] * (x.dim() - dim - 1)) - shift
        x = torch.roll(x, shift, dim).masked_fill((source < 0) | (source >= x.shape[dim]), fill)
    return x


def foreach_assign(refs, values):
    return [assign(ref, value) for ref, value in zip(refs, values, strict=True)]


def foreach_assign_sub(vars, values, *, alpha=1):
    return [assign_sub(var, value, alpha=alpha) for var, value in zip(vars, values, strict=True)]


def foreach_assign_lerp(vars, values, weight):
    return [assign_lerp(var, value, weight) for var, value in zip(vars, values, strict=True)]
