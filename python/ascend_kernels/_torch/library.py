"""Registers an operator's record with PyTorch: a schema for each overload, and a kernel for each key."""

import functools
import types
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import call, lists, schema
from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, KeySet, Overload
from ascend_kernels._refusal import Refusal
from ascend_kernels._torch import autograd, batching, boxed, entry, native, sharding, tracing
from ascend_kernels._torch.import_hook import after_import

# Every layout and device reaches `call.run`, which refuses the unsupported ones by name.
_BACKEND_KEYS = ("CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorPrivateUse1")

# The rules of every parameter update, for its record.
UPDATE_RULES: dict[str, Any] = {
    "elementwise": True,
    "autograd": autograd.update,
    "vmap": batching.update,
    "dtensor": sharding.update,
}

# By name, the function that calling each op in `torch.ops` leads to.
ENTRIES = types.SimpleNamespace()

_library = torch.library.Library("ascend_kernels", "DEF")


def register(operator: Operator) -> Operator:
    """Make it `torch.ops.ascend_kernels.NAME`, and list it in OPERATORS."""
    OPERATORS[operator.name] = operator
    overloads = list(schema.overloads(operator.parameters))
    for overload in overloads:
        name = f"{operator.name}.{overload.name}".removesuffix(".default")
        returns = "()" if operator.written else "Tensor"
        _library.define(
            f"{name}({schema.text(overload.parameters)}) -> {returns}", tags=(torch.Tag.pt2_compliant_tag,)
        )
    packet = getattr(torch.ops.ascend_kernels, operator.name)
    for overload in overloads:
        _implement(operator, overload, getattr(packet, overload.name))
    sites = [native.implement(operator, overload, packet) for overload in overloads if native.AVAILABLE]
    with internals.needed_for("the short forms of arguments, such as one shift for a list"):
        _replace_entries(operator, overloads, packet)
        if sites:
            native.parse_arguments(operator, overloads, sites, packet)
    setattr(ENTRIES, operator.name, getattr(packet, "op", packet))
    return operator


def register_list_form(single: Operator, inspect: Kernel | None = None) -> Operator:
    """Register `foreach_NAME` for a parameter update. `inspect` sees the whole lists."""
    return register(
        lists.list_form(single, inspect=inspect, vmap=batching.update_list, dtensor=sharding.update_list)
    )


def _implement(operator: Operator, overload: schema.Overload, op: Overload) -> None:
    name = operator.name

    def implement(key: str, kernel: Kernel, *, with_keyset: bool = False) -> None:
        _library.impl(op, internals.hide_from_dynamo(kernel), key, with_keyset=with_keyset)

    def differentiate(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        return operator.autograd(name, internals.below_autograd(op, keyset), *args, **kwargs)

    for key in _BACKEND_KEYS:
        implement(key, _raising_errors(call.run, operator, overload))
    # The kernels honour these bits, so PyTorch need not resolve them into a copy.
    for key in ("Conjugate", "Negative"):
        _library.impl(op, torch.library.fallthrough_kernel, key)
    implement("Autograd", differentiate, with_keyset=True)
    torch.library.register_fake(op, _raising_errors(call.fake, operator, overload), lib=_library)
    torch.library.register_vmap(op, batching.by_signature(operator, overload), lib=_library)
    if operator.written and not native.AVAILABLE:
        implement("ADInplaceOrView", _versioning_kernel(name, op), with_keyset=True)
    with internals.needed_for("torch.compile, export and jit.trace"):
        tracing.register(op)
    for key, kernel in operator.other_kernels.items():
        implement(key, kernel)
    # DTensor is slow to import, and no DTensor can exist until someone has imported it.
    after_import("torch.distributed.tensor", lambda: sharding.register(name, op, operator.dtensor, _library))


def _raising_errors(run: Kernel, operator: Operator, overload: schema.Overload) -> Kernel:
    """Return a kernel that raises PyTorch's own type of exception where `run` refuses."""
    names = [parameter.name for parameter in overload.parameters]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return run(operator, **dict(zip(names, args, strict=False)), **kwargs)
        except Refusal as refusal:
            raise refusal.as_error(operator.name) from None

    return kernel


def _versioning_kernel(name: str, op: Overload) -> Kernel:
    """Return the ADInplaceOrView kernel, which PyTorch does not supply for a mutating custom op."""

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> None:
        written = args[0] if type(args[0]) is list else args[:1]
        if not torch.is_inference_mode_enabled() and any(map(Tensor.is_inference, written)):
            raise RuntimeError(
                f"{name}: Inplace update to inference tensor outside InferenceMode is not allowed. "
                "Clone it to get a normal tensor."
            )
        internals.below_versioning(op, keyset, *args, **kwargs)
        torch.autograd.graph.increment_version(written)

    return kernel


def _replace_entries(operator: Operator, overloads: list[schema.Overload], packet: Any) -> None:
    either = {parameter.name for parameter in operator.parameters if len(parameter.types) > 1}
    by_tensors: dict[frozenset[str], Kernel] = {}
    for overload in overloads:
        tensors = frozenset(each.name for each in overload.parameters if each.takes_tensor) & either
        op = getattr(packet, overload.name)
        internals.replace_entry(op, functools.partial(boxed.follow_traced_numbers, op))
        make = functools.partial(entry.make, operator.name, overload.parameters, {})
        by_tensors[tensors] = internals.replace_entry(op, make)
    internals.replace_entry(
        packet, functools.partial(entry.make, operator.name, operator.parameters, by_tensors)
    )
