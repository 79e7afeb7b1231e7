"""The groups of a state dict, which this AdamW or PyTorch's has saved.

torch.distributed.checkpoint loads only the keys that the resuming optimiser has too, and fails on any that
the checkpoint lacks. A key for an option of ours would so be dropped, or keep a checkpoint without it from
loading. Hence the options that are set travel as JSON in `decoupled_weight_decay`: every AdamW has that key,
and PyTorch's overwrites it as it loads.
"""

import json
from typing import Any

import torch
from torch import Tensor

from ascend_kernels.optim import _options
from ascend_kernels.optim._state import State

Group = dict[str, Any]

OWN_DEFAULTS = {"state_dtype": None, "rounding_seed": 0, "max_grad_norm": None}
_CARRIER = "decoupled_weight_decay"


def saved_group(group: Group, options: Group) -> Group:
    """Return `group` as a checkpoint holds it. `options` has all of ours, as they apply to this group."""
    changed = {name: options[name] for name, default in OWN_DEFAULTS.items() if options[name] != default}
    carried = {_CARRIER: json.dumps(changed, default=_options.plain)} if changed else {}
    return {name: _options.plain(value) for name, value in group.items()} | carried


def _carried_options(saved: Group) -> Group:
    return json.loads(saved[_CARRIER]) if isinstance(saved.get(_CARRIER), str) else {}


def require_same_sizes(groups: list[Group], saved: list[Group]) -> None:
    own, theirs = ([len(group["params"]) for group in side] for side in (groups, saved))
    if own != theirs:
        raise ValueError(f"AdamW: the groups hold {own} parameters, but the saved ones {theirs}")


def require_not_narrowed(saved: Group, state: State) -> None:
    """Notice that `dcp.load` has cast float32 moments into the bfloat16 ones that it was given."""
    is_narrow = getattr(state.get("exp_avg"), "dtype", None) == torch.bfloat16
    if is_narrow and _options.state_dtype(_carried_options(saved).get("state_dtype")) == torch.float32:
        raise ValueError(
            "AdamW: the moments were saved as float32, but have been read as bfloat16. Make the optimiser "
            "with state_dtype=torch.float32 to keep them whole, or with torch.bfloat16 to narrow them"
        )


def restored_group(group: Group, saved: Group, has_state_dtype: bool) -> tuple[Group, Group]:
    """Return what `group` becomes, and the options of ours that `saved` sets.

    Those have keys of their own where a user gave them to one group, and in all that release 0.3 saved.
    """
    if "betas" not in saved:
        raise ValueError("AdamW: the state dict is not AdamW's, since its groups have no betas")
    ours = {name: saved[name] for name in OWN_DEFAULTS if name in saved} | _carried_options(saved)
    ours = {name: _options.plain(value) for name, value in ours.items()}
    if has_state_dtype:
        ours.pop("state_dtype", None)
    merged = group | {name: value for name, value in saved.items() if name not in OWN_DEFAULTS}
    merged |= {name: value for name, value in ours.items() if name in group} | {_CARRIER: True}
    rate = group["lr"]
    if isinstance(rate, Tensor):
        # A captured step follows the schedule only while the rate is a tensor on its device.
        merged["lr"] = torch.as_tensor(merged["lr"], dtype=rate.dtype).to(rate.device)
    return merged, ours
