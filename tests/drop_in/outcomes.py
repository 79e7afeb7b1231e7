"""Everything that a caller can observe of a call, to compare with the drop-in on and off."""

import contextlib
import warnings

import torch
from torch.utils._pytree import tree_map

import ascend_kernels as ak

EVERY_OP = ["roll", "masked_fill", "masked_fill_", "sub_", "copy_", "fill_", "zero_", "cat"]
LIST_OPS = ["_foreach_add_", "_foreach_mul_", "_fused_adamw_"]


@contextlib.contextmanager
def enabled(chip=None, ops=None):
    """Yields the list of launches, which stays empty on the plain CPU."""
    with ak.enable(ops, device="cpu"), ak.simulate(chip) if chip else contextlib.nullcontext() as run:
        yield run.launches if run else []


def served():
    return {name: record.served for name, record in ak.stats().items() if record.served}


def _observe(value):
    if not isinstance(value, torch.Tensor):
        return repr(value)
    strides = value.stride() if value.layout == torch.strided else None
    flags = value.is_conj(), value.is_neg(), value.requires_grad, type(value.grad_fn)
    # repr tells -0.0 from 0.0, and takes one NaN for another.
    return value.dtype, value.shape, strides, flags, repr(value.detach().to_dense().clone().tolist())


def outcome(call, context=None):
    """The result or the error of `call`, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "enable: without the native module")
        earlier = torch.is_warn_always_enabled()
        torch.set_warn_always(True)
        try:
            with context or contextlib.nullcontext():
                result = call()
        except Exception as error:
            result = type(error), str(error)
        finally:
            torch.set_warn_always(earlier)
    return tree_map(_observe, result), [str(each.message) for each in caught]
