"""A parameter's state, in the form that the kernel reads.

Checkpoints hold it in other forms too, and some frameworks write theirs straight into `optimizer.state`.
"""

import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._moment_codes import shape_of_rows
from ascend_kernels._refusal import Refusal
from ascend_kernels.optim import _codes, _options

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


def default_dtype(param: Tensor) -> torch.dtype:
    # Not float16, in which the square of an ordinary gradient underflows.
    return torch.bfloat16 if param.dtype == torch.bfloat16 else torch.float32


def has_codes(state: State) -> bool:
    return _codes.KEYS[0] in state


def conformed(
    name: str, param: Tensor, state: State, state_dtype: torch.dtype | None, in_8_bits: bool
) -> State:
    """Return `state` as the kernel takes it, or a first state if it is empty. What fits is not copied."""
    require_dtype(name, param, state_dtype)
    row_dims = _codes.row_dims(param) if in_8_bits and not state_dtype else None
    others = {key: each for key, each in state.items() if key not in (*MOMENTS, *_codes.KEYS)}
    with torch.inference_mode(False), torch.no_grad():
        step = _step_count(name, param, state.get("step") if state else 0)
        saved = _saved_tensors(name, param, state) if state else []
        if has_codes(state) and saved[2].dim() - 1 != row_dims:
            parts = _codes.decoded(list(map(_codes.local, saved)), default_dtype(param))
            saved = [_codes.placed_like(param, part.to(param.device), param.shape) for part in parts]
        if row_dims is None:
            tensors = dict(zip(MOMENTS, _as_moments(param, saved, state_dtype), strict=True))
        else:
            tensors = dict(zip(_codes.KEYS, _as_codes(param, saved, row_dims), strict=True))
    return others | {"step": step} | tensors


def _filled(new: Tensor, value: Tensor | float) -> Tensor:
    if is_capturing(new.device):
        raise Refusal(RuntimeError, "take one step before capturing, or each replay would reset the state")
    return _api.assign(new, value.to(new.device) if isinstance(value, Tensor) else value)


def _step_count(name: str, param: Tensor, step: Any) -> Tensor:
    if isinstance(step, Tensor) and step.numel() == 1:
        if _is_usable(step, torch.float32, param.device) and step.dim() == 0:
            return step
        step = step.reshape(())
    elif not isinstance(step, numbers.Real):
        raise Refusal(ValueError, f"the state of {name} must have one number as its step, not {step!r}")
    return _filled(torch.empty((), dtype=torch.float32, device=param.device), step)


def _saved_tensors(name: str, param: Tensor, state: State) -> list[Tensor]:
    """Return the two moments, or their codes and scales."""
    is_coded = has_codes(state)
    if is_coded and MOMENTS[0] in state:
        raise Refusal(ValueError, f"the state of {name} has both ordinary moments and 8-bit ones")
    for key in _codes.KEYS if is_coded else MOMENTS:
        tensor = state.get(key)
        if not isinstance(tensor, Tensor):
            raise Refusal(ValueError, f"the state of {name} has no {key}")
        if not (tensor.dtype == torch.uint8 if is_coded else tensor.is_floating_point()):
            wanted = "uint8" if is_coded else "a float type"
            raise Refusal(ValueError, f"the {key} of {name} has dtype {tensor.dtype}, not {wanted}")
        shape = shape_of_rows(param.shape, tensor.dim() - 1) if key == "scales" else param.shape
        if tensor.shape != shape:
            shapes = f"has shape {tuple(param.shape)}, but its {key} has {tuple(tensor.shape)}"
            raise Refusal(ValueError, f"{name} {shapes}")
        if getattr(tensor, "device_mesh", None) != getattr(param, "device_mesh", None):
            raise Refusal(RuntimeError, f"the {key} of {name} is not on its mesh")
    return [state[key] for key in (_codes.KEYS if is_coded else MOMENTS)]


def _is_usable(tensor: Tensor, dtype: torch.dtype, device: torch.device) -> bool:
    return tensor.dtype == dtype and tensor.device == device and not tensor.is_inference()


def _as_moments(param: Tensor, saved: Sequence[Tensor], state_dtype: torch.dtype | None) -> list[Tensor]:
    """Return moments with the parameter's strides, without which the update takes more than one pass."""
    dtype = state_dtype or default_dtype(param)
    if not state_dtype and any(moment.dtype != dtype for moment in saved):
        dtype = torch.float32  # Only state_dtype may narrow them.
    if saved and all(
        _is_usable(each, dtype, param.device) and each.stride() == param.stride() for each in saved
    ):
        return list(saved)
    values: Sequence[Tensor | float] = saved or (0, 0)
    return [_filled(torch.empty_like(param, dtype=dtype), value) for value in values]


def _as_codes(param: Tensor, saved: Sequence[Tensor], row_dims: int) -> list[Tensor]:
    """Return contiguous codes and scales. `saved` has those, or two moments, or nothing."""
    if saved and all(_is_usable(each, torch.uint8, param.device) and each.is_contiguous() for each in saved):
        return list(saved)
    parts = list(map(_codes.local, saved))
    values: Sequence[Tensor | float] = (
        _codes.encoded(parts, row_dims) if len(parts) == 2 else parts or (0, 0, 0)
    )
    shapes = (_codes.shapes(each.shape, row_dims) for each in (_codes.local(param), param))
    return [
        _codes.placed_like(
            param, _filled(torch.empty(part, dtype=torch.uint8, device=param.device), value), whole
        )
        for value, part, whole in zip(values, *shapes, strict=True)
    ]
