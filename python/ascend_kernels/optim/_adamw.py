"""AdamW on `foreach_adamw`, and with 8-bit moments on `foreach_adamw_8bit`."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT, StateDict

from ascend_kernels import _api
from ascend_kernels._refusal import Refusal
from ascend_kernels._torch import library
from ascend_kernels.optim import _checkpoints, _clipping, _lists, _options, _state
from ascend_kernels.optim._checkpoints import Group
from ascend_kernels.optim._lists import Destination, Member, layout_of, member_of
from ascend_kernels.optim._state import State


class _GroupStep(NamedTuple):
    """A group's share of one step."""

    keywords: dict[str, Any]
    members: dict[Destination, list[list[Member]]]  # Each inner list has one layout.
    is_subset: bool  # A parameter that has been stepped before has no gradient.


class AdamW(Optimizer):
    """`torch.optim.AdamW` in one pass over memory, with bfloat16 results rounded stochastically.

    The arguments are PyTorch's, and checkpoints load in both directions. `foreach`, `fused` and
    `capturable` have no effect. `amsgrad` and `differentiable` are refused.

    Args:
        params: float32, bfloat16 or float16 parameters, or groups of them, on the CPU or an NPU.
        lr: A number or a tensor. A captured graph follows a schedule only with a tensor on the device.
        state_dtype: The moments' dtype. By default bfloat16 for bfloat16 parameters, and otherwise float32.
        rounding_seed: Any integer, the same on every replica. `None` rounds to nearest.
        max_grad_norm: Clips as `clip_grad_norm_` over all groups would, but leaves the gradients as they are.

    Attributes:
        grad_norm: With `max_grad_norm`, the last step's norm before clipping, as a 0-d float32 tensor.
    """

    _IN_8_BITS = False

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
        state_dtype: torch.dtype | str | None = None,
        rounding_seed: int | None = 0,
        max_grad_norm: float | None = None,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        # A group gets PyTorch's keys and no others, so that either class finds all of its own in the other's.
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
        }
        self._own_defaults = {"state_dtype": state_dtype, "rounding_seed": rounding_seed}
        self._loaded_options: dict[int, Group] = {}  # by group: those of ours that a checkpoint has set
        _options.keywords(self._own_defaults | defaults)
        self.max_grad_norm = _options.max_norm(max_grad_norm)
        self.grad_norm: Tensor | None = None
        self._reset_caches()
        super().__init__(params, defaults)

    def _reset_caches(self) -> None:
        # By group, the layouts of the members that have passed their checks.
        self._checked: dict[int, dict[Hashable, Destination]] = collections.defaultdict(dict)
        self._minus_ones: dict[torch.device, Tensor] = {}
        # A compiler has nothing to add to a few launches. As a decorator, this would slow our import.
        self._eager_update = torch.compiler.disable(AdamW._update)

    def __getstate__(self) -> dict[str, Any]:
        own = "_own_defaults", "_loaded_options", "max_grad_norm", "grad_norm"
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An optimiser that release 0.3 pickled has all its options in its groups.
        older: dict[str, Any] = {"_own_defaults": {}, "_loaded_options": {}, "grad_norm": None}
        super().__setstate__(older | vars(self) | state)
        self._reset_caches()

    def _options_of(self, number: int, group: Group) -> Group:
        return self._own_defaults | self._loaded_options.get(number, {}) | group

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # until it has passed
        # ZeroRedundancyOptimizer saves a group as it is, without our state_dict.
        known = self._own_defaults | self.defaults
        group |= {name: _options.plain(value) for name, value in group.items() if name in known}
        options = self._own_defaults | group
        _options.keywords(options)
        state_dtype = _options.state_dtype(options["state_dtype"])
        with _naming_group(len(self.param_groups)):
            for index, param in enumerate(group["params"]):
                if param.requires_grad:
                    _state.require_dtype(f"params[{index}]", param, state_dtype)
        if self.max_grad_norm is not None:
            _clipping.require_whole(group["params"])
        self.param_groups.append(group)

    def state_dict(self) -> StateDict:
        """Return a checkpoint. `torch.optim.AdamW` can load it too, unless it has 8-bit moments."""

        def add_ours(_: Optimizer, saved: StateDict) -> None:
            clipping, states = {"max_grad_norm": _options.max_norm(self.max_grad_norm)}, saved["state"]
            for number, (own, group) in enumerate(zip(self.param_groups, saved["param_groups"], strict=True)):
                pairs = zip(own["params"], group["params"], strict=True)
                held = {
                    key: _checkpoints.saved_state(param, states[key]) for param, key in pairs if key in states
                }
                states.update(held)
                has_codes = any(map(_state.has_codes, held.values())) if self._IN_8_BITS else None
                group |= _checkpoints.saved_group(group, self._options_of(number, own) | clipping, has_codes)

        with self.register_state_dict_post_hook(add_ours, prepend=True):  # ahead of the user's hooks
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Load a checkpoint of either of our classes, or of `torch.optim.AdamW`."""
        states: dict[Tensor, State] = {}
        loaded_options: dict[int, Group] = {}

        def take_ours(_: Optimizer, saved: StateDict) -> StateDict:
            _checkpoints.require_fit(self.param_groups, saved)
            groups, others = [], dict(saved["state"])
            for number, saved_group in enumerate(saved["param_groups"]):
                held = _checkpoints.take_states(saved_group, others)
                group, loaded_options[number], restored = self._restore_group(number, saved_group, held)
                groups.append(group)
                states.update(restored)
            return saved | {"state": others, "param_groups": groups}

        def put_back(_: Optimizer) -> None:
            self.state.update(states)
            self._loaded_options = loaded_options
            for options in loaded_options.values():
                self.max_grad_norm = options.pop("max_grad_norm", self.max_grad_norm)

        # PyTorch would cast the moments to each parameter's dtype. These two hooks carry them past that,
        # after the user's own pre-hooks and before the user's post-hooks.
        with (
            torch.inference_mode(False),
            self.register_load_state_dict_pre_hook(take_ours),
            self.register_load_state_dict_post_hook(put_back, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _restore_group(
        self, number: int, saved: Group, states: dict[int, State]
    ) -> tuple[Group, Group, dict[Tensor, State]]:
        """Return what a group becomes, the options that it has no key for, and each parameter's state."""
        own = self.param_groups[number]
        # Whoever names a dtype, or turns to 8 bits, wants that and not the checkpoint's.
        keeps_state_dtype = (self._own_defaults | own)["state_dtype"] is not None
        keeps_state_dtype |= self._IN_8_BITS and not _checkpoints.is_of_adamw_8bit(saved)
        group, ours = _checkpoints.restored_group(own, saved, keeps_state_dtype)
        options = self._own_defaults | ours | group | {"max_grad_norm": None}
        _options.keywords(options)
        with _naming_group(number):
            restored = {
                own["params"][index]: self._conformed(index, own["params"][index], state, options)
                for index, state in _checkpoints.restored_states(saved, states, keeps_state_dtype).items()
            }
        return group, ours, restored

    def _conformed(self, index: int, param: Tensor, state: State, options: Group) -> State:
        state_dtype = _options.state_dtype(options["state_dtype"])
        return _state.conformed(f"params[{index}]", param, state, state_dtype, self._IN_8_BITS)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient, and return the loss that `closure` gives, if any."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._eager_update(self)
        return loss

    def _update(self) -> None:
        # Every group is checked before the first one is written.
        max_norm = _options.max_norm(self.max_grad_norm)
        new_states: dict[Tensor, State] = {}
        shares = [self._gather(number, group, new_states) for number, group in enumerate(self.param_groups)]
        members_on: dict[torch.device, list[Member]] = collections.defaultdict(list)
        for share in shares:
            for destination, by_layout in share.members.items():
                for members in by_layout:
                    members_on[destination.device] += members
        divisor = None
        if max_norm is not None:
            every = [member for members in members_on.values() for member in members]
            _clipping.require_whole([member[0] for member in every])
            self.grad_norm = _clipping.total_norm([member[1] for member in every])
            divisor = _clipping.divisor(self.grad_norm, max_norm)

        for param, state in new_states.items():
            self.state[param].clear()
            self.state[param].update(state)
        for device, members in members_on.items():
            self._count_step([member[-1] for member in members], device, any(s.is_subset for s in shares))
        for share in shares:
            for (operator, device), by_layout in share.members.items():
                update = getattr(library.ENTRIES, operator)  # The public function would repeat our checks.
                keywords = _on_device(share.keywords | {"grad_scale": divisor}, device)
                for batch in _lists.batches(by_layout, share.is_subset):
                    update(*zip(*batch, strict=True), **keywords)

    def _gather(self, number: int, group: Group, new_states: dict[Tensor, State]) -> _GroupStep:
        """Collect and check a group's members. A state that had to be made goes into `new_states`."""
        options = self._options_of(number, group)
        keywords, checked = _options.keywords(options), self._checked[number]
        by_layout: dict[Hashable, list[Member]] = collections.defaultdict(list)
        is_subset, state_of = False, self.state.get
        with _naming_group(number):
            for index, param in enumerate(group["params"]):
                if (grad := param.grad) is None:
                    is_subset = is_subset or bool(state_of(param))
                    continue
                state = state_of(param) or {}
                member = member_of(param, grad, state)
                if (layout := layout_of(member)) not in checked:
                    state = new_states.get(param, state)  # A group may list a parameter twice.
                    state = new_states[param] = self._conformed(index, param, state, options)
                    member = member_of(param, grad, state)
                    layout = layout_of(member)
                    checked[layout] = _lists.check(index, member, _on_device(keywords, param.device))
                by_layout[layout].append(member)
        members = collections.defaultdict(list)
        for layout, alike in by_layout.items():
            members[checked[layout]].append(alike)
        return _GroupStep(keywords, members, is_subset)

    def _count_step(self, steps: list[Tensor], device: torch.device, is_subset: bool) -> None:
        """Add 1 to each count. The counts of all groups share the launches."""
        minus_one = self._minus_ones.get(device)
        if minus_one is None:
            minus_one = _api.assign(torch.empty((), dtype=torch.float32, device=device), -1)
            if not _state.is_capturing(device):
                self._minus_ones[device] = minus_one
        for batch in _lists.batches([steps], is_subset):
            _api.foreach_assign_sub(batch, [minus_one] * len(batch))


class AdamW8bit(AdamW):
    """`AdamW` with each moment in 8 bits, rounded stochastically. A bfloat16 parameter then takes 6 bytes.

    Small parameters keep ordinary moments, and so does a group that sets `state_dtype`. Either class loads
    the other's checkpoints, and PyTorch's.
    """

    _IN_8_BITS = True


@contextlib.contextmanager
def _naming_group(number: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise refusal.kind(f"AdamW: in group {number}, {refusal}") from None


def _on_device(keywords: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {name: each.to(device) if isinstance(each, Tensor) else each for name, each in keywords.items()}
