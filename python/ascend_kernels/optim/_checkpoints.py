"""Reading a state dict that this AdamW or PyTorch's has saved."""

from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels.optim import _options

MOMENTS = ("exp_avg", "exp_avg_sq")


def restore_group(group: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """Return the saved options. PyTorch's lack ours, which then stay as they are."""
    if "betas" not in saved:
        raise ValueError("AdamW: the state dict is not AdamW's, since its groups have no betas")
    merged = group | saved | {"state_dtype": saved.get("state_dtype") or group["state_dtype"]}
    rate = group["lr"]
    if isinstance(rate, Tensor):
        # A captured or compiled step follows the schedule only while the rate is a tensor on its device.
        merged["lr"] = torch.as_tensor(merged["lr"], dtype=rate.dtype).to(rate.device)
    _options.for_kernel(merged)
    return merged


def restore_state(name: str, param: Tensor, saved: dict[str, Any], group: dict[str, Any]) -> dict[str, Any]:
    """Return a parameter's state on its device. Moments that are float32 stay so."""
    for key in "step", *MOMENTS:
        if key not in saved:
            raise ValueError(f"AdamW: the saved state of {name} has no {key}")
    for key in MOMENTS:
        if saved[key].shape != param.shape:
            raise ValueError(
                f"AdamW: {name} has shape {tuple(param.shape)}, "
                f"but its saved {key} has {tuple(saved[key].shape)}"
            )
    is_wide = group["state_dtype"] or any(saved[key].element_size() >= 4 for key in MOMENTS)
    dtype = torch.float32 if is_wide else param.dtype
    step = torch.as_tensor(saved["step"], dtype=torch.float32).reshape(()).to(param.device, copy=True)
    return saved | {"step": step} | {key: _laid_out_as(param, saved[key], dtype) for key in MOMENTS}


def _laid_out_as(param: Tensor, moment: Tensor, dtype: torch.dtype) -> Tensor:
    """The update takes one pass only if the moments have the parameter's strides."""
    moment = moment.to(param.device)
    if moment.dtype == dtype and moment.stride() == param.stride():
        return moment
    return _api.assign(torch.empty_like(param, dtype=dtype), moment)
