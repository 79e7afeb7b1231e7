"""One call of `foreach_adamw`: the parameters that a group has on one device."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._calls import call
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._refusal import Refusal
from ascend_kernels._torch.seeds import MEMBER_STEP
from ascend_kernels.optim._options import wrapped

# A parameter, its gradient, its two moments and its step.
Member = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]

_foreach_adamw: Callable[..., object] = _api.foreach_adamw
_LIST_NAMES = ("params", "grads", "exp_avgs", "exp_avg_sqs")
_FORM = operator.attrgetter("__class__", "shape", "dtype", "device")


class Update:
    """A parameter's random bits come from its place among all the optimiser's parameters.

    That place must not move when another parameter has no gradient. If it did, two parameters could meet the
    same bits, and replicas whose other parameters differ would drift apart.
    """

    def __init__(self, group_index: int, first_place: int, options: dict[str, Any]) -> None:
        self.group_index = group_index
        self.first_place = first_place
        self.options = options
        self.members: dict[int, Member] = {}  # by index in the group

    def forms(self) -> list[Any]:
        """Return what may change between steps, and turn a valid call into an invalid one."""
        members = self.members.values()
        return [*map(_FORM, itertools.chain.from_iterable(members)), *(each[0].stride() for each in members)]

    def check(self) -> None:
        """Raise what `run` would, without writing anything."""
        lists = self._lists()
        try:
            are_plain = all(type(each) in (Tensor, torch.nn.Parameter) for each in itertools.chain(*lists))
            if not are_plain:
                self._require_one_mesh()
            check = call.check if are_plain and not lists[0][0].is_meta else call.fake
            check(OPERATORS["foreach_adamw"], *lists, **self._keywords(0))
        except Refusal as refusal:
            raise refusal.kind(f"AdamW: in group {self.group_index}, {refusal}") from None

    def run(self, grad_scale: Tensor | None, found_inf: Tensor | None) -> None:
        scaling: dict[str, Any] = {"grad_scale": grad_scale, "found_inf": found_inf}
        if not torch.compiler.is_compiling():
            _foreach_adamw(*self._lists(), **self._keywords(0), **scaling)
            return
        # A compiler would take the placeholders for aliases, so it gets a call for each unbroken run.
        runs: list[list[int]] = []
        for index in self.members:
            if not runs or runs[-1][-1] != index - 1:
                runs.append([])
            runs[-1].append(index)
        for run in runs:
            lists = [[self.members[index][role] for index in run] for role in range(5)]
            _foreach_adamw(*lists, **self._keywords(run[0]), **scaling)

    def _lists(self) -> list[tuple[Tensor, ...]]:
        """Return the op's five lists. An empty tensor holds the place of each absent parameter."""
        last, (*_, step) = next(reversed(self.members.items()))
        if len(self.members) == last + 1:
            return list(zip(*self.members.values(), strict=True))
        absent = (torch.empty(0, dtype=torch.float32, device=step.device),) * 4 + (step,)
        return list(zip(*(self.members.get(index, absent) for index in range(last + 1)), strict=True))

    def _keywords(self, first_index: int) -> dict[str, Any]:
        seed = self.options["rounding_seed"]
        if seed is None:
            return self.options
        return self.options | {
            "rounding_seed": wrapped(seed + (self.first_place + first_index) * MEMBER_STEP)
        }

    def _require_one_mesh(self) -> None:
        for index, member in self.members.items():
            for name, tensor in zip(_LIST_NAMES, member, strict=False):
                if getattr(tensor, "device_mesh", None) != getattr(member[0], "device_mesh", None):
                    raise Refusal(RuntimeError, f"{name}[{index}] is not on the mesh of params[{index}]")
