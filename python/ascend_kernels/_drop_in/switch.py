"""`ak.enable()`: PyTorch's own operators, sent to our kernels where that pays.

The hooks sit at BackendSelect, the last dispatch key before a device's kernel. Autograd, transforms and
tensor subclasses have all had their turn by then, and the built-in stays registered, one step further on.
"""

import collections
import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast, overload

import torch

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, KeySet
from ascend_kernels._drop_in import choice, native_hooks
from ascend_kernels._drop_in.hooks import HOOKS, NAMES, Hook
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import devices, npu
from ascend_kernels._runtime.extension import native, why_missing

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Setting(NamedTuple):
    ops: frozenset[str]
    device: str
    named: bool = False  # the user listed the ops


_OFF = _Setting(frozenset(), "cpu")

# Calls, by ATen's name and the reason for passing them on. None means served.
_counts: collections.Counter[tuple[str, str | None]] = collections.Counter()


def _serve(hook: Hook, named: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str | None, Any]:
    """Return None and the result, or else the reason for passing the call on, with nothing written."""
    tensors = choice.tensors_among(args)
    if reason := choice.reason_from_tensors(hook, tensors):
        return reason, None
    try:
        chip = devices.select(hook.name, tensors[:1]).chip
        if reason := choice.shortcuts(hook, chip.name == "cpu", named).every_call:
            return reason, None
        described = hook.describe(*args, **kwargs)
        if reason := choice.reason_to_pass(hook, chip, described, named):
            return reason, None
        if hook.prepare(chip, described).needs_inspection:
            # Our operator may read or convert a 0-d operand first, which would hide that the call writes it.
            hook.prepare_for_tensors(chip, described, args, kwargs)
        with torch.profiler.record_function(f"ascend_kernels::{hook.operator_name}"):
            return None, hook.run(*args, **kwargs)
    except Refusal:
        return choice.UNSUPPORTED, None


def _kernel(hook: Hook, setting: _Setting, pass_on: Kernel = internals.call_backend) -> Kernel:
    key = devices.BACKEND_KEYS[setting.device]
    # The second set has a 0-d CPU operand, which is also how ATen passes a number.
    ours = {internals.bits_of("BackendSelect", key), internals.bits_of("BackendSelect", key, "CPU")}

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        if internals.key_bits(keyset) in ours:
            reason, result = _serve(hook, setting.named, args, kwargs)
        else:
            elsewhere = any(each.device.type != setting.device for each in choice.tensors_among(args))
            reason = choice.OTHER_DEVICE if elsewhere else choice.UNSUPPORTED
        _counts[hook.name, reason] += 1
        if reason is None:
            return result
        return pass_on(hook.op, keyset, *args, **kwargs)

    return internals.hide_from_dynamo(kernel)


@functools.cache
def _native_hook(hook: Hook, device: str, named: bool) -> Any:
    # C++ passes a call on as it came, where Python would lose a tensor's names or a number's wrapping.
    kernel = _kernel(hook, _Setting(frozenset(), device, named), pass_on=lambda *_, **__: NotImplemented)
    return native_hooks.make(hook, device, named, kernel)


class _Switch:
    def __init__(self) -> None:
        self.setting = _OFF
        self._lock = threading.RLock()
        self._pauses = 0
        self._library: torch.library.Library | None = None
        self._native_kernels: list[object] = []  # each is registered for as long as it lives

    @internals.hide_from_dynamo
    def set(self, setting: _Setting) -> _Setting:
        """Put `setting` in force, and return the one that it replaces."""
        with self._lock:
            earlier, self.setting = self.setting, setting
            if setting != earlier:
                self._install()
            return earlier

    def add_pauses(self, count: int) -> None:
        with self._lock:
            self._pauses += count
            self._install()

    def _install(self) -> None:
        self._library = None  # Its kernels go with it.
        self._native_kernels.clear()
        internals.forget_traced_kernels(HOOKS)
        if self._pauses or not self.setting.ops:
            return
        self._library = torch.library.Library("aten", "IMPL")
        for op, hook in HOOKS.items():
            if hook.name not in self.setting.ops:
                continue
            if native and (
                kernel := native.install(_native_hook(hook, self.setting.device, self.setting.named))
            ):
                self._native_kernels.append(kernel)
            else:
                self._library.impl(op, _kernel(hook, self.setting), "BackendSelect", with_keyset=True)


