"""Ascend C kernels that copy, cast, quantise, fill, roll and update tensors, as PyTorch operators.

Importing the package registers them under `torch.ops.ascend_kernels`, for NPU and CPU tensors.
"""

from ascend_kernels import _api, optim
from ascend_kernels._api import *  # noqa: F403
from ascend_kernels._drop_in import environment as _environment
from ascend_kernels._drop_in.switch import disable, enable, is_enabled, stats
from ascend_kernels._runtime.simulate import KernelFault, simulate
from ascend_kernels._survey.watcher import survey

__version__ = "0.4.0"

__all__ = ["KernelFault", "disable", "enable", "is_enabled", "optim", "simulate", "stats", "survey"]
__all__ += _api.__all__

_environment.apply()
