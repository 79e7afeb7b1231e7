"""What AdamW accepts in a parameter group. A scheduler may change a group, so each step checks it again."""

import numbers
import operator
from typing import Any

import torch
from torch import Tensor

DTYPES = (torch.float32, torch.bfloat16, torch.float16)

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


def _not_negative(name: str, given: Any) -> float:
    value = number(name, given)
    if not 0 <= value <= _LARGEST:
        raise ValueError(f"AdamW: {name} must be finite and not negative, but is {value}")
    return value


def _rate(given: Any) -> float | Tensor:
    if not isinstance(given, Tensor):
        return _not_negative("lr", given)
    if given.numel() != 1 or not given.is_floating_point():
        raise ValueError(f"AdamW: a tensor lr must hold one float, not {given.numel()} of {given.dtype}")
    # Reading it on a device would wait for the device, and under torch.compile it would break the graph.
    if given.is_cpu and not torch.compiler.is_compiling():
        _not_negative("lr", given.detach())
    return given.detach().reshape(())


def for_kernel(group: dict[str, Any]) -> dict[str, Any]:
    """Check a group's options, and return them as `foreach_adamw`'s keywords."""
    for name in "amsgrad", "differentiable":
        if group.get(name):
            raise ValueError(f"AdamW: {name}=True is not supported")
    if "max_grad_norm" in group:
        raise ValueError("AdamW: max_grad_norm spans all groups, so give it to the optimiser, not to a group")
    if group["state_dtype"] not in (None, torch.float32):
        raise ValueError(
            "AdamW: state_dtype must be torch.float32, or None for each parameter's own dtype, "
            f"not {group['state_dtype']!r}"
        )
    if not hasattr(group["betas"], "__len__") or len(group["betas"]) != 2:
        raise ValueError(f"AdamW: betas must be two numbers, not {group['betas']!r}")
    beta1, beta2 = (number("each of betas", each) for each in group["betas"])
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise ValueError(f"AdamW: betas must be at least 0 and less than 1, but are {beta1} and {beta2}")
    return {
        "lr": _rate(group["lr"]),
        "beta1": beta1,
        "beta2": beta2,
        "eps": _not_negative("eps", group["eps"]),
        "weight_decay": _not_negative("weight_decay", group["weight_decay"]),
        "maximize": bool(group["maximize"]),
        "rounding_seed": seed("AdamW", group["rounding_seed"]),
    }


def require_dtype(param: Tensor, group_index: int, index: int) -> None:
    if param.dtype not in DTYPES:
        raise TypeError(
            f"AdamW: in group {group_index}, params[{index}] has dtype {param.dtype}, "
            "but only float32, bfloat16 and float16 are supported"
        )
