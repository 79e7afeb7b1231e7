"""Clipping by the norm of all gradients, as a number that the update divides them by."""

import collections
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.utils import get_total_norm

from ascend_kernels._compat import internals


def require_whole(params: Sequence[Tensor]) -> None:
    """Refuse shards that do not know of one another, since each rank would clip by a norm of its own."""
    if not (dist.is_available() and dist.is_initialized()):
        return
    if any(map(internals.is_fsdp1_shard, params)):
        raise ValueError(
            "AdamW: max_grad_norm would see only this rank's shards. Under FullyShardedDataParallel, leave "
            "it out and call the model's own clip_grad_norm_"
        )
    if any(type(param) is Tensor for param in params):
        raise ValueError(
            "AdamW: in a distributed run, max_grad_norm needs each parameter to be an nn.Parameter or a "
            "DTensor, since a plain tensor may be one rank's partition. Under DeepSpeed, leave it out and "
            "set gradient_clipping"
        )


def _norm_of_one_kind(grads: Sequence[Tensor]) -> Tensor:
    if grads[0].dtype == torch.float16:
        # The norm of float16 gradients overflows float16 long before any of them does.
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


def divisor(norm: Tensor, max_norm: float) -> Tensor:
    return ((norm + 1e-6) / max_norm).clamp(min=1.0)  # clip_grad_norm_ adds the same 1e-6
