"""`ak.enable()`: PyTorch's own operators, sent to our kernels where that pays."""

import contextlib
import numbers
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast, overload

import torch

from ascend_kernels._compat import internals
from ascend_kernels._drop_in import bitsandbytes_ops, hooks, kernels, rounding
from ascend_kernels._drop_in.hooks import HOOKS
from ascend_kernels._runtime import devices, npu
from ascend_kernels._runtime.extension import native, why_missing

NAMES = hooks.NAMES + bitsandbytes_ops.NAMES

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Setting(NamedTuple):
    ops: frozenset[str]
    device: str
    named: bool = False  # the user listed the ops
    rounding_seed: int | None = None


_OFF = _Setting(frozenset(), "cpu")

# The environment's seed, which a program's own `enable()` must not drop.
default_rounding_seed: int | None = None


class _Switch:
    def __init__(self) -> None:
        self.setting = _OFF
        self._lock = threading.RLock()
        self._pauses = 0
        self._registrations: list[object] = []
        self._rounding = contextlib.ExitStack()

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
        ops, device, named, _ = _OFF if self._pauses else self.setting
        seed = self.setting.rounding_seed
        self._registrations.clear()
        self._rounding.close()
        internals.forget_traced_kernels(HOOKS)
        bitsandbytes_ops.serve(ops, device, named, kernels.count)
        if seed is not None:
            self._rounding.enter_context(rounding.in_force(seed, paused=bool(self._pauses)))
        for hook in HOOKS.values():
            if hook.name in ops:
                self._registrations.append(kernels.register(hook, device, named, seed is not None))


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


def _checked_seed(seed: Any) -> int | None:
    """Return the seed as an int64. The kernels take it modulo 2^64."""
    if seed is None:
        return None
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"enable: rounding_seed must be an integer or None, not {seed!r}")
    return (int(seed) + 2**63) % 2**64 - 2**63


def enable_on(device: str, ops: Any = None, rounding_seed: int | None = None) -> _Change:
    """Do `enable` for a kind of device, without asking whether there is one."""
    names = frozenset(NAMES if ops is None else [ops] if isinstance(ops, str) else ops)
    if unknown := names.difference(NAMES):
        raise ValueError(f"enable: ops has {sorted(unknown, key=str)}, but the choices are {[*NAMES]}")
    seed = _checked_seed(default_rounding_seed if rounding_seed is None else rounding_seed)
    if seed is not None:
        names |= {rounding.OP}
    if not native:
        warnings.warn(
            f"enable: without the native module, every hooked call is slow: {why_missing}", stacklevel=3
        )
    return _Change(_Setting(names, device, ops is not None, seed))


@overload
def enable(
    ops: str | Iterable[str] | None = None,
    device: str | torch.device | None = None,
    *,
    rounding_seed: int | None = None,
) -> _Change: ...
@overload
def enable(ops: _Function) -> _Function: ...
@internals.hide_from_dynamo
def enable(
    ops: Any = None, device: str | torch.device | None = None, *, rounding_seed: int | None = None
) -> Any:
    """Send PyTorch's own fused AdamW, gradient clipping, copies, fills, rolls and more to these kernels.

    `roll`, `masked_fill`, `masked_fill_` and `sub_` are served unless the destination has many gaps. So are
    `copy_`, `fill_`, `zero_`, `cat`, `_foreach_add_` of a number, `_foreach_mul_` by a tensor and
    `_fused_adamw_`, where that saves a launch or a pass. Any other call goes on to the built-in, and
    `stats()` says why.

    AdamW's results can differ from the built-in's in their last bits, and so can `sub_`'s with an `alpha`.

    Called plainly, it lasts until `disable()`. In a `with` statement or as a decorator, it restores the
    earlier setting on the way out.

    The switch is process-wide: it holds for every thread, autograd's included. Change it only while no
    other thread is inside one of these operators.

    Args:
        ops: The only names to serve, in place of any earlier choice. They are then served wherever they
            are supported, whether or not that pays.
        device: The kind of device to serve: "npu" where there is one, else "cpu".
        rounding_seed: Any integer, the same on every rank. PyTorch's fused AdamW then rounds bfloat16
            stochastically, on the CPU too, and any other step of bfloat16 parameters is warned of.
    """
    if callable(ops):
        return enable(device=device, rounding_seed=rounding_seed)(ops)
    kind = _device_type(device)
    if kind == "npu":
        npu.load_kernels()  # so that a build without them says so here
    return enable_on(kind, ops, rounding_seed)


@internals.hide_from_dynamo
def disable() -> _Change:
    """Undo `enable()`. In a `with` statement or as a decorator, it then restores the earlier setting."""
    return _Change(_OFF)


def is_enabled() -> bool:
    """Return whether `enable()` is in force for any op."""
    return bool(_switch.setting.ops)


class Stats(NamedTuple):
    """The calls of one op that were served, and those that were passed on."""

    served: int
    passed: dict[str, int]  # on to the built-in, by reason


def stats(reset: bool = False) -> dict[str, Stats]:
    """Return the calls that `enable()` has seen in all threads, by ATen's name for the op.

    Args:
        reset: Count from zero afterwards.
    """
    for name, reason, count in native.take_counts() if native else ():
        kernels.counts[name, reason or None] += count
    counts = kernels.counts.copy()
    if reset:
        kernels.counts.subtract(counts)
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
