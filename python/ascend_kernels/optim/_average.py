"""An exponential moving average of a model's weights, for `torch.optim.swa_utils.AveragedModel`."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels.optim import _options

# Large odd numbers. They keep the seeds of one average far from the optimiser's, from those of an average
# with the next `rounding_seed`, and from its own on another device.
_FIRST_SEED = 0xA0761D6478BD642F
_SEED_STEP = 0xE7037ED1A0B428DB
_DEVICE_STEP = 0x8EBC6AF09C88C6E3


def get_ema_multi_avg_fn(
    decay: float = 0.999, rounding_seed: int | None = 0
) -> Callable[[Sequence[Tensor], Sequence[Tensor], Tensor | int | None], None]:
    """Return a `multi_avg_fn` for `AveragedModel`, as PyTorch's function of this name does.

    A bfloat16 average is rounded stochastically, because rounding to nearest loses most of its small steps.
    Its random bits differ at each update, and from the optimiser's. Integer buffers are copied.

    Args:
        decay: How much of the average each update keeps, from 0 to 1.
        rounding_seed: Any integer, the same on every replica. `None` rounds to nearest.
    """
    if not 0 <= decay <= 1:
        raise ValueError(f"get_ema_multi_avg_fn: decay must be from 0 to 1, but is {decay}")
    seed = _options.seed("get_ema_multi_avg_fn", rounding_seed)
    # Numbered as they are met, since a device's own index differs between replicas.
    device_numbers: dict[torch.device, int] = {}
    own_count = itertools.count()

    def seed_for(device: torch.device, count: Tensor | int | None) -> Tensor | int | None:
        if seed is None:
            return None
        number = device_numbers.setdefault(device, len(device_numbers))
        first = _FIRST_SEED + seed * _SEED_STEP + number * _DEVICE_STEP
        if isinstance(count, Tensor):
            return count.to(device, torch.int64) + _options.wrapped(first)
        return _options.wrapped(first + (next(own_count) if count is None else count))

    @torch.no_grad()
    def update(averages: Sequence[Tensor], weights: Sequence[Tensor], count: Tensor | int | None) -> None:
        if len(averages) != len(weights):
            raise ValueError(f"get_ema_multi_avg_fn: got {len(averages)} averages for {len(weights)} weights")
        kinds: dict[tuple[torch.device, torch.dtype], list[tuple[Tensor, Tensor]]] = {}
        for pair in zip(averages, weights, strict=True):
            kinds.setdefault((pair[0].device, pair[0].dtype), []).append(pair)
        for (device, dtype), pairs in kinds.items():
            written, read = zip(*pairs, strict=True)
            if dtype in _options.DTYPES:
                bits = seed_for(device, count) if dtype == torch.bfloat16 else None
                _api.foreach_assign_lerp(written, read, 1 - decay, rounding_seed=bits)
            elif dtype.is_floating_point or dtype.is_complex:  # The kernel has no float64.
                torch._foreach_lerp_(written, read, 1 - decay)
            else:
                _api.foreach_assign(written, read)

    return update
