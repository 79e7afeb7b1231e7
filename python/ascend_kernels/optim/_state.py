"""A parameter's state, in the form that the kernel reads.

Checkpoints hold it in other forms too, and some frameworks write theirs straight into `optimizer.state`.
"""

import numbers
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._refusal import Refusal
from ascend_kernels.optim import _options

State = dict[str, Any]

MOMENTS = ("exp_avg", "exp_avg_sq")


def require_dtype(name: str, param: Tensor, state_dtype: torch.dtype | None) -> None:
    if param.dtype not in _options.DTYPES:
        raise Refusal(
            TypeError, f"{name} has dtype {param.dtype}, but only float32, bfloat16 and float16 are supported"
        )
    if state_dtype == torch.bfloat16 != param.dtype:
        raise Refusal(ValueError, f"{name} has dtype {param.dtype}, but state_dtype=bfloat16 needs bfloat16")


def is_capturing(device: torch.device) -> bool:
    return device.type == "npu" and bool(torch.get_device_module("npu").is_current_stream_capturing())


def conformed(name: str, param: Tensor, state: State, state_dtype: torch.dtype | None) -> State:
    """Return `state` as the kernel takes it, or a first state if it is empty. What fits is not copied."""
    require_dtype(name, param, state_dtype)
    # The moments of float16 are float32 because the square of an ordinary gradient underflows float16.
    dtype = state_dtype or (torch.bfloat16 if param.dtype == torch.bfloat16 else torch.float32)
    with torch.inference_mode(False), torch.no_grad():
        if not state:
            return {"step": _step_count(name, param, 0)} | {
                key: _laid_out_as(param, 0, dtype) for key in MOMENTS
            }
        step = _step_count(name, param, state.get("step"))
        moments = {key: _saved_tensor(name, param, state, key) for key in MOMENTS}
        if not state_dtype and any(moment.dtype != dtype for moment in moments.values()):
            dtype = torch.float32  # Only state_dtype may narrow them.
        return state | {"step": step} | {key: _laid_out_as(param, moments[key], dtype) for key in MOMENTS}


def _filled(new: Tensor, value: Tensor | float) -> Tensor:
    if is_capturing(new.device):
        raise Refusal(RuntimeError, "take one step before capturing, or each replay would reset the state")
    return _api.assign(new, value.to(new.device) if isinstance(value, Tensor) else value)


def _step_count(name: str, param: Tensor, step: Any) -> Tensor:
    if isinstance(step, Tensor) and step.numel() == 1:
        if (step.dtype, step.device, step.dim(), step.is_inference()) == (
            torch.float32,
            param.device,
            0,
            False,
        ):
            return step
        step = step.reshape(())
    elif not isinstance(step, numbers.Real):
        raise Refusal(ValueError, f"the state of {name} must have one number as its step, not {step!r}")
    return _filled(torch.empty((), dtype=torch.float32, device=param.device), step)


def _saved_tensor(name: str, param: Tensor, state: State, key: str) -> Tensor:
    tensor = state.get(key)
    if not isinstance(tensor, Tensor):
        raise Refusal(ValueError, f"the state of {name} has no {key}")
    if not tensor.is_floating_point():
        raise Refusal(ValueError, f"the {key} of {name} has dtype {tensor.dtype}, which no moment has")
    if tensor.shape != param.shape:
        shapes = f"has shape {tuple(param.shape)}, but its {key} has {tuple(tensor.shape)}"
        raise Refusal(ValueError, f"{name} {shapes}")
    if getattr(tensor, "device_mesh", None) != getattr(param, "device_mesh", None):
        raise Refusal(RuntimeError, f"the {key} of {name} is not on its mesh")
    return tensor


def _laid_out_as(param: Tensor, moment: Tensor | float, dtype: torch.dtype) -> Tensor:
    """Return a moment with the parameter's strides, without which the update takes more than one pass."""
    wanted = dtype, param.device, param.stride(), False
    if (
        isinstance(moment, Tensor)
        and (moment.dtype, moment.device, moment.stride(), moment.is_inference()) == wanted
    ):
        return moment
    return _filled(torch.empty_like(param, dtype=dtype), moment)
