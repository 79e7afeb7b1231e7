"""The steps that CANN's aclnn operators are made of, and the kernels that each step launches.

Their kernels work on contiguous tensors. So an operator packs each strided input, computes, and then unpacks
the result into a strided output. The rules are those of ops-math's host code as of August 2026:
contiguous.cpp, view_copy.cpp and cast.cpp.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from ascend_kernels._tiling.chips import A2, Chip
from ascend_kernels._tiling.dtypes import TRAINING_FLOATS, WIDTH
from ascend_kernels._tiling.job import View

# Where CANN has no kernel for the AI Core, it uses the AI CPU: a few Arm cores on the same chip.
Unit = Literal["AI Core", "AI CPU", "none"]

MAX_RANK = 8

COMMON = frozenset({*TRAINING_FLOATS, "int8", "uint8", "int16", "int32", "int64", "bool"})
FLOAT8 = frozenset({"float8_e4m3fn", "float8_e5m2"})
WIDE_UNSIGNED = frozenset({"uint16", "uint32", "uint64"})
WIDE_FLOATS = frozenset({"float64", "complex64", "complex128"})


class BuiltInKernel(NamedTuple):
    name: str  # CANN's
    bytes_moved: int  # each distinct byte read, and each byte written
    unit: Unit = "AI Core"


class _Dim(NamedTuple):
    stride: int
    size: int


def unit_for(dtype: str, on_ai_core: Collection[str], on_ai_cpu: Collection[str] = ()) -> Unit:
    return "AI Core" if dtype in on_ai_core else "AI CPU" if dtype in on_ai_cpu else "none"


def packed_bytes(view: View) -> int:
    return math.prod(view.shape) * view.width


def distinct_bytes(view: View) -> int:
    """Broadcast elements count once. Where windows overlap, this is an upper bound."""
    if 0 in view.shape:
        return 0
    dims = _moving_dims(view)
    span = 1 + sum((dim.size - 1) * dim.stride for dim in dims)
    return min(span, math.prod(dim.size for dim in dims)) * view.width


def minimum_traffic(read: Iterable[View], written: Iterable[View]) -> int:
    """The bytes to read each distinct element once, and to write each once. An updated tensor is in both."""
    return sum(map(distinct_bytes, itertools.chain(read, written)))


def move(kernel: str, bytes_moved: int, dtype: str) -> BuiltInKernel:
    """A kernel that only moves elements."""
    return BuiltInKernel(kernel, bytes_moved, unit_for(dtype, COMMON | WIDE_UNSIGNED | FLOAT8, WIDE_FLOATS))


def cast(chip: Chip, elements: int, source: str, target: str) -> list[BuiltInKernel]:
    if source == target:
        return []
    bytes_moved = elements * (WIDTH.get(source, 1) + WIDTH.get(target, 1))
    return [BuiltInKernel("Cast", bytes_moved, _cast_unit(chip, source, target))]


def _cast_unit(chip: Chip, source: str, target: str) -> Unit:
    pair = {source, target}
    if not pair <= COMMON | WIDE_UNSIGNED | WIDE_FLOATS:
        return "AI Core" if chip.arch != A2 and pair & FLOAT8 and pair & {*TRAINING_FLOATS} else "none"
    if pair <= {"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"}:
        return "AI Core"
    if chip.arch == A2:
        missing = (source, target) == ("uint8", "bool") or pair in ({"int16", "bool"}, {"int16", "bfloat16"})
        return "AI Core" if pair <= COMMON and not missing else "AI CPU"
    on_ai_core = (
        (source in COMMON | {"uint16", "uint32"} and target in COMMON)
        or (source == "float64" and target in ("float32", "bfloat16", "int32", "int64"))
        or pair in ({"int64", "float64"}, {"complex64", "float32"}, {"complex64", "bfloat16"})
    )
    return "AI Core" if on_ai_core else "AI CPU"


def _moving_dims(view: View) -> list[_Dim]:
    return [_Dim(*dim) for dim in zip(view.strides, view.shape, strict=True) if dim[0] and dim[1] != 1]


def _has_no_gaps(dims: Sequence[_Dim]) -> bool:
    """`dims` go from the outermost to the innermost."""
    return all(
        outer.stride == inner.stride * inner.size for outer, inner in itertools.pairwise([*dims, _Dim(1, 1)])
    )


def _is_expanded(view: View) -> bool:
    return any(size > 1 and not stride for size, stride in zip(view.shape, view.strides, strict=True))


def is_contiguous(view: View) -> bool:
    return not _is_expanded(view) and _has_no_gaps(_moving_dims(view))


def is_dense(view: View) -> bool:
    """Tell whether some permutation of the view is contiguous."""
    return not _is_expanded(view) and _has_no_gaps(sorted(_moving_dims(view), reverse=True))


def _slicing_kernel(dims: Sequence[_Dim]) -> str | None:
    """The kernel that cuts these dims out of a contiguous tensor, if one can."""
    neighbours, last = list(itertools.pairwise(dims)), dims[-1]
    if any(outer.stride <= inner.stride * (inner.size - 1) for outer, inner in neighbours):
        return None
    if not neighbours or (last.stride == 1 and not any(a.stride % b.stride for a, b in neighbours)):
        return "Slice"
    row = math.gcd(*(dim.stride for dim in dims[:-1]))
    return "StridedSlice" if row >= last.stride * last.size else None


def pack(chip: Chip, view: View) -> list[BuiltInKernel]:
    """Make an input contiguous: a slice, a transpose and a broadcast as needed, or else one AsStrided."""
    if is_contiguous(view):
        return []
    dims = _moving_dims(view)
    in_memory = sorted(dims, reverse=True)
    distinct, elements = math.prod(dim.size for dim in dims), math.prod(view.shape)
    kernels = ["Transpose"] if dims != in_memory else []
    if not _has_no_gaps(in_memory):
        slicing = _slicing_kernel(in_memory)
        whole_rows = view.strides[-1] == 1 and view.shape[-1] % 64 == 0
        if slicing is None or (slicing == "Slice" and kernels and whole_rows):
            return [move("AsStrided", (distinct + elements) * view.width, view.dtype)]
        kernels.insert(0, slicing)
    launches = [move(kernel, 2 * distinct * view.width, view.dtype) for kernel in kernels]
    if distinct == elements:
        return launches
    carrier = "int32" if view.dtype == "bool" else view.dtype
    return [
        *launches,
        *cast(chip, distinct, view.dtype, carrier),
        move("BroadcastTo", (distinct + elements) * WIDTH.get(carrier, view.width), carrier),
        *cast(chip, elements, carrier, view.dtype),
    ]


def _a2_transposes_while_it_scatters(view: View) -> bool:
    """Two kinds of view of rank 3 have a kernel of their own, if a matrix fits in UB and shares no block."""
    if len(view.shape) != 3 or view.strides[1] != 1:
        return False
    (count, rows, columns), (matrix_stride, _, column_stride) = view.shape, view.strides
    if columns == 2 and column_stride == rows:
        run, pitch, buffered = 2 * rows, matrix_stride, 4 * rows
    elif count == matrix_stride == 1:
        run, pitch, buffered = rows, column_stride, rows * (columns + 1)
    else:
        return False
    width = 8 if view.dtype == "bool" else view.width  # view_copy.cpp has no size for bool
    return buffered * width < 192 * 1024 and (run * width % 32 == 0 or (pitch - run) * width >= 32)


def _a2_scatters_on_ai_core(view: View) -> bool:
    """A2's AI Core can write gaps along one dim, or along up to three between runs of 32 elements."""
    if _a2_transposes_while_it_scatters(view):
        return True
    dims_with_gaps, run, expected = 0, 1, 1
    for size, stride in zip(reversed(view.shape), reversed(view.strides), strict=True):
        if stride != expected:
            if stride < run:
                return False
            dims_with_gaps += 1
        elif not dims_with_gaps:
            run *= size
        expected = stride * size
    return dims_with_gaps == 1 or (dims_with_gaps <= 3 and run >= 32)


def unpack(chip: Chip, view: View) -> list[BuiltInKernel]:
    """Put a computed result into `view`. A contiguous one is written by the last kernel itself."""
    if is_contiguous(view):
        return []
    if is_dense(view):
        return [move("Transpose", 2 * packed_bytes(view), view.dtype)]
    scatter = move("ViewCopy", 2 * packed_bytes(view), view.dtype)
    if chip.arch == A2 and (view.dtype in FLOAT8 or not _a2_scatters_on_ai_core(view)):
        return [scatter._replace(unit=unit_for(view.dtype, (), COMMON | WIDE_FLOATS))]
    return [scatter]
