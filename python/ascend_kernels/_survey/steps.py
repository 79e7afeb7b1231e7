"""Surveying only some steps of a long run."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from ascend_kernels._compat import internals
from ascend_kernels._survey.ledger import Ledger


class Window:
    """Opens the ledger after `skip` steps, and ends the script `steps` later.

    A step ends with an optimiser's step, or else with a call of the outermost module.
    """

    def __init__(self, ledger: Ledger, skip: int | None, steps: int | None, by_forward: bool) -> None:
        self._ledger, self._skip, self._steps, self._by_forward = ledger, skip, steps, by_forward
        self._thread = threading.get_ident()
        self._pacer: weakref.ref[Any] | None = None  # the optimiser or the module whose calls are counted
        self.steps_done = 0

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        self._ledger.is_open = self._skip is None
        with contextlib.ExitStack() as hooks:
            if self._by_forward or self._skip == 0:
                self._until_first_forward = register_module_forward_pre_hook(self._begin_first_forward)
                hooks.enter_context(self._until_first_forward)
            if self._by_forward:
                hooks.enter_context(register_module_forward_hook(self._end_forward))
            elif self._skip is not None or self._steps:
                hooks.enter_context(register_optimizer_step_post_hook(self._end_optimiser_step))
            yield

    def _is_watched(self) -> bool:
        return not torch.compiler.is_compiling() and threading.get_ident() == self._thread

    @internals.hide_from_dynamo
    def _begin_first_forward(self, module: torch.nn.Module, *_: Any) -> None:
        if self._is_watched():
            self._until_first_forward.remove()
            self._ledger.is_open = not self._skip
            if self._by_forward:
                self._pacer = weakref.ref(module)

    @internals.hide_from_dynamo
    def _end_forward(self, module: torch.nn.Module, *_: Any) -> None:
        if self._is_watched() and self._pacer and self._pacer() is module:
            self._end_step()

    @internals.hide_from_dynamo
    def _end_optimiser_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if self._is_watched():
            if not self._pacer or self._pacer() is None:
                self._pacer = weakref.ref(optimizer)
            if self._pacer() is optimizer:
                self._end_step()

    def _end_step(self) -> None:
        self.steps_done += 1
        surveyed = self.steps_done - (self._skip or 0)
        self._ledger.is_open = surveyed >= 0 and not (self._steps and surveyed >= self._steps)
        if surveyed == self._steps:
            raise SystemExit(0)
