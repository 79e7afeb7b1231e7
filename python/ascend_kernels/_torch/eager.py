"""The kernels that a call meets first.

Each passage from the dispatcher into Python costs about as much as a whole small ATen op. So when
nothing but the back end lies below, these do its work themselves, and an ordinary call makes one passage.
"""

import functools
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from ascend_kernels._torch import internals
from ascend_kernels._torch.internals import (
    Kernel,
    KeySet,
    Overload,
    any_requires_grad,
    forward_ad,
    increment_versions,
    key_bits,
)

BACKEND_KEYS = {"cpu": "CPU", "npu": "PrivateUse1"}


def _plain(*keys: str) -> frozenset[int]:
    """Return the key sets of dense tensors under no mode or transform, given the keys above the back end."""
    # The second NPU set is for a 0-d CPU value beside NPU operands.
    backends = [["CPU"], ["PrivateUse1"], ["PrivateUse1", "CPU"]]
    return frozenset(internals.bits_of(*below, *(key.format(below[0]) for key in keys)) for below in backends)


def functional_kernel(op: Overload, run: Kernel, rule: Kernel) -> Kernel:
    """Return the Autograd kernel of an op that makes a new tensor. `rule` is from autograd.py."""
    plain = _plain("Autograd{}")

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        if key_bits(keyset) not in plain:
            return rule(internals.below_autograd(op, keyset), *args, **kwargs)
        if (
            forward_ad._current_level >= 0
            or internals.dual_level_traced
            or (is_grad_enabled() and any_requires_grad(*args))
        ):
            return rule(run, *args, **kwargs)
        return run(*args, **kwargs)

    return kernel


def mutating_kernel(op: Overload, run: Kernel, rule: Kernel) -> Kernel:
    """Return the Autograd kernel of an op that writes its first argument, a tensor or a list."""
    plain = _plain("Autograd{}", "ADInplaceOrView")
    is_inference = Tensor.is_inference

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> None:
        first = args[0]
        many = type(first) is list
        if (
            key_bits(keyset) in plain
            and forward_ad._current_level < 0
            and not internals.dual_level_traced
            and not (is_grad_enabled() and any_requires_grad(*args))
            and not (any(map(is_inference, first)) if many else is_inference(first))
        ):
            run(*args, **kwargs)
            increment_versions(first if many else (first,))
        else:
            rule(internals.below_autograd(op, keyset), *args, **kwargs)

    return kernel


def versioning_kernel(name: str, op: Overload, run: Kernel) -> Kernel:
    """Return the ADInplaceOrView kernel, which PyTorch does not supply for a mutating custom op."""
    plain = _plain("ADInplaceOrView")

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> None:
        written = args[0] if type(args[0]) is list else args[:1]
        if not torch.is_inference_mode_enabled() and any(map(Tensor.is_inference, written)):
            raise RuntimeError(
                f"{name}: Inplace update to inference tensor outside InferenceMode is not allowed. "
                "Clone it to get a normal tensor."
            )
        below = (
            run if key_bits(keyset) in plain else functools.partial(internals.below_versioning, op, keyset)
        )
        below(*args, **kwargs)
        increment_versions(written)

    return kernel
