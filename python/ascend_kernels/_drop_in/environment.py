"""The switch as the environment sets it, for a program that cannot be edited. See _ascend_autoload."""

import logging
import sys

import _ascend_autoload as autoload
from _ascend_autoload.import_hook import after_import
from ascend_kernels._drop_in import switch

_log = logging.getLogger("ascend_kernels")


def apply() -> None:
    if not autoload.is_requested():
        return
    switch.default_rounding_seed = autoload.rounding_seed()
    # Whoever sets the variable has no code in which to set up logging.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(name)s[%(process)d]: %(message)s"))
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    if "torch_npu" not in sys.modules:
        _enable("cpu")
    after_import("torch_npu", lambda: _enable("npu"))


def _enable(device: str) -> None:
    # CANN is asked nothing here, since the program may yet set ASCEND_RT_VISIBLE_DEVICES.
    switch.enable_on(device)
    seed = switch.default_rounding_seed
    rounding = f"{autoload.ROUNDING_SEED} is not set" if seed is None else f"the rounding seed is {seed}"
    _log.info("enabled for %s tensors by %s, and %s", device, autoload.ENABLE, rounding)
