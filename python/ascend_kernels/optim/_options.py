"""The options that AdamW accepts in a group. A scheduler may change a group, so each step checks it again."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

DTYPES = (torch.float32, torch.bfloat16, torch.float16)

_STATE_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_LARGEST = torch.finfo(torch.float32).max


def number(name: str, given: Any) -> float:
    """Return an option that the host must know, such as a beta."""
    if type(given) is float:
        return given
    if isinstance(given, numbers.Real) or (isinstance(given, Tensor) and given.is_cpu and given.numel() == 1):
        return float(given)
    raise TypeError(f"AdamW: {name} must be a number, not {given!r}")


def seed(owner: str, given: Any) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, numbers.Integral):
        raise TypeError(f"{owner}: rounding_seed must be an integer or None, not {given!r}")
    return operator.index(given)


def wrapped(integer: int) -> int:
    """Return the int64 that equals `integer` modulo 2^64."""
    return (integer + 2**63) % 2**64 - 2**63


def state_dtype(given: Any) -> torch.dtype | None:
    """Return the moments' dtype. A config or a checkpoint gives it by name."""
    if given is None:
        return None
    if dtype := _STATE_DTYPES.get(str(given).lower().removeprefix("torch.")):
        return dtype
    raise ValueError(f"AdamW: state_dtype must be torch.float32, torch.bfloat16 or None, not {given!r}")


def max_norm(given: Any) -> float | None:
    if given is None:
        return None
    value = number("max_grad_norm", given)
    if not value > 0:
        raise ValueError(f"AdamW: max_grad_norm must be positive, or None not to clip, but is {value}")
    return value


def plain(option: Any) -> Any:
    """Return an option in the types that `weights_only=True` and torch.distributed.checkpoint accept."""
    if isinstance(option, numpy.generic | numpy.ndarray):
        return option.tolist()
    if isinstance(option, torch.dtype):
        return str(option).removeprefix("torch.")
    if isinstance(option, Sequence) and not isinstance(option, str | bytes):
        return (list if isinstance(option, list) else tuple)(map(plain, option))
    return option


def _not_negative(name: str, given: Any, start: float = 0.0) -> float:
    value = number(name, given)
    # A schedule that falls from `start` to zero may overshoot by a rounding error.
    if not -max(1e-5 * start, 1e-12) <= value <= _LARGEST:
        raise ValueError(f"AdamW: {name} must be finite and not negative, but is {value}")
    return max(value, 0.0)


def _rate(group: dict[str, Any]) -> float | Tensor:
    rate = group["lr"]
    if isinstance(rate, Tensor):
        if rate.numel() != 1 or not rate.is_floating_point():
            raise ValueError(f"AdamW: a tensor lr must hold one float, not {rate.numel()} of {rate.dtype}")
        rate = rate.detach().reshape(())
        if not rate.is_cpu:  # Reading it would wait for the device.
            return rate
    return _not_negative("lr", rate, float(group.get("initial_lr", 0.0)))


def keywords(group: dict[str, Any]) -> dict[str, Any]:
    """Check a group's options, and return them as the operator's keywords."""
    for name in "amsgrad", "differentiable":
        if group.get(name):
            raise ValueError(f"AdamW: {name}=True is not supported")
    if group.get("max_grad_norm") is not None:
        raise ValueError(
            "AdamW: max_grad_norm spans all parameters, so a group cannot set it. Under "
            "ZeroRedundancyOptimizer, which gives each rank only some of them, call "
            "torch.nn.utils.clip_grad_norm_. Anywhere else, pass it to the constructor"
        )
    state_dtype(group["state_dtype"])
    if not hasattr(group["betas"], "__len__") or len(group["betas"]) != 2:
        raise ValueError(f"AdamW: betas must be two numbers, not {group['betas']!r}")
    beta1, beta2 = (number("each of betas", each) for each in group["betas"])
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise ValueError(f"AdamW: betas must be at least 0 and less than 1, but are {beta1} and {beta2}")
    weight_decay = _not_negative("weight_decay", group["weight_decay"])
    if weight_decay and not group.get("decoupled_weight_decay", True):
        raise ValueError("AdamW: decoupled_weight_decay=False is not supported")
    rounding_seed = seed("AdamW", group["rounding_seed"])
    return {
        "lr": _rate(group),
        "beta1": beta1,
        "beta2": beta2,
        "eps": _not_negative("eps", group["eps"]),
        "weight_decay": weight_decay,
        "maximize": bool(group["maximize"]),
        "rounding_seed": None if rounding_seed is None else wrapped(rounding_seed),
    }
