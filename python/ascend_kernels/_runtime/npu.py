"""The back end for NPU tensors. torch_npu is not imported here until such a tensor exists."""

import functools
from collections.abc import Sequence
from pathlib import Path

import torch

from ascend_kernels import _npu
from ascend_kernels._compat import internals
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime.backend import Backend, Prepared
from ascend_kernels._tiling import chips

# The dynamic loader finds it beside the extension. Only a build with CANN has it.
KERNEL_LIBRARY = "libascend_kernels_npu.so"
_REINSTALL = "reinstall with ASCEND_KERNELS_SOC={} after sourcing CANN's set_env.sh"

# NCHW, NHWC, ND and NCDHW. In every other format, strides do not say where an element is.
_PLAIN_FORMATS = frozenset({0, 1, 2, 30})


class NpuBackend(Backend):
    target: _npu.NpuTarget

    def __init__(self, chip: chips.Chip, target: _npu.NpuTarget, index: int) -> None:
        import torch_npu

        super().__init__(chip, target)
        self._device_guard = functools.partial(torch_npu.npu.device, index)

    def launch(self, prepared: Prepared, tensors: Sequence[torch.Tensor | None], scalars: bytes) -> None:
        with self._device_guard():
            super().launch(prepared, tensors, scalars)


def require_plain_format(tensor: torch.Tensor) -> None:
    storage_format = internals.npu_format(tensor)
    if storage_format not in _PLAIN_FORMATS:
        raise Refusal(
            NotImplementedError,
            f"a tensor of shape {list(tensor.shape)} is in the private NPU format "
            f"{storage_format}; convert it first with torch_npu.npu_format_cast(tensor, 2)",
        )


def current_backend(index: int) -> NpuBackend:
    """Return the back end for the current stream of npu:`index`, which may be limited to fewer cores."""
    return limited_backend(index, backend_for(index).target.core_limit(index))


@functools.cache
def limited_backend(index: int, core_limit: int) -> NpuBackend:
    """A `core_limit` of 0 is none."""
    whole = backend_for(index)
    if not 0 < core_limit < whole.chip.cores:
        return whole
    return NpuBackend(whole.chip._replace(cores=core_limit), whole.target, index)


@functools.cache
def backend_for(index: int) -> NpuBackend:
    """Return the back end of npu:`index`, or raise a RuntimeError that gives the cause and the cure."""
    import torch_npu

    properties = torch_npu.npu.get_device_properties(index)
    chip = chips.of_device(properties.name, properties.vector_core_num)
    target = load_kernels(chip.name)
    if target.arch != chip.arch:
        raise RuntimeError(
            f"ascend-kernels was built for dav-{target.arch}, "
            f"but npu:{index} is an {chip.name} (dav-{chip.arch}); {_REINSTALL.format(chip.name)}"
        )
    return NpuBackend(chip, target, index)


def load_kernels(soc: str = "a2, a3 or 950") -> _npu.NpuTarget:
    """Raises a RuntimeError, with the cure for `soc`, if this build can serve no NPU. It opens no device."""
    try:
        return _npu.NpuTarget(KERNEL_LIBRARY)
    except RuntimeError as error:
        cure = _REINSTALL.format(soc)
        if KERNEL_LIBRARY in str(error) and not has_kernels():
            raise RuntimeError(f"this is a CPU-only build of ascend-kernels; {cure}") from None
        raise RuntimeError(f"cannot load the NPU back end ({error}); {cure}") from None


def has_kernels() -> bool:
    """Whether this package was built with CANN."""
    return Path(_npu.__file__).with_name(KERNEL_LIBRARY).exists()
