"""The parts of a state dict, which this AdamW or PyTorch's has saved.

torch.distributed.checkpoint loads only the keys that the resuming optimiser has too, and fails on any that
the checkpoint lacks. A key for an option of ours would so be dropped, or keep a checkpoint without it from
loading. Hence the options that are set travel as JSON in `decoupled_weight_decay`: every AdamW has that key,
and PyTorch's overwrites it as it loads.
"""

import copy
import json
from collections.abc import Container
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import StateDict

from ascend_kernels._compat import internals
from ascend_kernels.optim import _codes, _options, _state
from ascend_kernels.optim._state import State

Group = dict[str, Any]

OWN_DEFAULTS = {"state_dtype": None, "rounding_seed": 0, "max_grad_norm": None}
_CARRIER = "decoupled_weight_decay"
_HAS_CODES = "has_codes"


def saved_group(group: Group, options: Group, has_codes: bool | None) -> Group:
    """Return `group` as a checkpoint holds it. `options` has all of ours, as they apply to this group.

    Only AdamW8bit says whether the group's saved state `has_codes`.
    """
    changed = {name: options[name] for name, default in OWN_DEFAULTS.items() if options[name] != default}
    changed |= {} if has_codes is None else {_HAS_CODES: has_codes}
    carried = {_CARRIER: json.dumps(changed, default=_options.plain)} if changed else {}
    return {name: _options.plain(value) for name, value in group.items()} | carried


def saved_state(param: Tensor, state: State) -> State:
    """Return `state` as a checkpoint holds it.

    FSDP1 gathers and splits only state that is shaped like its parameter, so there the codes are decoded.
    Encoding them again loses nothing.
    """
    if not (_state.has_codes(state) and internals.is_fsdp1_shard(param)):
        return state
    moments = _codes.decoded([state[key] for key in _codes.KEYS], _state.default_dtype(param))
    return _without(state, _codes.KEYS) | dict(zip(_state.MOMENTS, moments, strict=True))


def _without(state: State, keys: Container[str]) -> State:
    return {key: each for key, each in state.items() if key not in keys}


def _carried_options(saved: Group) -> Group:
    return json.loads(saved[_CARRIER]) if isinstance(saved.get(_CARRIER), str) else {}


def require_fit(groups: list[Group], saved: StateDict) -> None:
    if missing := [key for key in ("state", "param_groups") if key not in saved]:
        raise ValueError(
            f"AdamW: the state dict has no {missing[0]!r}, and its keys start with {list(saved)[:3]}. "
            "Pass the optimiser's own part of a checkpoint, and unflatten a flat one"
        )
    own, theirs = ([len(group["params"]) for group in side] for side in (groups, saved["param_groups"]))
    if own != theirs:
        raise ValueError(f"AdamW: the groups hold {own} parameters, but the saved ones {theirs}")
    listed = [str(key) for group in saved["param_groups"] for key in group["params"]]
    stepped = [
        str(key) for key, state in saved["state"].items() if isinstance(state, dict) and "step" in state
    ]
    if stepped and set(listed).isdisjoint(stepped):
        raise ValueError(
            f"AdamW: the saved moments would all be lost, since they have keys such as {stepped[0]!r}, "
            f"but the saved groups list {listed[:3]}"
        )


def take_states(saved: Group, states: dict[Any, State]) -> dict[int, State]:
    """Remove the states of a saved group from `states`, and return them by each parameter's index in it.

    Flattening a checkpoint, as torch.distributed.checkpoint does, turns the keys of its states into strings.
    """
    found = (states.pop(key, None) or states.pop(str(key), None) for key in saved["params"])
    return {index: state for index, state in enumerate(found) if state}


def is_of_adamw_8bit(saved: Group) -> bool:
    return _HAS_CODES in _carried_options(saved)


def restored_states(saved: Group, states: dict[int, State], may_narrow: bool) -> dict[int, State]:
    """Return the states of a saved group, without what torch.distributed.checkpoint has added to them.

    It loads into the resuming optimiser's own blank state. So it casts moments to the dtype that it finds
    there, and where the keys differ it may leave the blank tensors beside the saved ones, or in their place.
    """
    carried = _carried_options(saved)
    was_coded = carried.get(_HAS_CODES, False)
    blank = _state.MOMENTS if was_coded else _codes.KEYS
    states = {
        index: _without(state, blank) if _state.has_codes(state) and "exp_avg" in state else state
        for index, state in states.items()
    }
    codes = [state.get("exp_avg_sq_codes") for state in states.values() if _state.has_codes(state)]
    if was_coded:
        is_unread = bool(states) and not codes
    else:  # ZeroRedundancyOptimizer's groups do not tell of their codes, but those are not blank.
        is_unread = bool(codes) and not any(
            torch.is_tensor(each) and _codes.local(each).any() for each in codes
        )
    if is_unread:
        raise ValueError(
            f"AdamW: the checkpoint has {'8-bit' if was_coded else 'ordinary'} moments, which have not been "
            "read. Load it into the class that saved it, and give that optimiser's state_dict() to this one"
        )
    is_narrow = any(
        getattr(state.get("exp_avg"), "dtype", None) == torch.bfloat16 for state in states.values()
    )
    if is_narrow and not may_narrow and _options.state_dtype(carried.get("state_dtype")) == torch.float32:
        raise ValueError(
            "AdamW: the moments were saved as float32, but have been read as bfloat16. Make the optimiser "
            "with state_dtype=torch.float32 to keep them whole, or with torch.bfloat16 to narrow them"
        )
    # The count is copied, since the saved one may serve other parameters or optimisers too.
    return {index: state | {"step": copy.deepcopy(state.get("step"))} for index, state in states.items()}


def restored_group(group: Group, saved: Group, keeps_state_dtype: bool) -> tuple[Group, Group]:
    """Return what `group` becomes, and the options of ours that `saved` sets and it has no key for.

    Ours have keys of their own where a user gave them to one group, and in all that release 0.3 saved.
    """
    if "betas" not in saved:
        raise ValueError("AdamW: the state dict is not AdamW's, since its groups have no betas")
    ours = {name: saved[name] for name in OWN_DEFAULTS if name in saved} | _carried_options(saved)
    ours = {name: _options.plain(value) for name, value in ours.items() if name in OWN_DEFAULTS}
    if keeps_state_dtype:
        ours.pop("state_dtype", None)
    merged = group | {name: value for name, value in saved.items() if name not in OWN_DEFAULTS}
    merged |= {name: value for name, value in ours.items() if name in group} | {_CARRIER: True}
    rate = group["lr"]
    if isinstance(rate, Tensor):
        # A captured step follows the schedule only while the rate is a tensor on its device.
        merged["lr"] = torch.as_tensor(merged["lr"], dtype=rate.dtype).to(rate.device)
    return merged, {name: value for name, value in ours.items() if name not in group}
