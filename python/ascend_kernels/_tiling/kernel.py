"""What the host knows of a kernel: its operands, their roles and its tiling keys."""

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Role(enum.Flag):
    IN = enum.auto()
    OUT = enum.auto()
    IN_OUT = IN | OUT
    NUMBER = enum.auto()  # a 0-d tensor, which has no tile


class Parameter(NamedTuple):
    """An operand, as the kernel declares it."""

    name: str
    role: Role = Role.IN


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    name: str
    operands: tuple[Parameter, ...]  # in the order of its entries' pointers; the written ones come first
    keys: Mapping[int, str]  # what each tiling key means
    device_scalars: tuple[str, ...] = ()  # further pointers, each null or to one number that it reads

    def __repr__(self) -> str:
        return f"Kernel({self.name})"

    @functools.cached_property
    def roles(self) -> tuple[Role, ...]:
        return tuple(operand.role for operand in self.operands)

    @functools.cached_property
    def outputs(self) -> tuple[int, ...]:
        """The operands that it writes."""
        return tuple(index for index, role in enumerate(self.roles) if Role.OUT in role)

    @functools.cached_property
    def inputs(self) -> tuple[int, ...]:
        """The operands whose tiles it reads."""
        return tuple(index for index, role in enumerate(self.roles) if Role.IN in role)
