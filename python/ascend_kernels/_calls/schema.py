"""An operator's signature, and the dispatcher's overloads that follow from it.

A signature is a PyTorch schema in which a type may be `A|B`: a number or a 0-d tensor. Each choice is an
overload, and `default` takes the first type of each.
"""

import ast
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

_NUMBER_TYPES = ("Scalar", "Scalar?")


@dataclass(frozen=True)
class Parameter:
    name: str
    types: tuple[str, ...]
    default_text: str  # empty if the argument is required
    keyword_only: bool

    @functools.cached_property
    def default(self) -> Any:
        return ast.literal_eval(self.default_text or "None")

    @functools.cached_property
    def takes_tensor(self) -> bool:
        """A tensor, or a list of them."""
        return any(kind.startswith("Tensor") for kind in self.types)

    @functools.cached_property
    def takes_number(self) -> bool:
        """A number that reaches the kernel, as opposed to a flag or a dim, which shapes the plan."""
        return any(kind in _NUMBER_TYPES for kind in self.types)

    @functools.cached_property
    def is_written(self) -> bool:
        return "!" in self.types[0]

    @functools.cached_property
    def is_list(self) -> bool:
        """Of tensors."""
        return self.takes_tensor and self.types[0].endswith("[]")

    @functools.cached_property
    def is_integer_list(self) -> bool:
        return self.types[0].startswith(("int[", "SymInt["))

    def __str__(self) -> str:
        return f"{'|'.join(self.types)} {self.name}={self.default_text}".removesuffix("=")


class Overload(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]  # each of one type


def parse(signature: str) -> tuple[Parameter, ...]:
    """Read the text between a schema's parentheses."""
    parameters, keyword_only = [], False
    for declaration in signature.split(", "):
        if declaration == "*":
            keyword_only = True
            continue
        types, named = declaration.split()
        name, _, default_text = named.partition("=")
        parameters.append(Parameter(name, tuple(types.split("|")), default_text, keyword_only))
    return tuple(parameters)


def text(parameters: Sequence[Parameter]) -> str:
    """The inverse of `parse`."""
    positional = [str(each) for each in parameters if not each.keyword_only]
    keywords = [str(each) for each in parameters if each.keyword_only]
    return ", ".join([*positional, "*", *keywords] if keywords else positional)


def overloads(parameters: Sequence[Parameter]) -> Iterator[Overload]:
    """Yield `default` first. The others are named like `Scalar`, `tensor_alpha` and `Scalar_tensor_alpha`."""
    for types in itertools.product(*(each.types for each in parameters)):
        chosen: list[Parameter] = []
        changes = []
        for parameter, kind in zip(parameters, types, strict=True):
            if kind != parameter.types[0]:
                changes.append(f"{kind.lower()}_{parameter.name}" if parameter.keyword_only else kind)
            chosen.append(replace(parameter, types=(kind,)))
            if kind == "Tensor":
                # torch.library's rules cannot see a keyword-only tensor. It may still be passed by name.
                # The tensor must keep its place, as TorchScript tells overloads apart by types alone.
                chosen = [replace(each, default_text="", keyword_only=False) for each in chosen]
            elif kind == "Tensor?":
                chosen = [replace(each, keyword_only=False) for each in chosen]
        yield Overload("_".join(changes) or "default", tuple(chosen))
