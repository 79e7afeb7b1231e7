"""An exponential moving average of a model's weights, for `torch.optim.swa_utils.AveragedModel`."""

import itertools
import weakref
import zlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._compat import internals
from ascend_kernels.optim import _options

_Count = Tensor | int | None

# Large odd numbers. They keep the seeds of one average far from the optimiser's, from those of an average
# with the next `rounding_seed`, and from its own on another device.
_FIRST_SEED = 0xA0761D6478BD642F
_SEED_STEP = 0xE7037ED1A0B428DB
_DEVICE_STEP = 0x8EBC6AF09C88C6E3
_REPEAT_STEP = 0x589965CC75374CC3

_SAMPLE = 1 << 14  # elements of each tensor
# For the memory of each average: the count that its last update was given, and the one that it used.
_last_counts: weakref.WeakKeyDictionary[object, tuple[int | None, int]] = weakref.WeakKeyDictionary()


def _checksum(tensors: Sequence[Tensor]) -> int:
    """Return a number that depends on the values of the plain tensors. A DTensor's ranks would disagree."""
    samples = [each.flatten()[:_SAMPLE].cpu().float() for each in tensors if not hasattr(each, "device_mesh")]
    return zlib.crc32(b"".join(sample.detach().numpy().tobytes() for sample in samples))


def _fresh_count(averages: Sequence[Tensor], weights: Sequence[Tensor], given: int | None) -> int:
    """Return a count whose random bits `averages` have not met.

    PyTorch's function ignores its count, so callers pass None or a constant, and may make the function anew
    for each update. The counting is therefore kept with the average. Without a count it starts from the
    data, so that another process does not repeat it, while replicas agree.
    """
    memory = internals.local_tensors(averages[:1])[0].untyped_storage()
    last = _last_counts.get(memory)
    if last and last[0] == given:
        count = last[1] + _REPEAT_STEP
    else:
        count = _checksum([*averages, *weights]) if given is None else given
    _last_counts[memory] = given, count
    return count


def get_ema_multi_avg_fn(
    decay: float = 0.999, rounding_seed: int | None = 0
) -> Callable[[Sequence[Tensor], Sequence[Tensor], _Count], None]:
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
    calls = itertools.count()

    def seed_for(averages: Sequence[Tensor], weights: Sequence[Tensor], count: _Count) -> _Count:
        if seed is None:
            return None
        device = averages[0].device
        number = device_numbers.setdefault(device, len(device_numbers))
        first = _FIRST_SEED + seed * _SEED_STEP + number * _DEVICE_STEP
        if isinstance(count, Tensor):
            return count.to(device, torch.int64) + _options.wrapped(first)
        first += next(calls) if count is None else 0
        return _options.wrapped(first + _fresh_count(averages, weights, count))

    @torch.no_grad()
    def update(averages: Sequence[Tensor], weights: Sequence[Tensor], count: _Count) -> None:
        if len(averages) != len(weights):
            raise ValueError(f"get_ema_multi_avg_fn: got {len(averages)} averages for {len(weights)} weights")
        kinds: dict[tuple[torch.device, torch.dtype], list[tuple[Tensor, Tensor]]] = {}
        for pair in zip(averages, weights, strict=True):
            kinds.setdefault((pair[0].device, pair[0].dtype), []).append(pair)
        for (_, dtype), pairs in kinds.items():
            written, read = zip(*pairs, strict=True)
            if dtype in _options.DTYPES:
                bits = seed_for(written, read, count) if dtype == torch.bfloat16 else None
                _api.foreach_assign_lerp(written, read, 1 - decay, rounding_seed=bits)
            elif dtype.is_floating_point or dtype.is_complex:  # The kernel has no float64.
                torch._foreach_lerp_(written, read, 1 - decay)
            else:
                _api.foreach_assign(written, read)

    return update
