"""A job: what a launch must do, with its dimensions in their simplest form. It knows no chip's sizes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.steps import Route, Temp

# Longer runs are never rearranged.
_SHORT_RUN_BYTES = 1024


class View(NamedTuple):
    """A tensor without its address."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    width: int
    conjugate: bool = False
    negate: bool = False


class Dim(NamedTuple):
    size: int
    strides: tuple[int, ...]  # in elements, one for each operand
    shift: int = 0  # of a roll
    position_stride: int = 0  # in the destination's row-major order; only stochastic rounding needs it


class Operand(NamedTuple):
    width: int
    route: Route = ()  # from its dtype to the one that the body works in
    constant: bool = False  # a number, which the launch passes by value
    may_be_written: bool = False  # an input that can be the destination itself
    span: int = 1  # elements for each of its values

    def bytes_for(self, elements: int) -> int:
        return -(-elements // self.span) * self.width


class Body(NamedTuple):
    """The computation of a strided entry on its inputs' tiles."""

    width: int  # bytes of each result
    mode: int = 0  # an option of the body; see the kernel's header
    temp: Temp = Temp()
    reads_constant: bool = False  # so a number needs no tile
    only_subtracts_floats: bool = False  # with no step before or after it


class Dense(NamedTuple):
    """The dense entry that serves the job's dtypes, if its operands turn out to be one run each."""

    variant: str  # of the entry's name
    temp: Temp = Temp()
    mode: int = 0
    only_moves: bool = False  # it counts in bytes, and has no use for the vector pipe
    has_list_entry: bool = False
    reads_constant: bool = False  # so a number needs no tile
    block: int = 0  # elements that share a scale; see blocks.py
    row_length: int = 0  # for the header, in place of `block`
    route: Route = ()  # for an entry that takes its steps as data
    fixed_bytes: int = 0  # of temp, beyond its planes
    # Its results go past L2. Where the vector pipe is the limit, HBM is idle while the kernel runs, and
    # would otherwise write it all back afterwards. The body must have kMayStream.
    streams: bool = False


class Job(NamedTuple):
    kernel: Kernel
    key: int
    dims: tuple[Dim, ...]  # the destination's innermost first
    operands: tuple[Operand, ...]  # those with tiles, in the kernel's order
    body: Body | None = None  # without one, the result is the one input after its route
    finish: Route = ()  # from that result to the destination's dtype
    dense: Dense | None = None
    fills: bool = False  # what a roll would wrap takes the constant
    flat_shift: int = 0  # see common/tiling.h; here in elements
    # For a key that names the strategy: from the tile's extent in each dim, and whether it is rolled in UB.
    key_of_tile: Callable[[Sequence[int], bool], int] | None = None

    @property
    def rounds(self) -> bool:
        return self.dims[0].position_stride != 0


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * shape[dim]
    return tuple(strides)


def is_dense(view: View) -> bool:
    """Whether its elements fill a block of memory, in any order."""
    filled = 1
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if size > 1 and stride != filled:
            return False
        filled *= size
    return True


def broadcast_strides(view: View | None, shape: Sequence[int]) -> Sequence[int]:
    """The strides that read `view` as `shape`. A number, None, is the same everywhere."""
    if view is None:
        return (0,) * len(shape)
    if view.shape == shape:
        return view.strides
    own = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
    return [0] * (len(shape) - len(own)) + own


def normalise(
    shape: Sequence[int], strides: Sequence[Sequence[int]], shifts: Sequence[int] = (), rounds: bool = False
) -> tuple[Dim, ...]:
    """Drop dimensions that write nothing new, order the rest as the destination lies, and merge them.

    `strides` has each operand's, the destination's first. With `rounds`, positions must merge as well.
    """
    zeros = (0,) * len(shape)
    positions = contiguous_strides(shape) if rounds else zeros
    found = sorted(zip(zip(*strides, strict=True), shape, shifts or zeros, positions, strict=True))
    dims: list[Dim] = []
    for own, size, shift, position in found:
        if size == 1 or own[0] == 0:
            continue
        if dims and dims[-1].shift == 0:
            length, inner, _, inner_position = dims[-1]
            if own == tuple([stride * length for stride in inner]) and position == inner_position * length:
                dims[-1] = Dim(size * length, inner, shift * length, inner_position)
                continue
        dims.append(Dim(size, own, shift, position))
    return tuple(dims) or (Dim(1, (1,) * len(strides), 0, int(rounds)),)


def with_wider_elements(job: Job) -> Job:
    """Where short runs are only moved, take their elements two or four at a time.

    Gather and Brcb take as long over a 2-byte lane as over a 4-byte one, and A2 has no 1-byte lanes.
    """
    inner, *outer = job.dims
    width = job.operands[0].width
    if not outer or inner.strides != (1, 1) or inner.size * width >= _SHORT_RUN_BYTES:
        return job
    strides = [stride for dim in outer for stride in dim.strides]
    factor = math.gcd(max(1, 4 // width), inner.size, inner.shift, *strides)
    if factor == 1 or job.flat_shift or job.operands[1].route:
        return job
    dims = [dim._replace(strides=tuple([stride // factor for stride in dim.strides])) for dim in outer]
    if inner.size > factor:
        dims.insert(0, inner._replace(size=inner.size // factor, shift=inner.shift // factor))
    return job._replace(dims=tuple(dims), operands=(Operand(width * factor),) * 2)