_switch = _Switch()


class _Change(contextlib.ExitStack):
    """A setting that is already in force. `with` undoes it at the end. A decorator moves it to each call."""

    def __init__(self, setting: _Setting) -> None:
        super().__init__()
        self._setting = setting
        self.callback(_switch.set, _switch.set(setting))

    def __call__(self, function: _Function) -> _Function:
        self.close()
        return cast(_Function, internals.context_decorator(lambda: _Change(self._setting), function))


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Serve nothing, whatever the setting is or becomes."""
    _switch.add_pauses(1)
    try:
        yield
    finally:
        _switch.add_pauses(-1)


def renew_allowance() -> None:
    """Plan the next new layouts at their first call, as a new process does."""
    if native:
        native.renew_allowance()


def _device_type(device: str | torch.device | None) -> str:
    has_npu = hasattr(torch, "npu") and torch.npu.is_available()
    if device is None:
        return "npu" if has_npu else "cpu"
    kind = str(device).partition(":")[0].lower()
    if kind not in devices.BACKEND_KEYS:
        raise ValueError(f"enable: device must be 'npu' or 'cpu', not {device!r}")
    if kind == "npu" and not has_npu:
        raise RuntimeError("enable: device is 'npu', but torch_npu is not imported or finds no NPU")
    return kind


@overload
def enable(ops: str | Iterable[str] | None = None, device: str | torch.device | None = None) -> _Change: ...
@overload
def enable(ops: _Function) -> _Function: ...
@internals.hide_from_dynamo
def enable(ops: Any = None, device: str | torch.device | None = None) -> Any:
    """Send PyTorch's own fused AdamW, gradient clipping, copies, fills, rolls and more to these kernels.

    `roll`, `masked_fill`, `masked_fill_` and `sub_` are served unless the destination has many gaps. So are
    `copy_`, `fill_`, `zero_`, `cat`, `_foreach_mul_` by a tensor and `_fused_adamw_`, where that saves a
    launch or a pass. Any other call goes on to the built-in, and `stats()` says why.

    AdamW's results can differ from the built-in's in their last bits, and so can `sub_`'s with an `alpha`.

    Called plainly, it lasts until `disable()`. In a `with` statement or as a decorator, it restores the
    earlier setting on the way out.

    The switch is process-wide: it holds for every thread, autograd's included. Change it only while no
    other thread is inside one of these operators.

    Args:
        ops: The only names to serve, in place of any earlier choice. They are then served wherever they
            are supported, whether or not that pays.
        device: The kind of device to serve: "npu" where there is one, else "cpu".
    """
    if callable(ops):
        return enable(device=device)(ops)
    names = frozenset(NAMES if ops is None else [ops] if isinstance(ops, str) else ops)
    if unknown := names.difference(NAMES):
        raise ValueError(f"enable: ops has {sorted(unknown, key=str)}, but the choices are {[*NAMES]}")
    kind = _device_type(device)
    if kind == "npu":
        npu.load_kernels()  # so that a build without them says so here
    if not native:
        warnings.warn(
            f"enable: without the native module, every hooked call is slow: {why_missing}", stacklevel=2
        )
    return _Change(_Setting(names, kind, named=ops is not None))


@internals.hide_from_dynamo
def disable() -> _Change:
    """Undo `enable()`. In a `with` statement or as a decorator, it then restores the earlier setting."""
    return _Change(_OFF)


def is_enabled() -> bool:
    """Return whether `enable()` is in force for any op."""
    return bool(_switch.setting.ops)


class Stats(NamedTuple):
    """What became of the calls of one op."""

    served: int
    passed: dict[str, int]  # on to the built-in, by reason


def stats(reset: bool = False) -> dict[str, Stats]:
    """Return the calls that `enable()` has seen in all threads, by ATen's name for the op.

    Args:
        reset: Count from zero afterwards.
    """
    for name, reason, count in native.take_counts() if native else ():
        _counts[name, reason or None] += count
    counts = _counts.copy()
    if reset:
        _counts.subtract(counts)
    return {
        name: Stats(
            counts[name, None],
            {
                reason: count
                for (op, reason), count in counts.most_common()
                if op == name and reason and count
            },
        )
        for name in NAMES
    }
