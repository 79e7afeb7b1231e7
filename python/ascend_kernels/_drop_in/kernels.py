"""The dispatcher kernel of each hook, which serves a call or passes it on, and counts it.

The kernels sit at BackendSelect, the last dispatch key before a device's kernel. Autograd, transforms and
tensor subclasses have all had their turn by then, and the built-in stays registered, one step further on.
"""

import collections
import functools
from typing import Any

import torch

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel, KeySet
from ascend_kernels._drop_in import choice, native_hooks, rounding
from ascend_kernels._drop_in.hooks import Hook
from ascend_kernels._refusal import Refusal
from ascend_kernels._runtime import devices
from ascend_kernels._runtime.extension import native

# Calls, by the op's name and the reason for passing them on. None means served.
counts: collections.Counter[tuple[str, str | None]] = collections.Counter()


def count(name: str, reason: str | None) -> None:
    counts[name, reason] += 1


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


def _server(hook: Hook, device: str, named: bool, rounds: bool) -> DispatchKernel:
    """Return a function of a call's key bits and arguments, which gives NotImplemented to pass it on."""
    key = devices.BACKEND_KEYS[device]
    # The second set has a 0-d CPU operand, which is also how ATen passes a number.
    ours = {internals.bits_of("BackendSelect", key), internals.bits_of("BackendSelect", key, "CPU")}

    def serve(key_bits: int, *args: Any, **kwargs: Any) -> Any:
        if rounds and rounding.current and rounding.is_wanted_for(args[0]):
            reason, result = rounding.current.step(*args, **kwargs), None
        elif key_bits in ours:
            reason, result = _serve(hook, named, args, kwargs)
        else:
            elsewhere = any(each.device.type != device for each in choice.tensors_among(args))
            reason = choice.OTHER_DEVICE if elsewhere else choice.UNSUPPORTED
        count(hook.name, reason)
        return NotImplemented if reason else result

    return internals.hide_from_dynamo(serve)


@functools.cache
def _native_hook(hook: Hook, device: str, named: bool, rounds: bool) -> Any:
    return native_hooks.make(hook, device, named, rounds, _server(hook, device, named, rounds))


def register(hook: Hook, device: str, named: bool, has_seed: bool) -> object:
    """Register the hook's kernel, for as long as the result lives."""
    rounds = has_seed and hook.name == rounding.OP
    # C++ passes a call on as it came, where Python would lose a tensor's names or a number's wrapping.
    if native and (registration := native.install(_native_hook(hook, device, named, rounds))):
        return registration
    serve = _server(hook, device, named, rounds)

    @internals.hide_from_dynamo
    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        result = serve(internals.key_bits(keyset), *args, **kwargs)
        return (
            internals.call_backend(hook.op, keyset, *args, **kwargs) if result is NotImplemented else result
        )

    library = torch.library.Library("aten", "IMPL")
    library.impl(hook.op, kernel, "BackendSelect", with_keyset=True)
    return library
