"""Choosing the back end for a call's tensors."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import torch

from ascend_kernels import _C
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._runtime.backend import Backend, thread_state
from ascend_kernels._tiling import chips

# The devices that we serve, and their dispatch keys.
BACKEND_KEYS = {"cpu": "CPU", "npu": "PrivateUse1"}


@functools.cache
def host(threads: int) -> Backend:
    return Backend(chips.host(threads), _C.HostTarget(threads))


@contextlib.contextmanager
def naming(op: str) -> Iterator[None]:
    """Put the op's name on an error in the set-up, which is no refusal of its input."""
    try:
        yield
    except RuntimeError as error:
        raise type(error)(f"{op}: {error}") from None


def select(op: str, tensors: Sequence[torch.Tensor]) -> Backend:
    """Return the back end for `tensors`, which share a device."""
    device = tensors[0].device
    if device.type == "cpu":
        return thread_state.simulation or host(torch.get_num_threads())
    if device.type != "npu":
        raise Refusal(NotImplementedError, f"tensors must be on cpu or npu, but these are on {device}")
    with naming(op):
        backend = npu.current_backend(device.index)
    for tensor in tensors:
        npu.require_plain_format(tensor)
    return backend
