"""Checks on where tensors lie: inside their storage, and apart from the destination."""

import types
from typing import NamedTuple

import numpy
from torch import Tensor

from ascend_kernels._tiling.job import View

# Deciding overlap is NP-complete. Views that slicing makes are settled in a few steps.
_MAX_SEARCH_STEPS = 100_000


def span(view: View) -> int:
    """Bytes from the first element to just past the last."""
    if 0 in view.shape:
        return 0
    last = sum([(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)])
    return (last + 1) * view.width


class Span(NamedTuple):
    """For `_C.lie_clear`, which settles the usual case: nothing is short, and nothing meets."""

    position: int  # among the call's tensors
    width: int
    bytes: int
    written: bool

    @classmethod
    def of(cls, position: int, view: View, written: bool) -> "Span":
        # No storage is as large as the cap, so an absurd view is still found short.
        return cls(position, view.width, min(span(view), 1 << 63), written)


class Placed(NamedTuple):
    name: str
    view: View
    address: int


def place(op: str, name: str, view: View, tensor: Tensor) -> Placed:
    """Raises unless the tensor's storage holds all of it."""
    held = tensor.untyped_storage().nbytes()
    if tensor.storage_offset() * view.width + span(view) > held:
        raise RuntimeError(
            f"{op}: {name} reaches past the {held} bytes of its storage; was it resized or freed?"
        )
    return Placed(name, view, tensor.data_ptr())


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


def _moving_dims(view: View) -> list[tuple[int, int]]:
    return [
        (size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size > 1 and stride
    ]


def require_distinct_elements(op: str, name: str, view: View, allow_expanded: bool = False) -> None:
    dims = sorted(_moving_dims(view), key=lambda dim: dim[1])
    overlaps = not allow_expanded and len(dims) + view.shape.count(1) < len(view.shape)
    reach = 0
    for index, (size, stride) in enumerate(dims):
        # Only strides that interleave need the search: the first slice against those after it.
        if stride <= reach and not overlaps:
            base, width, inner = 1 << 12, view.width, dims[:index]
            overlaps = _may_share(
                (base, width, inner), (base + stride * width, width, [*inner, (size - 1, stride)])
            )
        reach += (size - 1) * stride
    if overlaps and 0 not in view.shape:
        raise RuntimeError(
            f"{op}: more than one element of {name} refers to a single memory location "
            f"(shape {list(view.shape)}, strides {list(view.strides)}); clone() it first"
        )


def require_apart(op: str, source: Placed, written: Placed) -> None:
    """Each element may be its own source, but no other's."""
    read, write = source.view, written.view
    leading = len(write.shape) - len(read.shape)
    same_places = (source.address, read.width, _moving_dims(read)) == (
        written.address,
        write.width,
        _moving_dims(write),
    ) and (1,) * leading + read.shape == write.shape
    if not same_places and _may_share(
        *[(each.address, each.view.width, _moving_dims(each.view)) for each in (source, written)]
    ):
        raise RuntimeError(
            f"{op}: some elements of {source.name} and of {written.name} refer to a single memory location; "
            f"clone() {source.name} first"
        )
