"""One call of `foreach_adamw`: the parameters that a group has on one device."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_kernels import _api
from ascend_kernels._calls import call
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._compat import internals
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime.extension import native
from ascend_kernels._torch.seeds import MEMBER_STEP
from ascend_kernels.optim._options import wrapped

_foreach_adamw: Callable[..., object] = _api.foreach_adamw
INCOMPLETE_STATE = "must hold the tensors step, exp_avg and exp_avg_sq"

_LIST_NAMES = ("params", "grads", "exp_avgs", "exp_avg_sqs")


class Update:
    """A parameter's random bits come from its place among all the optimiser's parameters.

    That place must not move when another parameter has no gradient. If it did, two parameters could meet the
    same bits, and replicas whose other parameters differ would drift apart.
    """

    def __init__(
        self,
        group_index: int,
        first_place: int,
        options: dict[str, Any],
        indices: list[int],
        lists: list[list[Tensor]],
    ) -> None:
        """`lists` are the op's five, for the parameters that have these `indices` in the group."""
        self.group_index, self.first_place, self.options = group_index, first_place, options
        self.indices, self.lists = indices, lists
        _, self.grads, _, _, self.steps = lists

    @internals.hide_from_dynamo
    def forms(self) -> object:
        """Return what may change between steps, and turn a valid call into an invalid one."""
        return [*map(native.layouts, self.lists)] if native else object()  # which equals no earlier one

    @internals.hide_from_dynamo
    def check(self) -> None:
        """Raise what `run` would, without writing anything."""
        try:
            for index, grad, step in zip(self.indices, self.grads, self.steps, strict=True):
                if grad.layout != torch.strided:
                    raise Refusal(RuntimeError, f"params[{index}] has a sparse gradient")
                if not isinstance(step, Tensor):
                    raise Refusal(RuntimeError, f"the state of params[{index}] {INCOMPLETE_STATE}")
            lists = self._with_placeholders()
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
            _foreach_adamw(*self._with_placeholders(), **self._keywords(0), **scaling)
            return
        # A compiler would take the placeholders for aliases, so it gets a call for each unbroken run.
        starts = [at for at, index in enumerate(self.indices) if at == 0 or self.indices[at - 1] != index - 1]
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            lists = [each[start:stop] for each in self.lists]
            _foreach_adamw(*lists, **self._keywords(self.indices[start]), **scaling)

    def _with_placeholders(self) -> list[list[Tensor]]:
        """Return `lists`, with an empty tensor to hold the place of each absent parameter."""
        count, step = self.indices[-1] + 1, self.steps[-1]
        if len(self.indices) == count:
            return self.lists
        absent = [torch.empty(0, dtype=torch.float32, device=step.device)] * 4 + [step]
        present = [dict(zip(self.indices, each, strict=True)) for each in self.lists]
        return [
            [own.get(index, other) for index in range(count)]
            for own, other in zip(present, absent, strict=True)
        ]

    def _keywords(self, first_index: int) -> dict[str, Any]:
        seed = self.options["rounding_seed"]
        if seed is None:
            return self.options
        place = self.first_place + first_index
        return {**self.options, "rounding_seed": wrapped(seed + place * MEMBER_STEP)}

    def _require_one_mesh(self) -> None:
        for index, *member in zip(self.indices, *self.lists, strict=True):
            for name, tensor in zip(_LIST_NAMES, member, strict=False):
                if getattr(tensor, "device_mesh", None) != getattr(member[0], "device_mesh", None):
                    raise Refusal(RuntimeError, f"{name}[{index}] is not on the mesh of params[{index}]")
