"""The host's description of a kernel: its operands, their roles and extents, and its tiling keys."""

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Role(enum.Flag):
    IN = enum.auto()
    OUT = enum.auto()
    IN_OUT = IN | OUT


class Extent(enum.Enum):
    """How many values an operand has. The first three are copied in tiles, and the body reads the others."""

    ELEMENT = "one for each element"
    NIBBLE = "four bits for each element"
    BLOCK = "one for each block"
    MEMBER = "one for each member of a list"
    TABLE = "a small table"

    @property
    def is_tiled(self) -> bool:
        return self not in (Extent.MEMBER, Extent.TABLE)


class OperandSpec(NamedTuple):
    """An operand, as the kernel declares it."""

    name: str
    role: Role = Role.IN
    extent: Extent = Extent.ELEMENT


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    name: str
    operands: tuple[OperandSpec, ...]  # in the order of the pointers: written, read in tiles, and untiled
    keys: Mapping[int, str]  # what each tiling key means
    device_scalars: tuple[str, ...] = ()  # further pointers, each null or to one number that it reads

    def __repr__(self) -> str:
        return f"Kernel({self.name})"

    @functools.cached_property
    def roles(self) -> tuple[Role, ...]:
        return tuple(operand.role for operand in self.operands)

    @functools.cached_property
    def outputs(self) -> tuple[int, ...]:
        """The operands that the kernel writes."""
        return tuple(index for index, role in enumerate(self.roles) if Role.OUT in role)

    @functools.cached_property
    def inputs(self) -> tuple[int, ...]:
        """The operands whose tiles the kernel reads."""
        read = [Role.IN in each.role and each.extent.is_tiled for each in self.operands]
        return tuple(index for index, is_read in enumerate(read) if is_read)
