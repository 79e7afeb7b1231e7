"""`enable(rounding_seed=)`: PyTorch's fused AdamW, with its bfloat16 results rounded stochastically.

Such a step is served on any device that we have kernels for, whether or not that saves time. Any other step
of bfloat16 parameters is warned of, since its small updates are likely to be rounded away.
"""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ascend_kernels._drop_in import choice
from ascend_kernels._refusal import Refusal

OP = "_fused_adamw_"

_USE_FUSED_ADAMW = "Use torch.optim.AdamW(fused=True), which is optim=adamw_torch_fused in Trainer"
# A schedule that ends at 0 may miss it by a rounding error.
_LEAST_LR = -1e-12

_log = logging.getLogger("ascend_kernels")


class Rounding:
    """The seed that is in force, and the messages that have been given under it."""

    def __init__(self, seed: int, paused: bool) -> None:
        self._seed, self._paused = seed, paused
        self._has_rounded = False
        self._warned_of: set[str] = set()
        self._last_begun = 0  # an optimiser's id

    def step(self, *lists: list[Tensor], amsgrad: bool, lr: float | Tensor, **settings: Any) -> str | None:
        """Run a call of `_fused_adamw_`. Return the reason instead, with nothing written, to pass it on."""
        params, grads, exp_avgs, exp_avg_sqs, _, steps = lists
        if amsgrad:
            self._warn("amsgrad", "amsgrad is not supported. Set amsgrad=False")
            return choice.UNSUPPORTED
        if isinstance(lr, Tensor):
            lr = lr.squeeze()
        elif _LEAST_LR < lr < 0:
            lr = 0.0
        operands = params, grads, exp_avgs, exp_avg_sqs, steps
        settings |= {"lr": lr, "rounding_seed": self._seed}
        with torch.no_grad():
            try:
                torch.ops.ascend_kernels.foreach_adamw(*operands, **settings)
            except Exception as error:
                if not isinstance(refusal := error.__context__, Refusal):
                    raise  # A launch has failed, and others may have written.
                self._warn("refused", f"{refusal}. Mend that, or keep the weights in float32")
                return choice.UNSUPPORTED
            if settings.get("grad_scale") is not None:
                _unscale(grads, settings["grad_scale"], settings.get("found_inf"))
        if not self._has_rounded:
            self._has_rounded = True
            _log.info("fused AdamW has rounded its first bfloat16 step stochastically")
        return None

    def before_optimiser_step(self, optimizer: Optimizer, *_: Any) -> None:
        self._last_begun = id(optimizer)

    def after_optimiser_step(self, optimizer: Optimizer, *_: Any) -> None:
        # A wrapper, such as ZeroRedundancyOptimizer, leaves the update to an optimiser that began later.
        if self._last_begun != id(optimizer) or _is_ours(optimizer):
            return
        name = type(optimizer).__name__
        for group in optimizer.param_groups:
            if self._paused:
                cause = "a survey runs PyTorch's own operators. Train without the survey"
            elif not (group.get("fused") and group.get("decoupled_weight_decay")):
                cause = f"this {name} is not PyTorch's fused AdamW. {_USE_FUSED_ADAMW}"
            else:
                continue
            if any(each.dtype == torch.bfloat16 and each.grad is not None for each in group["params"]):
                self._warn(name, cause)

    def _warn(self, kind: str, cause_and_cure: str) -> None:
        if kind not in self._warned_of:
            self._warned_of.add(kind)
            warnings.warn(
                "ascend_kernels: rounding_seed has no effect on a step of bfloat16 parameters, whose small "
                f"updates may be lost: {cause_and_cure}.",
                stacklevel=1,
            )


def _is_ours(optimizer: Optimizer) -> bool:
    return any(kind.__module__.startswith("ascend_kernels.") for kind in type(optimizer).__mro__)


def _unscale(grads: list[Tensor], grad_scale: Tensor, found_inf: Tensor | None) -> None:
    """Leave the gradients unscaled after a step that is not skipped, as PyTorch's kernel does."""
    factor = 1 / grad_scale if found_inf is None else torch.where(found_inf == 0, 1 / grad_scale, 1)
    torch.ops.ascend_kernels.foreach_assign_mul(grads, factor)


current: Rounding | None = None


def is_wanted_for(params: Sequence[Tensor]) -> bool:
    """A meta tensor here may be a fake one, whose step is only being traced."""
    return any(each.dtype == torch.bfloat16 and not each.is_meta for each in params)


@contextlib.contextmanager
def in_force(seed: int, paused: bool) -> Iterator[None]:
    global current
    current = Rounding(seed, paused)
    with (
        register_optimizer_step_pre_hook(current.before_optimiser_step),
        register_optimizer_step_post_hook(current.after_optimiser_step),
    ):
        yield
    current = None
