"""The native module's cache in front of a hook. The choice to serve or pass is kept beside the launch."""

from collections.abc import Sequence
from typing import Any

from ascend_kernels._calls import encoding, memory, planning
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel
from ascend_kernels._drop_in import choice
from ascend_kernels._drop_in.hooks import Hook
from ascend_kernels._runtime.extension import native as module
from ascend_kernels._tiling.chips import Chip
from ascend_kernels._torch import native

# ATen's names for the arguments that may be numbers.
_NUMBERS = ("value", "other", "scalar", "alpha", "lr", "beta1", "beta2", "eps", "weight_decay")


def make(hook: Hook, device: str, named: bool, rounds: bool, python_kernel: DispatchKernel) -> Any:
    """Return the argument of the module's `install`. A hook is never freed, so make one for each setting."""

    @internals.hide_from_dynamo
    def prepare(
        chip: Chip, layouts: Sequence[Any], clusters: tuple[memory.Cluster, ...]
    ) -> planning.Call | str:
        described = hook.translate_described(*layouts)
        if reason := choice.reason_to_pass(hook, chip, described, named):
            return reason
        served = hook.prepare_whole(chip, described, clusters)
        # The module would resize a call for every new shape, without waiting to see whether that pays.
        return served if named or hook.served_without_saving else served._replace(resize=None)

    @internals.hide_from_dynamo
    def encode(encoder: encoding.Encoder, by_value: Sequence[Any]) -> bytes:
        ours = hook.our_arguments(by_value)
        hook.check_numbers(*ours)
        return native.encode(hook.operator, encoder, ours)

    parameters = [(name, name in _NUMBERS) for name in hook.parameters]
    site = native.make_site(hook.op, hook.name, parameters, prepare, encode)
    profiled_name = f"ascend_kernels::{hook.operator_name}"
    shortcuts = choice.shortcuts(hook, device == "cpu", named)
    return module.make_hook(
        site,
        device == "npu",
        profiled_name,
        python_kernel,
        choice.OTHER_DEVICE,
        choice.UNSUPPORTED,
        shortcuts,
        hook.bumps_versions,
        rounds,
    )
