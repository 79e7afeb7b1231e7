"""Clipping by the norm of all gradients, as a number that the update divides them by."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm


def total_norm(grads: Sequence[Tensor]) -> Tensor:
    """Return the 2-norm of all of `grads` together, as a plain 0-d float32 tensor."""
    by_mesh: dict[Any, list[Tensor]] = {}
    for grad in grads:
        # The norm of loss-scaled float16 gradients overflows float16 long before any of them does.
        part = torch.linalg.vector_norm(grad, dtype=torch.float32) if grad.dtype == torch.float16 else grad
        by_mesh.setdefault(getattr(grad, "device_mesh", None), []).append(part)
    norms = []
    for mesh, parts in by_mesh.items():
        norm: Any = get_total_norm(parts)
        norms.append((norm if mesh is None else norm.full_tensor()).float())
    return norms[0] if len(norms) == 1 else get_total_norm(norms)


def clip(grads: Sequence[Tensor], max_norm: float, grad_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the norm of the unscaled gradients, and the divisor that both unscales and clips them."""
    norm = total_norm(grads)
    if grad_scale is not None:
        grad_scale = grad_scale.to(norm.device)
        norm = norm / grad_scale
    divisor = ((norm + 1e-6) / max_norm).clamp(min=1.0)  # clip_grad_norm_ adds the same 1e-6
    return norm, divisor if grad_scale is None else divisor * grad_scale
