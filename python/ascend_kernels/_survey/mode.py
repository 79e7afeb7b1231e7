"""The dispatch mode that shows a survey each op, and runs it as it would have run unwatched."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._drop_in.choice import tensors_among
from ascend_kernels._runtime.devices import BACKEND_KEYS
from ascend_kernels._survey import traffic

# A kernel's own calls rely on these keys, to resolve `x.conj()` for example.
_LAZY_KEYS = ("Conjugate", "Negative", "ZeroTensor")
_AUTOCAST_KEYS = ("AutocastCPU", "AutocastCUDA", "AutocastPrivateUse1")


class Observer(Protocol):
    @property
    def watching(self) -> bool: ...

    def see(
        self, op: Overload, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[[bool], Any]
    ) -> Any:
        """Return `run(look_inside)`. If that is true, the calls that the op makes come here too."""


@functools.cache
def _keys_for_inner_calls(op: Overload, inference: bool) -> tuple[str, ...]:
    """The keys that would still be on in the op's kernel."""
    keys: tuple[str, ...] = _LAZY_KEYS
    if op.namespace != "aten" and not any(internals.has_kernel(op, key) for key in _AUTOCAST_KEYS):
        keys += _AUTOCAST_KEYS
    if op is torch.ops.aten._trilinear.default:  # ATen's one kernel whose inner products are autocast
        keys += tuple(
            key for key in _AUTOCAST_KEYS if not internals.has_kernel(torch.ops.aten.bilinear.default, key)
        )
    # A list op, say, leaves version counters to the calls inside it. Autograd turns that off for a pure op.
    if (inference or internals.schema(op).is_mutable) and not internals.has_kernel(op, "ADInplaceOrView"):
        keys += ("ADInplaceOrView",)
    return keys


@functools.cache
def _is_composite(op: Overload, device: str) -> bool:
    """Autograd replaces such an op by its parts, so a dispatch mode meets it whole only in inference mode."""
    own_kernels = BACKEND_KEYS.get(device, "CPU"), "CompositeExplicitAutograd"
    return (
        op.namespace == "aten"
        and device in (*BACKEND_KEYS, "meta")
        and internals.has_kernel(op, "CompositeImplicitAutograd")
        and not any(internals.has_kernel(op, key) for key in own_kernels)
    )


def _runs_torch_npus_kernel(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    tensors = tensors_among([*args, *kwargs.values()])
    devices = {each.device.type for each in tensors} or {getattr(kwargs.get("device"), "type", "cpu")}
    return (
        devices - {"cpu"} == {"npu"}
        and op.namespace in ("aten", "npu")
        and all(traffic.is_strided(each) and not internals.is_fake(each) for each in tensors)
        and all(
            isinstance(args[position], Tensor) for position in internals.tensor_positions(op)
        )  # and no number
        and not internals.modes_below()
    )


class Mode(internals.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, observer: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer = observer

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would run its function eagerly, and never try it again."""
        return True

    @internals.hide_from_dynamo
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not internals.is_overload(op):  # such as torch.cond
            return op(*args, **kwargs)
        below = internals.modes_below()
        wrapped = any(map(internals.wraps_tensors, types))
        if wrapped and all(map(internals.is_fake_mode, below)):
            return NotImplemented  # A DTensor, say, which comes back here with its local tensors.
        with internals.with_callers_keys(_keys_for_inner_calls(op, torch.is_inference_mode_enabled())):
            if wrapped or not self._observer.watching or any(map(internals.is_tracer, below)):
                return op(*args, **kwargs)
            if all(map(internals.is_fake_mode, below)) and self._decomposes(op, args):
                with internals.pushed(self):
                    return internals.call_decomposition(op, *args, **kwargs)
            return self._observer.see(op, args, kwargs, functools.partial(self._run, op, args, kwargs))

    def _decomposes(self, op: Overload, args: Sequence[Any]) -> bool:
        tensors = tensors_among(args)
        return bool(tensors) and all(
            _is_composite(op, each.device.type) and traffic.is_strided(each) for each in tensors
        )

    def _run(self, op: Overload, args: Sequence[Any], kwargs: dict[str, Any], look_inside: bool) -> Any:
        """Only torch_npu's kernels are looked into, since the calls inside a CPU's are not made on a chip."""
        if look_inside and _runs_torch_npus_kernel(op, args, kwargs):
            with internals.pushed(self):
                return internals.call_npu_kernel(op, *args, **kwargs)
        return op(*args, **kwargs)
