"""Clipping by the norm of all gradients, as a number that the update divides them by."""

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm


def _norm_of_one_kind(grads: Sequence[Tensor]) -> Tensor:
    if grads[0].dtype == torch.float16:
        # The norm of loss-scaled float16 gradients overflows float16 long before any of them does.
        norms = [torch.linalg.vector_norm(grad, dtype=torch.float32) for grad in grads]
    else:
        norms = list(torch._foreach_norm(grads))  # type: ignore[arg-type]
    norm: Tensor = torch.linalg.vector_norm(torch.stack(norms), dtype=torch.float32)
    return norm.full_tensor() if hasattr(norm, "full_tensor") else norm


def total_norm(grads: Sequence[Tensor]) -> Tensor:
    """Return the 2-norm of all of `grads` together, as a plain 0-d float32 tensor."""
    kinds: dict[Any, list[Tensor]] = collections.defaultdict(list)
    for grad in grads:
        mesh = None if type(grad) is Tensor else getattr(grad, "device_mesh", None)
        kinds[grad.dtype, grad.get_device(), mesh].append(grad)
    norms = [_norm_of_one_kind(each) for each in kinds.values()]
    return norms[0] if len(norms) == 1 else get_total_norm(norms)


def clip(grads: Sequence[Tensor], max_norm: float, grad_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the norm of the unscaled gradients, and the divisor that both unscales and clips them."""
    norm = total_norm(grads)
    if grad_scale is not None:
        grad_scale = grad_scale.to(norm.device)
        norm = norm / grad_scale
    divisor = ((norm + 1e-6) / max_norm).clamp(min=1.0)  # clip_grad_norm_ adds the same 1e-6
    return norm, divisor if grad_scale is None else divisor * grad_scale
