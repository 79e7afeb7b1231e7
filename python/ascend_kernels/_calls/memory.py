"""Checks on where tensors lie: inside their storage, and apart from those that are written."""

import functools
import types
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy
from torch import Tensor

from ascend_kernels._refusal import Refusal
from ascend_kernels._tiling.job import View, contiguous_strides

# Deciding overlap is NP-complete. Views that slicing makes are settled in a few steps.
_MAX_SEARCH_STEPS = 100_000
_MADE_UP_ADDRESS = 1 << 12  # NumPy takes 0 for no memory

# Tensors whose spans meet, at least one of them written: each one's slot in the call, and its bytes from
# the lowest. It says nothing of where they are, so it is the same from one training step to the next.
Cluster: TypeAlias = tuple[tuple[int, int], ...]


@functools.lru_cache(1024)
def span(view: View) -> int:
    """Bytes from the first element to just past the last."""
    if 0 in view.shape:
        return 0
    last = sum([(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)])
    return (last + 1) * view.width


class Placed(NamedTuple):
    view: View
    offset: int  # in its cluster


def require_in_storage(name: str, view: View, tensor: Tensor) -> None:
    held = tensor.untyped_storage().nbytes()
    if tensor.storage_offset() * view.width + span(view) > held:
        raise Refusal(
            RuntimeError, f"{name} reaches past the {held} bytes of its storage; was it resized or freed?"
        )


def clusters(extents: Iterable[tuple[int, int, int]], written_slots: Container[int]) -> tuple[Cluster, ...]:
    """Group (address, slot, bytes) extents."""
    groups: list[list[tuple[int, int]]] = []
    first = end = 0
    for address, slot, length in sorted(extents):
        if address >= end:
            groups.append([])
            first = address
        groups[-1].append((slot, address - first))
        end = max(end, address + length)
    shared = [group for group in groups if len(group) > 1 and any(slot in written_slots for slot, _ in group)]
    return tuple(sorted(map(tuple, shared)))


def _may_share(*views: tuple[int, int, list[tuple[int, int]]]) -> bool:
    """Whether two (address, width, sizes and strides) have a byte in common. No memory is read."""
    first, second = (
        numpy.asarray(
            types.SimpleNamespace(
                __array_interface__={
                    "version": 3,
                    "data": (start, True),
                    "typestr": f"|V{width}",
                    "shape": tuple(size for size, _ in dims),
                    "strides": tuple(stride * width for _, stride in dims),
                }
            )
        )
        for start, width, dims in views
    )
    try:
        return bool(numpy.shares_memory(first, second, _MAX_SEARCH_STEPS))  # type: ignore[arg-type]
    except numpy.exceptions.TooHardError:
        return True


def moving_dims(view: View) -> list[tuple[int, int]]:
    """The size and the stride of each dim along which the address changes."""
    return [
        (size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size > 1 and stride
    ]


def require_distinct_elements(name: str, view: View, allow_expanded: bool = False) -> None:
    if view.strides == contiguous_strides(view.shape):
        return
    dims = sorted(moving_dims(view), key=lambda dim: dim[1])
    overlaps = not allow_expanded and len(dims) + view.shape.count(1) < len(view.shape)
    reach = 0
    for index, (size, stride) in enumerate(dims):
        # Only strides that interleave need the search: the first slice against those after it.
        if stride <= reach and not overlaps:
            base, width, inner = _MADE_UP_ADDRESS, view.width, dims[:index]
            overlaps = _may_share(
                (base, width, inner), (base + stride * width, width, [*inner, (size - 1, stride)])
            )
        reach += (size - 1) * stride
    if overlaps and 0 not in view.shape:
        raise Refusal(
            RuntimeError,
            f"more than one element of {name} refers to a single memory location "
            f"(shape {list(view.shape)}, strides {list(view.strides)}); clone() it first",
        )


def meet(one: Placed, other: Placed) -> bool:
    """Whether two tensors of one cluster have a byte in common."""
    return _may_share(
        *[(_MADE_UP_ADDRESS + each.offset, each.view.width, moving_dims(each.view)) for each in (one, other)]
    )


def _is_element_for_element(source: Placed, written: Placed) -> bool:
    read, write = source.view, written.view
    leading = len(write.shape) - len(read.shape)
    return (source.offset, read.width, moving_dims(read)) == (
        written.offset,
        write.width,
        moving_dims(write),
    ) and (1,) * leading + read.shape == write.shape


def check_overlap(names: Sequence[str], written: Sequence[int], placed: Mapping[int, Placed]) -> list[int]:
    """Refuse arguments that meet a written one, unless each element is its own source.

    `placed` has the arguments of one cluster, by parameter. Returns the 0-d ones that must be copied first,
    because one core would read them while another writes them.
    """
    copied = []
    for target, other in _pairs(written, placed):
        if other not in written and _is_element_for_element(placed[other], placed[target]):
            continue
        if not meet(placed[other], placed[target]):
            continue
        if other in written or placed[other].view.shape:
            raise Refusal(
                RuntimeError,
                f"some elements of {names[other]} and of {names[target]} refer to a single memory location; "
                f"clone() {names[other]} first",
            )
        copied.append(other)
    return copied


def _pairs(written: Sequence[int], placed: Mapping[int, Placed]) -> Iterator[tuple[int, int]]:
    return ((target, other) for target in written if target in placed for other in placed if other != target)
