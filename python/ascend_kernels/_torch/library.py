"""The `torch.ops.ascend_kernels` operators: their schemas, and a kernel for each dispatch key."""

import functools
from typing import NamedTuple

import torch

from ascend_kernels._ops import assign, assign_sub, cast, foreach, masked_fill, roll
from ascend_kernels._torch import autograd, batching, eager, internals, tracing
from ascend_kernels._torch.import_hook import after_import
from ascend_kernels._torch.internals import Kernel


class Operator(NamedTuple):
    name: str
    signature: str  # `{value}` is Tensor in the default overload and Scalar in the `Scalar` one
    run: Kernel
    fake: Kernel
    autograd: Kernel
    vmap: Kernel


OPERATORS = (
    Operator(
        "assign",
        "(Tensor(a!) ref, {value} value) -> ()",
        assign.run,
        assign.fake,
        autograd.update,
        batching.update,
    ),
    Operator(
        "assign_sub",
        "(Tensor(a!) var, {value} value, *, Scalar alpha=1) -> ()",
        assign_sub.run,
        assign_sub.fake,
        autograd.update,
        batching.update,
    ),
    Operator(
        "cast",
        "(Tensor x, ScalarType dtype) -> Tensor",
        cast.run,
        cast.fake,
        autograd.cast,
        batching.cast,
    ),
    Operator(
        "masked_fill",
        "(Tensor x, Tensor mask, {value} value, *, bool invert=False) -> Tensor",
        masked_fill.run,
        masked_fill.fake,
        autograd.masked_fill,
        batching.masked_fill,
    ),
    Operator(
        "masked_fill_",
        "(Tensor(a!) x, Tensor mask, {value} value, *, bool invert=False) -> ()",
        masked_fill.run_inplace,
        masked_fill.fake_inplace,
        autograd.masked_fill_,
        batching.masked_fill_,
    ),
    Operator(
        "roll",
        "(Tensor x, SymInt[1] shifts, int[1] dims=[], *, Scalar? fill=None) -> Tensor",
        roll.run,
        roll.fake,
        autograd.roll,
        batching.roll,
    ),
    Operator(
        "foreach_assign",
        "(Tensor(a!)[] refs, Tensor[] values) -> ()",
        foreach.assign,
        foreach.fake_assign,
        autograd.update,
        batching.update_list,
    ),
    Operator(
        "foreach_assign_sub",
        "(Tensor(a!)[] vars, Tensor[] values, *, Scalar alpha=1) -> ()",
        foreach.assign_sub,
        foreach.fake_assign_sub,
        autograd.update,
        batching.update_list,
    ),
)

# Other layouts and devices reach `run` too, which refuses them by name. So do lists with no member.
_OTHER_KEYS = ("CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorPrivateUse1")

_library = torch.library.Library("ascend_kernels", "DEF")


def _register_overload(operator: Operator, overload: str, signature: str) -> None:
    name = operator.name if overload == "default" else f"{operator.name}.{overload}"
    _library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(torch.ops.ascend_kernels, operator.name), overload)
    rule = functools.partial(operator.autograd, operator.name)
    vmap_rule = functools.partial(operator.vmap, operator.name)

    def implement(key: str, kernel: Kernel, *, with_keyset: bool = False) -> None:
        _library.impl(name, internals.hide_from_dynamo(kernel), key, with_keyset=with_keyset)

    for key in (*eager.BACKEND_KEYS.values(), *_OTHER_KEYS):
        implement(key, operator.run)
    # The kernels honour these bits, so PyTorch need not resolve them into a copy.
    for key in ("Conjugate", "Negative"):
        _library.impl(name, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(op, operator.fake, lib=_library)
    torch.library.register_vmap(op, vmap_rule, lib=_library)

    if signature.endswith("-> ()"):
        implement(
            "ADInplaceOrView", eager.versioning_kernel(operator.name, op, operator.run), with_keyset=True
        )
        implement("Autograd", eager.mutating_kernel(op, operator.run, rule), with_keyset=True)
        tracing.register(operator.name, op, _library)
    else:
        implement("Autograd", eager.functional_kernel(op, operator.run, rule), with_keyset=True)
    if operator.name == "masked_fill_":
        implement("FuncTorchDynamicLayerFrontMode", batching.masked_fill_under_transform)
        # The older vmap, behind `torch.autograd.functional`, can loop over a new result but not a write.
        implement("Batched", batching.masked_fill_by_copy)


def _register_sharding_rules() -> None:
    from ascend_kernels._torch import sharding

    for operator in OPERATORS:
        packet = getattr(torch.ops.ascend_kernels, operator.name)
        for overload in packet.overloads():
            sharding.register(operator.name, getattr(packet, overload), _library)


def register() -> None:
    for operator in OPERATORS:
        _register_overload(operator, "default", operator.signature.format(value="Tensor"))
        before_value, takes_number, _ = operator.signature.partition("{value}")
        if takes_number:
            _register_overload(operator, "Scalar", operator.signature.format(value="Scalar"))
            packet = getattr(torch.ops.ascend_kernels, operator.name)
            internals.choose_overload_by_value(packet, position=before_value.count(","))
    internals.accept_single_shift(torch.ops.ascend_kernels.roll)
    # DTensor is slow to import, and no DTensor can exist until someone has imported it.
    after_import("torch.distributed.tensor", _register_sharding_rules)
