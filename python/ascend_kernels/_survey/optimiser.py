"""The saving from `ak.optim.AdamW`, where the surveyed code steps PyTorch's."""

import collections
import inspect
import os
import weakref
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._built_ins import aclnn
from ascend_kernels._calls import operands
from ascend_kernels._calls.record import OPERATORS
from ascend_kernels._compat import internals
from ascend_kernels._survey import prediction, traffic
from ascend_kernels._survey.advice import Event
from ascend_kernels._survey.report import OptimiserAdvice
from ascend_kernels._survey.traffic import Price
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS
from ascend_kernels._tiling.job import View

_ADAM = os.path.join(os.path.dirname(torch.optim.__file__), "adam.py")
_STEP_COUNT = View((), (), "float32", 4)
# A parameter, its gradient and its two moments.
_TENSORS_HELD = 4


def _is_inside_update() -> bool:
    """Look for PyTorch's `adam()` on the stack. A closure runs outside it, as does making the moments."""
    frame = inspect.currentframe()
    while frame and (frame.f_code.co_name, frame.f_code.co_filename) != ("adam", _ADAM):
        frame = frame.f_back
    return frame is not None


def _list_launches(name: str, chip: Chip, *lists: Any, **numbers: Any) -> int:
    operator = OPERATORS[name]
    given = zip(operator.parameters, operator.bind(*lists, **numbers), strict=True)
    described = [
        operands.scalar_of(each) if parameter.takes_number and each is not None else each
        for parameter, each in given
    ]
    return prediction.launches_of(name, chip, tuple(described))


def _our_step(chip: Chip, groups: list[tuple[View, ...]]) -> Price:
    """One call adds 1 to every step count, and each group has a call of its own."""
    params = [param for group in groups for param in group]
    counts = (_STEP_COUNT,) * len(params)
    launches = _list_launches("foreach_assign_sub", chip, counts, counts)
    for group in filter(None, groups):
        launches += _list_launches("foreach_adamw", chip, *[group] * 4, counts[: len(group)], lr=0.0)
    return Price(launches, aclnn.minimum_traffic(params * _TENSORS_HELD, params * (_TENSORS_HELD - 1)))


class OptimiserWatcher:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._update = Price()  # since the last step
        self._scaling: dict[int, Price] = {}  # lists that were multiplied by a tensor, by their first storage
        self._totals: collections.Counter[str] = collections.Counter()
        self._seen: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()

    def see(self, event: Event, built_in: Price) -> None:
        if _is_inside_update():
            self._update = traffic.total([self._update, built_in])
        elif event.name == "_foreach_mul_" and isinstance(event.args[1], Tensor) and event.is_strided:
            self._scaling[internals.storage_id(event.inputs[0])] = built_in

    def end_step(self, optimizer: torch.optim.Optimizer) -> None:
        update, self._update = self._update, Price()
        if not isinstance(optimizer, torch.optim.AdamW) or not update.launches:
            return
        stepped = [
            [each for each in group["params"] if each.grad is not None] for group in optimizer.param_groups
        ]
        groups = [tuple(map(traffic.view_of, internals.local_tensors(group))) for group in stepped]
        params = [param for group in groups for param in group]
        if optimizer.defaults["amsgrad"] or any(param.dtype not in TRAINING_FLOATS for param in params):
            return
        grads = internals.local_tensors([param.grad for group in stepped for param in group])
        clipping = [self._scaling.pop(internals.storage_id(grad), Price()) for grad in grads]
        theirs, ours = traffic.total([update, *clipping]), _our_step(self._chip, groups)
        self._totals.update(
            steps=1,
            launches=theirs.launches,
            launches_saved=theirs.launches - ours.launches,
            bytes_saved=max(theirs.bytes_moved - ours.bytes_moved, 0),
            clipping_launches=theirs.launches - update.launches,
        )
        if optimizer not in self._seen:
            self._seen.add(optimizer)
            for param in params:
                held = _TENSORS_HELD * aclnn.packed_bytes(param)
                self._totals.update(memory=held, memory_in_bf16=held * 2 // param.width)

    def advice(self) -> OptimiserAdvice | None:
        return OptimiserAdvice(**self._totals) if self._totals else None
