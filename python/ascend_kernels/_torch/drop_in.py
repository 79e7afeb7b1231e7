"""`ak.enable()`: PyTorch's own operators, sent to our kernels.

The hooks sit at BackendSelect, the last dispatch key before a device's kernel. Autograd, transforms and
tensor subclasses have all had their turn by then, and the built-in stays registered, one step further on.
"""

import contextlib
import functools
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._calls import call
from ascend_kernels._ops import assign_sub, masked_fill, roll
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import npu
from ascend_kernels._runtime.devices import BACKEND_KEYS
from ascend_kernels._torch import internals
from ascend_kernels._torch.internals import Kernel, KeySet, Overload


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor | None:
    # Whether the built-in keeps this format depends on the shifts, and a later `view` may rely on its choice.
    if dims and x.dim() in (4, 5) and not x.is_contiguous() and 0 < x.stride(1) <= max(x.stride(-1), 1):
        raise Refusal(NotImplementedError, "x may be channels-last")
    return call.run(roll.OPERATOR, x, shifts, dims)


def _masked_fill_(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    call.run(masked_fill.IN_PLACE, x, mask, value)
    return x


def _sub_(x: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
    call.run(assign_sub.OPERATOR, x, other, alpha=alpha)
    return x


# ATen's name: our kernel, and the overloads that it serves. `sub_.Scalar` calls `sub_.Tensor`.
_REPLACEMENTS: dict[str, tuple[Kernel, tuple[str, ...]]] = {
    "roll": (_roll, ("default",)),
    "masked_fill": (functools.partial(call.run, masked_fill.OPERATOR), ("Scalar", "Tensor")),
    "masked_fill_": (_masked_fill_, ("Scalar", "Tensor")),
    "sub_": (_sub_, ("Tensor",)),
}


class _Setting(NamedTuple):
    ops: frozenset[str]
    device: str


_OFF = _Setting(frozenset(), "cpu")


def _hook(op: Overload, ours: Kernel, device: str) -> Kernel:
    key = BACKEND_KEYS[device]
    # The second set has a 0-d CPU operand, which is also how ATen passes a number.
    served = {internals.bits_of("BackendSelect", key), internals.bits_of("BackendSelect", key, "CPU")}

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        if internals.key_bits(keyset) in served:
            try:
                return ours(*args, **kwargs)
            except Refusal:
                pass  # Refused with nothing written: the built-in gives its own result or its own error.
        return internals.call_backend(op, keyset, *args, **kwargs)

    return internals.hide_from_dynamo(kernel)


class _Switch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._setting = _OFF
        self._library: torch.library.Library | None = None

    @internals.hide_from_dynamo
    def set(self, setting: _Setting) -> _Setting:
        """Put `setting` in force, and return the one that it replaces."""
        with self._lock:
            earlier, self._setting = self._setting, setting
            if setting != earlier:
                self._install(setting)
            return earlier

    def _install(self, setting: _Setting) -> None:
        if self._library is not None:
            internals.unregister(self._library)
        self._library = torch.library.Library("aten", "IMPL")
        for name in setting.ops:
            ours, overloads = _REPLACEMENTS[name]
            for overload in overloads:
                op = getattr(getattr(torch.ops.aten, name), overload)
                self._library.impl(op, _hook(op, ours, setting.device), "BackendSelect", with_keyset=True)


_switch = _Switch()


def _change_to(setting: _Setting) -> contextlib.AbstractContextManager[object]:
    restore = contextlib.ExitStack()
    restore.callback(_switch.set, _switch.set(setting))
    return restore


def _device_type(device: str | torch.device | None) -> str:
    has_npu = hasattr(torch, "npu") and torch.npu.is_available()
    if device is None:
        return "npu" if has_npu else "cpu"
    kind = str(device).partition(":")[0].lower()
    if kind not in BACKEND_KEYS:
        raise ValueError(f"enable: device must be 'npu' or 'cpu', not {device!r}")
    if kind == "npu" and not has_npu:
        raise RuntimeError("enable: device is 'npu', but torch_npu is not imported or finds no NPU")
    return kind


@internals.hide_from_dynamo
def enable(
    ops: str | Iterable[str] | None = None, device: str | torch.device | None = None
) -> contextlib.AbstractContextManager[object]:
    """Send PyTorch's own `roll`, `masked_fill`, `masked_fill_` and `sub_` to these kernels.

    Called plainly, it lasts until `disable()`. Used in a `with` statement, it restores the earlier
    setting on the way out. A call that the kernels do not support goes on to the built-in.

    The switch is process-wide: it holds for every thread, autograd's included. Change it only while no
    other thread is inside one of these operators.

    Args:
        ops: The names to replace, in place of any earlier choice. All four by default.
        device: The kind of device to serve: "npu" where there is one, else "cpu".
    """
    names = frozenset(_REPLACEMENTS if ops is None else [ops] if isinstance(ops, str) else ops)
    if unknown := names - _REPLACEMENTS.keys():
        raise ValueError(
            f"enable: ops has {sorted(unknown, key=str)}, but the choices are {[*_REPLACEMENTS]}"
        )
    kind = _device_type(device)
    if kind == "npu":
        npu.load_kernels()  # so that a build without them says so here
    return _change_to(_Setting(names, kind))


@internals.hide_from_dynamo
def disable() -> contextlib.AbstractContextManager[object]:
    """Undo `enable()`. Used in a `with` statement, it restores the earlier setting on the way out."""
    return _change_to(_OFF)
