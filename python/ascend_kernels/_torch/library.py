"""Registers an operator's record with PyTorch: a schema for each overload, and a kernel for each key."""

import functools
import types
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import call, lists, schema
from ascend_kernels._calls.record import OPERATORS, Operator
from ascend_kernels._compat import internals, releases
from ascend_kernels._compat.internals import DispatchKernel, KeySet
from ascend_kernels._refusal import Refusal
from ascend_kernels._torch import autograd, batching, boxed, entry, forms, native, sharding, tracing
from ascend_kernels._torch.forms import Form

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


def register(operator: Operator) -> Operator:
    """Make it `torch.ops.ascend_kernels.NAME`, and list it in OPERATORS."""
    OPERATORS[operator.name] = operator
    overloads = list(schema.overloads(operator.parameters))
    tensors = ", ".join(["Tensor"] * len(operator.results))
    returns, tags = tensors if len(operator.results) == 1 else f"({tensors})", (torch.Tag.pt2_compliant_tag,)
    names = [f"{operator.name}.{overload.name}".removesuffix(".default") for overload in overloads]
    public = [
        Form("ascend_kernels", name, overload.parameters, returns, tags)
        for name, overload in zip(names, overloads, strict=True)
    ]
    boxed_forms = {form: boxed.define(form) for form in public if boxed.numbers(form)}
    for form in public:
        _implement(operator, form)
        tracing.register(form, boxed_forms.get(form))
    packet = getattr(torch.ops.ascend_kernels, operator.name)
    sites = [native.implement(operator, overload, packet) for overload in overloads if native.AVAILABLE]
    by_tensors: dict[frozenset[str], DispatchKernel] = {
        _tensors_for_numbers(operator, form): form.op for form in public
    }
    setattr(ENTRIES, operator.name, entry.make(operator.name, operator.parameters, by_tensors, packet))
    with releases.needed_for("quick calls, and the short forms of arguments in torch.ops"):
        _replace_entries(operator, public, boxed_forms, packet)
        if sites:
            native.parse_arguments(operator, overloads, sites, packet)
        setattr(ENTRIES, operator.name, packet.op)
    return operator


def register_list_form(single: Operator, **own: Any) -> Operator:
    """Register `foreach_NAME` for a parameter update. `own` are fields that see the whole lists."""
    return register(lists.list_form(single, **own))


def _implement(operator: Operator, form: Form) -> None:
    name, op = operator.name, form.op
    check = _raising_errors(call.fake, operator, form)

    def fake(*args: Any, **kwargs: Any) -> Any:
        releases.warn_if_missing(releases.COMPILE)  # Every compiler comes through here.
        return check(*args, **kwargs)

    def differentiate(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        return operator.autograd(name, internals.below_autograd(op, keyset), *args, **kwargs)

    for key in _BACKEND_KEYS:
        form.implement(key, _raising_errors(call.run, operator, form))
    form.keep_lazy_bits()
    form.implement("Autograd", differentiate, with_keyset=True)
    torch.library.register_fake(op, fake, lib=form.library)
    if operator.vmap:
        torch.library.register_vmap(op, batching.by_signature(operator), lib=form.library)
    if form.written and not native.AVAILABLE:
        form.implement("ADInplaceOrView", _versioning_kernel(name, form), with_keyset=True)
    with releases.needed_for("torch.func"):
        for key, kernel in operator.other_kernels.items():
            form.implement(key, kernel)
    if operator.dtensor:
        sharding.register(operator, form)


def _raising_errors(run: DispatchKernel, operator: Operator, form: Form) -> DispatchKernel:
    """Return a kernel that raises PyTorch's own type of exception where `run` refuses."""
    names = [parameter.name for parameter in form.parameters]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return run(operator, **dict(zip(names, args, strict=False)), **kwargs)
        except Refusal as refusal:
            raise refusal.as_error(operator.name) from None

    return kernel


def _versioning_kernel(name: str, form: Form) -> DispatchKernel:
    """Return the ADInplaceOrView kernel, which PyTorch does not supply for a mutating custom op."""
    positions = [position for position, parameter in enumerate(form.parameters) if parameter.is_written]

    def kernel(keyset: KeySet, *args: Any, **kwargs: Any) -> None:
        written = forms.tensors_in([args[position] for position in positions])
        if not torch.is_inference_mode_enabled() and any(map(Tensor.is_inference, written)):
            raise RuntimeError(
                f"{name}: Inplace update to inference tensor outside InferenceMode is not allowed. "
                "Clone it to get a normal tensor."
            )
        internals.below_versioning(form.op, keyset, *args, **kwargs)
        torch.autograd.graph.increment_version(written)

    return kernel


def _tensors_for_numbers(operator: Operator, form: Form) -> frozenset[str]:
    """Return the arguments that may be a number or a tensor, and that this overload takes as tensors."""
    choices = zip(operator.parameters, form.parameters, strict=True)
    return frozenset(
        chosen.name for either, chosen in choices if len(either.types) > 1 and chosen.takes_tensor
    )


def _replace_entries(
    operator: Operator, public: list[Form], boxed_forms: dict[Form, Form], packet: Any
) -> None:
    by_tensors: dict[frozenset[str], DispatchKernel] = {}
    for form in public:
        if form in boxed_forms:
            follow = functools.partial(boxed.follow_traced_numbers, form, boxed_forms[form])
            internals.replace_entry(form.op, follow)
        make = functools.partial(entry.make, operator.name, form.parameters, {})
        by_tensors[_tensors_for_numbers(operator, form)] = internals.replace_entry(form.op, make)
    internals.replace_entry(
        packet, functools.partial(entry.make, operator.name, operator.parameters, by_tensors)
    )
