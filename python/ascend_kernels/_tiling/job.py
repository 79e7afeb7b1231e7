"""A job: what a launch must do, with its dimensions in their simplest form. It knows no chip's sizes."""

from collections.abc import Sequence
from typing import NamedTuple

from ascend_kernels._tiling.kernel import Kernel
from ascend_kernels._tiling.routes import Steps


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
    shift: int = 0


class Operand(NamedTuple):
    width: int
    route: Steps = ()
    constant: bool = False


class Job(NamedTuple):
    kernel: Kernel
    key: int
    dims: tuple[Dim, ...]  # the destination's innermost first
    operands: tuple[Operand, ...]
    has_body: bool = False  # otherwise the source's route ends in the output
    finish: Steps = ()
    body_planes: int = 0
    body_result: bool = False  # the body keeps a tile of its own
    fills: bool = False
    flat_shift: int = 0  # see common/tiling.h; here in elements


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * shape[dim]
    return tuple(strides)


def broadcast_strides(view: View | None, shape: Sequence[int]) -> Sequence[int]:
    """The strides that read `view` as `shape`. A number, None, is the same everywhere."""
    if view is None:
        return (0,) * len(shape)
    if view.shape == shape:
        return view.strides
    own = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
    return [0] * (len(shape) - len(own)) + own


def normalise(
    shape: Sequence[int], strides: Sequence[Sequence[int]], shifts: Sequence[int] = ()
) -> tuple[Dim, ...]:
    """Drop dimensions that write nothing new, order the rest as the destination lies, and merge them."""
    found = [
        (steps[0], size, steps, shift)
        for size, steps, shift in zip(
            shape, zip(*strides, strict=True), shifts or (0,) * len(shape), strict=True
        )
        if size != 1 and steps[0] != 0
    ]
    found.sort()
    dims: list[Dim] = []
    for _, size, steps, shift in found:
        if dims:
            inner_size, inner_steps, inner_shift = dims[-1]
            if inner_shift == 0 and steps == tuple([step * inner_size for step in inner_steps]):
                dims[-1] = Dim(size * inner_size, inner_steps, shift * inner_size)
                continue
        dims.append(Dim(size, steps, shift))
    return tuple(dims) or (Dim(1, (1,) * len(strides)),)
