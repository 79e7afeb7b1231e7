"""The back end for NPU tensors. torch_npu is not imported here until such a tensor exists."""

import functools
from collections.abc import Sequence
from pathlib import Path

import torch

from ascend_kernels import _npu
from ascend_kernels._runtime.backend import Backend, Prepared
from ascend_kernels._tiling import chips

# The dynamic loader finds it beside the extension. Only a build with CANN has it.
KERNEL_LIBRARY = "libascend_kernels_npu.so"

# NCHW, NHWC, ND and NCDHW. In every other format, strides do not say where an element is.
_PLAIN_FORMATS = frozenset({0, 1, 2, 30})
_NPU_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1)


class NpuBackend(Backend):
    def __init__(self, chip: chips.Chip, target: _npu.NpuTarget, index: int) -> None:
        import torch_npu

        super().__init__(chip, target)
        self._device_guard = functools.partial(torch_npu.npu.device, index)

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        with self._device_guard():
            super().launch(prepared, tensors, scalars)


def select(op: str, tensors: Sequence[torch.Tensor]) -> Backend:
    """Return the back end for the first tensor's device, which is not the CPU."""
    device = tensors[0].device
    if device.type != "npu":
        raise NotImplementedError(f"{op}: tensors must be on cpu or npu, but these are on {device}")
    try:
        backend = backend_for(device.index)
    except RuntimeError as error:
        raise type(error)(f"{op}: {error}") from None
    for tensor in tensors:
        if tensor.device != device:
            continue  # The op refuses it, by name.
        # An ordinary call would first copy a conjugated or negated view.
        storage_format = torch.ops.npu.get_npu_format.default.redispatch(_NPU_KEY, tensor)
        if storage_format not in _PLAIN_FORMATS:
            raise NotImplementedError(
                f"{op}: a tensor of shape {list(tensor.shape)} is in the private NPU format "
                f"{storage_format}; convert it first with torch_npu.npu_format_cast(tensor, 2)"
            )
    return backend


@functools.cache
def backend_for(index: int) -> NpuBackend:
    """Return the back end of npu:`index`, or raise a RuntimeError that gives the cause and the cure."""
    import torch_npu

    properties = torch_npu.npu.get_device_properties(index)
    chip = chips.of_device(properties.name, properties.vector_core_num)
    reinstall = f"reinstall with ASCEND_KERNELS_SOC={chip.name} after sourcing CANN's set_env.sh"
    try:
        target = _npu.NpuTarget(KERNEL_LIBRARY)
    except RuntimeError as error:
        if KERNEL_LIBRARY in str(error) and not has_kernels():
            raise RuntimeError(f"this is a CPU-only build of ascend-kernels; {reinstall}") from None
        raise RuntimeError(f"cannot load the NPU back end ({error}); {reinstall}") from None
    if target.arch != chip.arch:
        raise RuntimeError(
            f"ascend-kernels was built for dav-{target.arch}, "
            f"but npu:{index} is an {chip.name} (dav-{chip.arch}); {reinstall}"
        )
    return NpuBackend(chip, target, index)


def has_kernels() -> bool:
    """Whether this package was built with CANN."""
    return Path(_npu.__file__).with_name(KERNEL_LIBRARY).exists()
