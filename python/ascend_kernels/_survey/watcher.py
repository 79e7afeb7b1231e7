"""`ak.survey`: watch unmodified code, and work out what the drop-in would do with each call on a chip."""

import contextlib
from collections.abc import Iterator

from torch.optim.optimizer import register_optimizer_step_post_hook

from ascend_kernels._compat import internals
from ascend_kernels._drop_in import switch
from ascend_kernels._survey.ledger import Ledger
from ascend_kernels._survey.mode import Mode
from ascend_kernels._survey.report import Report
from ascend_kernels._tiling import chips


def survey(chip: str = "a2") -> contextlib.AbstractContextManager[Report]:
    """Work out what `enable()` would save on `chip` in the code that this thread runs.

    The code runs on PyTorch's own operators. Only NPU tensors show the calls that a chip is given; CPU, meta
    and fake tensors show a CPU's.

        with ak.survey("Ascend910B2") as report:
            train_step()
        print(report)

    Args:
        chip: A SoC name, or one of the families "a2", "a3" and "950".
    """
    return watch(Ledger(chips.find(chip)))


@contextlib.contextmanager
def watch(ledger: Ledger) -> Iterator[Report]:
    with (
        switch.paused(),
        register_optimizer_step_post_hook(ledger.end_optimiser_step),
        internals.pushed(Mode(ledger)),
    ):
        yield Report(ledger.chip.name, ledger.findings)
