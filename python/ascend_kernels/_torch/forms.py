"""The ops in the dispatcher, with the role of each argument.

A form is one overload of a public op, or a private op that stands in for one while a compiler runs. Saved
programs hold the private forms too, so their schemas must stay backward compatible.
"""

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._calls import schema
from ascend_kernels._calls.schema import Parameter
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import DispatchKernel, KeySet, Overload

Arguments = dict[str, Any]  # every argument of a call, by name, in the schema's order

# By namespace and `Form.name`.
FORMS: dict[tuple[str, str], "Form"] = {}


@functools.cache
def library(namespace: str) -> torch.library.Library:
    """Return a library that stays registered while Python exits, when an `atexit` handler may call an op."""
    made = torch.library.Library(namespace, "FRAGMENT")
    for reference in weakref.getweakrefs(made):
        if isinstance(finalizer := getattr(reference, "__callback__", None), weakref.finalize):
            finalizer.atexit = False
    return made


class Form:
    """Making one defines the op. `name` is `assign` or `assign.Scalar`."""

    def __init__(
        self,
        namespace: str,
        name: str,
        parameters: Sequence[Parameter],
        returns: str,
        tags: tuple[torch.Tag, ...] = (),
    ) -> None:
        self.library = library(namespace)
        self.library.define(f"{name}({schema.text(parameters)}) -> {returns}", tags=tags)
        packet, _, overload = name.partition(".")
        self.op: Overload = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
        self.namespace = namespace
        # Its private forms take this name. As overloads, two boxed forms could not be told apart.
        self.name = name.replace(".", "_")
        self.parameters, self.returns = tuple(parameters), returns
        self.written = tuple(each.name for each in parameters if each.is_written)
        self.lists = tuple(each.name for each in parameters if each.is_list)
        self._defaults = {each.name: each.default for each in parameters}
        self._positional = tuple(each.name for each in parameters if not each.keyword_only)
        FORMS[namespace, self.name] = self

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        return {**self._defaults, **dict(zip(self._positional, args, strict=False)), **kwargs}

    def split(self, arguments: Arguments) -> tuple[list[Any], dict[str, Any]]:
        """The inverse of `bind`."""
        keywords = dict(arguments)
        return [keywords.pop(name) for name in self._positional], keywords

    def call(self, arguments: Arguments) -> Any:
        args, kwargs = self.split(arguments)
        return self.op(*args, **kwargs)

    def implement(self, key: str, kernel: DispatchKernel, *, with_keyset: bool = False) -> None:
        self.library.impl(self.op, internals.hide_from_dynamo(kernel), key, with_keyset=with_keyset)

    def keep_lazy_bits(self) -> None:
        """The kernels honour the conjugate and negative bits, so PyTorch need not copy for them."""
        for key in ("Conjugate", "Negative"):
            self.library.impl(self.op, torch.library.fallthrough_kernel, key)


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """Return the tensors among some arguments, with each list spread out."""
    members = (value if isinstance(value, (list, tuple)) else [value] for value in values)
    return [each for group in members for each in group if isinstance(each, Tensor)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply `function` to an argument that is a tensor, or to the tensors in a list."""
    if isinstance(value, (list, tuple)):
        return [map_tensors(function, each) for each in value]
    return function(value) if isinstance(value, Tensor) else value


def _has_derivative(tensor: Tensor) -> bool:
    return (tensor.requires_grad and torch.is_grad_enabled()) or internals.has_tangent(tensor)


def define_private(
    namespace: str,
    name: str,
    parameters: Sequence[Parameter],
    returns: str,
    kernel: Callable[[Arguments], Any],
    fake: Callable[[Arguments], Any] | None = None,
) -> Form:
    """Define a form whose `kernel` calls a public op. Without `fake`, it serves fake tensors too."""
    form = Form(namespace, name, parameters, returns)

    def run(*args: Any, **kwargs: Any) -> Any:
        return kernel(form.bind(args, kwargs))

    def run_fake(*args: Any, **kwargs: Any) -> Any:
        return (fake or kernel)(form.bind(args, kwargs))

    def differentiate(keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
        # For a saved program that is trained. The public op has the derivative, or refuses.
        if any(map(_has_derivative, tensors_in(args))):
            return run(*args, **kwargs)
        return internals.below_autograd(form.op, keyset)(*args, **kwargs)

    form.implement("CompositeExplicitAutograd", run)
    form.implement("Autograd", differentiate, with_keyset=True)
    form.keep_lazy_bits()
    torch.library.register_fake(form.op, run_fake, lib=form.library)
    return form
