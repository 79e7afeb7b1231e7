"""AdamW on `foreach_adamw`."""

import collections
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT, StateDict

from ascend_kernels import _api
from ascend_kernels.optim import _checkpoints, _clipping, _options
from ascend_kernels.optim._update import INCOMPLETE_STATE, Update

_States = dict[Tensor, dict[str, Any]]
_STATE = (*_checkpoints.MOMENTS, "step")


class AdamW(Optimizer):
    """`torch.optim.AdamW` in one pass over memory, with bfloat16 results rounded stochastically.

    It takes PyTorch's arguments, and its checkpoints load in both directions. `foreach`, `fused` and
    `capturable` have no effect. `amsgrad` and `differentiable` are refused.

    Args:
        params: float32, bfloat16 or float16 parameters, or groups of them, on the CPU or an NPU.
        lr: A number or a tensor. A captured graph follows a schedule only with a tensor on the device.
        state_dtype: The moments' dtype: `torch.float32`, or by default each parameter's own.
        rounding_seed: Any integer, the same on every replica. `None` rounds to nearest.
        max_grad_norm: Clips as `clip_grad_norm_` over all groups would, but leaves the gradients as they are.
    """

    # GradScaler then sets `grad_scale` and `found_inf` on the optimiser, and does not wait for the device.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        state_dtype: torch.dtype | None = None,
        rounding_seed: int | None = 0,
        max_grad_norm: float | None = None,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        # A group has all of PyTorch's keys, so that PyTorch's AdamW can load it.
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": True,
            "state_dtype": state_dtype,
            "rounding_seed": _options.seed("AdamW", rounding_seed),
        }
        _options.for_kernel(defaults)
        self.max_grad_norm = max_grad_norm
        self._checked_max_norm()
        # In a dict, because a compiled step drops an assignment to an optimiser's attribute.
        self._last_step: dict[str, Tensor] = {}
        self._forget()
        super().__init__(params, defaults)

    @property
    def grad_norm(self) -> Tensor | None:
        """With `max_grad_norm`, the last step's norm before clipping, as a 0-d float32 tensor."""
        return self._last_step.get("grad_norm")

    def _forget(self) -> None:
        self._checked_forms: list[Any] = []
        self._minus_ones: dict[torch.device, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"max_grad_norm": self.max_grad_norm, "_last_step": self._last_step}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # until it has passed
        _options.for_kernel(group)
        for index, param in enumerate(group["params"]):
            if param.requires_grad:
                _options.require_dtype(param, len(self.param_groups), index)
        self.param_groups.append(group)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Load a checkpoint of this class or of `torch.optim.AdamW`. Moments that are float32 stay so."""
        states: _States = {}

        def take_states(_: Optimizer, saved: StateDict) -> StateDict:
            sizes = [
                [len(each["params"]) for each in side] for side in (self.param_groups, saved["param_groups"])
            ]
            if sizes[0] != sizes[1]:
                raise ValueError(
                    f"AdamW: the groups hold {sizes[0]} parameters, but the saved ones {sizes[1]}"
                )
            groups = list(map(_checkpoints.restore_group, self.param_groups, saved["param_groups"]))
            others = dict(saved["state"])
            for number, (own, group) in enumerate(zip(self.param_groups, groups, strict=True)):
                for index, (param, key) in enumerate(zip(own["params"], group["params"], strict=True)):
                    if state := others.pop(key, None):
                        name = f"params[{index}] of group {number}"
                        states[param] = _checkpoints.restore_state(name, param, state, group)
            return saved | {"state": others, "param_groups": groups}

        # PyTorch would cast the moments to each parameter's dtype. These two hooks carry them past that,
        # after the user's own pre-hooks and before the user's post-hooks.
        with (
            torch.no_grad(),
            self.register_load_state_dict_pre_hook(take_states),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(states), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient, and return the loss that `closure` gives, if any."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._update()
        return loss

    def _update(self) -> None:
        max_norm = self._checked_max_norm()
        grad_scale, found_inf = self._from_scaler("grad_scale"), self._from_scaler("found_inf")
        by_device, new_states = self._gather()
        updates = [update for each in by_device.values() for update in each]
        # Every call is checked before the first one writes. A compiler does that as it traces.
        if not torch.compiler.is_compiling():
            forms = [update.forms() for update in updates]
            if forms != self._checked_forms or new_states:
                for update in updates:
                    update.check()
                self._checked_forms = forms
        for param, state in new_states.items():
            self.state[param].update(state)

        if max_norm is not None:
            grads = [grad for update in updates for grad in update.grads]
            self._last_step["grad_norm"], grad_scale = _clipping.clip(grads, max_norm, grad_scale)
        for device, device_updates in by_device.items():
            steps = [step for update in device_updates for step in update.steps]
            self._advance(steps, device, found_inf)
            for update in device_updates:
                update.run(_on(device, grad_scale), _on(device, found_inf))

    def _checked_max_norm(self) -> float | None:
        if self.max_grad_norm is None:
            return None
        max_norm = _options.number("max_grad_norm", self.max_grad_norm)
        if not max_norm > 0:
            raise ValueError(f"AdamW: max_grad_norm must be positive, or None not to clip, but is {max_norm}")
        return max_norm

    def _from_scaler(self, name: str) -> Tensor | None:
        given = getattr(self, name, None)
        if given is None:
            return None
        tensor = torch.as_tensor(given)
        if tensor.numel() != 1:
            raise ValueError(f"AdamW: {name} must have one element, but has {tensor.numel()}")
        return tensor.detach().reshape(()).float()

    def _gather(self) -> tuple[dict[torch.device, list[Update]], _States]:
        """Return the calls that this step takes, and the state of parameters that have none yet."""
        by_device: dict[torch.device, list[Update]] = {}
        new_states: _States = {}
        first_place = 0
        for number, group in enumerate(self.param_groups):
            options, params = _options.for_kernel(group), group["params"]
            grads = [param.grad for param in params]
            indices_on: dict[int, list[int]] = collections.defaultdict(list)
            for index, grad in enumerate(grads):
                if grad is not None:
                    indices_on[params[index].get_device()].append(index)
            for indices in indices_on.values():
                own = [params[index] for index in indices]
                states = [self.state.get(param) or {} for param in own]
                if min(map(len, states)) < len(_STATE):
                    states = [self._whole_state(number, index, new_states) for index in indices]
                lists = [own, [grads[index] for index in indices]]
                lists += [[state[key] for state in states] for key in _STATE]
                device = own[0].device
                update = Update(number, first_place, _for_device(options, device), indices, lists)
                by_device.setdefault(device, []).append(update)
            first_place += len(group["params"])
        return by_device, new_states

    def _whole_state(self, number: int, index: int, new_states: _States) -> dict[str, Any]:
        group = self.param_groups[number]
        param = group["params"][index]
        state: dict[str, Any] | None = self.state.get(param)
        if not state:
            _options.require_dtype(param, number, index)
            return new_states.setdefault(param, _new_state(param, group["state_dtype"]))
        if not all(key in state for key in _STATE):
            raise RuntimeError(f"AdamW: in group {number}, the state of params[{index}] {INCOMPLETE_STATE}")
        return state

    def _advance(self, steps: list[Tensor], device: torch.device, found_inf: Tensor | None) -> None:
        """Add 1 to each count, unless the step is skipped. The counts of all groups share the launches."""
        minus_one = self._minus_ones.get(device)
        if minus_one is None:
            minus_one = _api.assign(torch.empty((), dtype=torch.float32, device=device), -1)
            if not (torch.compiler.is_compiling() or _is_capturing(device)):
                self._minus_ones[device] = minus_one
        if found_inf is not None:
            minus_one = _api.masked_fill(minus_one, _api.cast(found_inf.to(device), torch.bool), 0)
        _api.foreach_assign_sub(steps, [minus_one] * len(steps))


def _on(device: torch.device, tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.to(device)


def _for_device(options: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """A rate on the CPU goes into the launch as a number, so only one on another NPU is copied."""
    rate = options["lr"]
    return {**options, "lr": rate.to(device)} if isinstance(rate, Tensor) and not rate.is_cpu else options


def _is_capturing(device: torch.device) -> bool:
    if device.type != "npu" or torch.compiler.is_compiling():
        return False
    return bool(torch.get_device_module("npu").is_current_stream_capturing())


def _new_state(param: Tensor, dtype: torch.dtype | None) -> dict[str, Any]:
    if _is_capturing(param.device):
        raise RuntimeError("AdamW: take one step before capturing, or each replay would zero the moments")
    state = {"step": torch.empty((), dtype=torch.float32, device=param.device)}
    state.update({key: torch.empty_like(param, dtype=dtype) for key in _checkpoints.MOMENTS})
    return {key: _api.assign(tensor, 0) for key, tensor in state.items()}
