"""Defining an op that only compilers see, and whose kernel calls one of the public ops.

Saved programs hold these ops, so their schemas must stay backward compatible too.
"""

import functools
from typing import Any

import torch

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Kernel, KeySet, Overload


@functools.cache
def library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


def name(op: Overload) -> str:
    """Return `assign` or `assign_Scalar`. As overloads, two boxed forms could not be told apart."""
    return str(op.name()).partition("::")[2].replace(".", "_")


def arguments(op: Overload) -> list[str]:
    """Return the schema's declarations, such as `Tensor x`, `*` and `Scalar alpha=1`."""
    return str(internals.schema(op)).partition("(")[2].partition(") -> ")[0].split(", ")


def _has_derivative(argument: Any) -> bool:
    if not isinstance(argument, torch.Tensor):
        return False
    return (argument.requires_grad and torch.is_grad_enabled()) or internals.has_tangent(argument)


def define(
    namespace: str, op_name: str, declarations: list[str], *, returns: str, kernel: Kernel, fake: Kernel
) -> Overload:
    owner = library(namespace)
    owner.define(f"{op_name}({', '.join(declarations)}) -> {returns}")
    private = internals.find_overload(namespace, op_name)

    def run(*args: Any, **kwargs: Any) -> Any:
        return kernel(*args, **kwargs)

    def differentiate(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        # For a saved program that is trained. The public op has the derivative, or refuses.
        if any(map(_has_derivative, internals.tree_leaves(args))):
            return kernel(*args, **kwargs)
        return internals.below_autograd(private, keyset)(*args, **kwargs)

    owner.impl(private, internals.hide_from_dynamo(run), "CompositeExplicitAutograd")
    owner.impl(private, internals.hide_from_dynamo(differentiate), "Autograd", with_keyset=True)
    for key in ("Conjugate", "Negative"):
        owner.impl(private, torch.library.fallthrough_kernel, key)
    torch.library.register_fake(private, fake, lib=owner)
    return private
