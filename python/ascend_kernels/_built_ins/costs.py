"""The cost of a call to torch_npu's own operators: the kernels that they launch, and the bytes those move.

The drop-in, `survey`, `explain` and the docs all read this table. It follows the source of torch_npu,
op-plugin and ops-math as of August 2026. None of it was measured, and a shipped CANN may differ.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascend_kernels._built_ins import aclnn
from ascend_kernels._built_ins.aclnn import (
    COMMON,
    FLOAT8,
    WIDE_FLOATS,
    WIDE_UNSIGNED,
    BuiltInKernel,
    packed_bytes,
)
from ascend_kernels._runtime.estimate import plain_launch_us
from ascend_kernels._tiling.chips import A2, Chip
from ascend_kernels._tiling.dtypes import COMPLEX_PART, DTYPES, FLOATS, TRAINING_FLOATS, WIDTH
from ascend_kernels._tiling.job import View, broadcast_strides, contiguous_strides

# Assumed, since Huawei gives no figure: 40 GB/s, which is generous for a few Arm cores.
AI_CPU_BYTES_PER_US = 40e3


class Cost(NamedTuple):
    kernels: tuple[BuiltInKernel, ...]
    supported: bool  # otherwise torch_npu raises

    @property
    def launches(self) -> int:
        return len(self.kernels)

    @property
    def bytes_moved(self) -> int:
        return sum(kernel.bytes_moved for kernel in self.kernels)

    def modelled_us(self, chip: Chip) -> float:
        """Each kernel is taken to be as quick as a good dense one of its traffic, whatever its strides."""
        return sum(
            plain_launch_us(chip, kernel.bytes_moved)
            if kernel.unit != "AI CPU"
            else plain_launch_us(chip, 0) + kernel.bytes_moved / AI_CPU_BYTES_PER_US
            for kernel in self.kernels
        )


def _cost(target: View, kernels: Sequence[BuiltInKernel]) -> Cost:
    if 0 in target.shape:
        return Cost((), True)
    supported = len(target.shape) <= aclnn.MAX_RANK and all(kernel.unit != "none" for kernel in kernels)
    return Cost(tuple(kernels), supported)


def in_turn(costs: Sequence[Cost]) -> Cost:
    kernels = tuple(kernel for cost in costs for kernel in cost.kernels)
    return Cost(kernels, all(cost.supported for cost in costs))


def _contiguous(shape: Sequence[int], like: View) -> View:
    return View(tuple(shape), contiguous_strides(shape), like.dtype, like.width)


def _pack_as(chip: Chip, view: View, dtype: str) -> list[BuiltInKernel]:
    return aclnn.pack(chip, view) + aclnn.cast(chip, math.prod(view.shape), view.dtype, dtype)


def promoted(first: str, second: str) -> str:
    """PyTorch's promotion, for the dtypes that it computes with."""
    if first == second or not {first, second} <= DTYPES.keys():
        return first
    if {first, second} == {"float16", "bfloat16"}:
        return "float32"
    if {first, second} == {"int8", "uint8"}:
        return "int16"
    return max(first, second, key=lambda d: (d in COMPLEX_PART, d in FLOATS, d != "bool", WIDTH[d]))


def copy_(chip: Chip, target: View, source: View) -> Cost:
    """`to`, `clone` and `contiguous` cost the same, since they allocate and then call `copy_`."""
    kernels = _pack_as(chip, source, target.dtype)
    if source.shape != target.shape:
        read = math.prod(source.shape) * target.width
        kernels.append(aclnn.move("BroadcastTo", read + packed_bytes(target), target.dtype))
    kernels += aclnn.unpack(chip, target)
    if not kernels:
        unit = aclnn.unit_for(target.dtype, COMMON | WIDE_UNSIGNED | WIDE_FLOATS | FLOAT8)
        kernels = [BuiltInKernel("TensorMove", 2 * packed_bytes(target), unit)]
    return _cost(target, kernels)


def fill_(chip: Chip, target: View, value: View | None = None) -> Cost:
    """`value` is a 0-d tensor on the device, if it is not a number."""
    unit = aclnn.unit_for(target.dtype, (COMMON - {"uint8", "int16"}) | WIDE_UNSIGNED, COMMON | WIDE_FLOATS)
    converted = _pack_as(chip, value, target.dtype) if value else []
    fill = BuiltInKernel("Fill", packed_bytes(target), unit)
    return _cost(target, [*converted, fill, *aclnn.unpack(chip, target)])


def zero_(chip: Chip, target: View) -> Cost:
    """The built-in packs the old contents first, although nothing reads them."""
    on_ai_core = (COMMON - {"int16"}) | (frozenset() if chip.arch == A2 else FLOAT8)
    unit = aclnn.unit_for(target.dtype, on_ai_core, COMMON | WIDE_FLOATS)
    zeros = BuiltInKernel("ZerosLike", packed_bytes(target), unit)
    return _cost(target, [*aclnn.pack(chip, target), zeros, *aclnn.unpack(chip, target)])


def masked_fill_(chip: Chip, x: View, mask: View, value: View | None = None) -> Cost:
    """The kernel broadcasts a mask of a smaller shape itself, but an expanded one is packed."""
    supported = COMMON - {"uint8", "int16"}
    unit = aclnn.unit_for(x.dtype, supported - {"int64"} if chip.arch == A2 else supported, supported)
    converted = _pack_as(chip, value, x.dtype) if value else []
    fill = BuiltInKernel("MaskedFill", 2 * packed_bytes(x) + packed_bytes(mask), unit)
    return _cost(x, [*aclnn.pack(chip, x), *aclnn.pack(chip, mask), *converted, fill, *aclnn.unpack(chip, x)])


def masked_fill(chip: Chip, x: View, mask: View, value: View | None = None) -> Cost:
    """A clone, and then the in-place form."""
    rank = max(len(x.shape), len(mask.shape))
    sizes = zip(*[(1,) * (rank - len(view.shape)) + view.shape for view in (x, mask)], strict=True)
    result = _contiguous([b if a == 1 else a for a, b in sizes], x)
    expanded = x._replace(shape=result.shape, strides=tuple(broadcast_strides(x, result.shape)))
    return in_turn([copy_(chip, result, expanded), masked_fill_(chip, result, mask, value)])


def roll(chip: Chip, x: View, dims: Sequence[int] = ()) -> Cost:
    """A2 can roll only dim 0, so it takes each dim in turn and transposes any other there and back."""
    if not x.shape:
        return copy_(chip, x, x)
    dtype = "int8" if x.dtype == "bool" else x.dtype
    unit = aclnn.unit_for(dtype, COMMON | {"uint32"} | (set() if chip.arch == A2 else {"complex64"}))
    rolling, transpose = (
        BuiltInKernel(kernel, 2 * packed_bytes(x), unit) for kernel in ("Roll", "Transpose")
    )
    axes = [dim % len(x.shape) for dim in dims]
    one_row = len(x.shape) == 2 and x.shape[0] == 1 and 1 in axes
    kernels = _pack_as(chip, x, dtype)
    for axis in axes if chip.arch == A2 and axes and not one_row else [0]:
        kernels += [transpose, rolling, transpose] if axis else [rolling]
    return _cost(x, kernels + aclnn.cast(chip, math.prod(x.shape), dtype, x.dtype))


def sub_(chip: Chip, target: View, other: View | None, scaled: bool = False) -> Cost:
    """`other` is None for a number, and `scaled` says that alpha is not 1.

    The 950 also widens a 16-bit `target` for a number that its dtype cannot hold. That is left out.
    """
    dtype = promoted(target.dtype, other.dtype) if other else target.dtype
    if other and scaled and chip.arch == A2 and dtype in TRAINING_FLOATS:
        dtype = "float32"
    elements, others = math.prod(target.shape), math.prod(other.shape) if other else 0
    width = WIDTH.get(dtype, target.width)
    unit = aclnn.unit_for(dtype, (COMMON - {"int16"}) | {"complex64"}, COMMON | WIDE_FLOATS)
    kernels = _pack_as(chip, target, dtype) + (_pack_as(chip, other, dtype) if other else [])
    fused = scaled and (dtype in TRAINING_FLOATS or (chip.arch != A2 and dtype in ("int8", "int32", "int64")))
    if scaled and not fused:
        kernels.append(BuiltInKernel("Mul", 2 * others * width, unit))
    kernels.append(BuiltInKernel("Axpy" if fused else "Sub", (2 * elements + others) * width, unit))
    kernels += aclnn.cast(chip, elements, dtype, target.dtype)
    return _cost(target, kernels + aclnn.unpack(chip, target))


def lerp_(chip: Chip, target: View, end: View | None, weight: View | None = None) -> Cost:
    """`end` and `weight` are None for numbers. An `end` of another dtype has to be converted first."""
    inputs = [view for view in (target, end, weight) if view]
    packs = [kernel for view in inputs for kernel in _pack_as(chip, view, target.dtype)]
    elements = sum(math.prod(view.shape) for view in (*inputs, target))
    lerp = BuiltInKernel("Lerp", elements * target.width, aclnn.unit_for(target.dtype, TRAINING_FLOATS))
    return _cost(target, [*packs, lerp, *aclnn.unpack(chip, target)])


def mul_(chip: Chip, target: View, factor: View | None = None) -> Cost:
    """`factor` is None for a number. Even a 0-d float32 tensor makes A2 widen a 16-bit `target`."""
    dtype = promoted(target.dtype, factor.dtype) if factor else target.dtype
    inputs = [target, factor] if factor else [target]
    if chip.arch == A2 or dtype != "float32" or not all(view.dtype in TRAINING_FLOATS for view in inputs):
        kernels = [kernel for view in inputs for kernel in _pack_as(chip, view, dtype)]
        read = sum(math.prod(view.shape) for view in inputs) * WIDTH.get(dtype, target.width)
    else:
        kernels = [kernel for view in inputs for kernel in aclnn.pack(chip, view)]
        read = sum(map(packed_bytes, inputs))
    elements = math.prod(target.shape)
    unit = aclnn.unit_for(dtype, (COMMON - {"int16"}) | {"complex64"}, COMMON | WIDE_FLOATS)
    kernels.append(BuiltInKernel("Mul", read + elements * WIDTH.get(dtype, target.width), unit))
    kernels += aclnn.cast(chip, elements, dtype, target.dtype)
    return _cost(target, kernels + aclnn.unpack(chip, target))


def logical_not(chip: Chip, mask: View) -> Cost:
    return _cost(mask, [*aclnn.pack(chip, mask), BuiltInKernel("LogicalNot", 2 * packed_bytes(mask))])


def _950_joins_in_place(chip: Chip, parts: Sequence[View], dim: int) -> bool:
    """The 950's cat can read parts whose only gaps lie just outside `dim`, but not many short rows."""

    def has_many_short_rows(part: View) -> bool:
        row, pitch = math.prod(part.shape[dim:]) * part.width, part.strides[dim - 1] * part.width
        return row < 128 and pitch <= 128 and packed_bytes(part) >= 8192 * chip.cores

    return (
        dim > 0
        and len(parts) <= 32
        and len({part.dtype for part in parts}) == 1
        and all(
            aclnn.is_contiguous(part._replace(shape=part.shape[dim:], strides=part.strides[dim:]))
            and all(part.strides[i] == part.strides[i + 1] * part.shape[i + 1] for i in range(dim - 1))
            and not has_many_short_rows(part)
            for part in parts
        )
    )


def cat(chip: Chip, parts: Sequence[View], dim: int) -> Cost:
    """A long list is joined in batches, and then the batches are."""
    parts = [part for part in parts if 0 not in part.shape] or parts[:1]
    dim %= len(parts[0].shape)
    dtype = functools.reduce(promoted, (part.dtype for part in parts))
    if len(parts) == 1:
        return copy_(chip, _contiguous(parts[0].shape, parts[0]), parts[0])
    kernels = []
    if chip.arch == A2 or not _950_joins_in_place(chip, parts, dim):
        kernels = [kernel for part in parts for kernel in _pack_as(chip, part, dtype)]
    sizes = [math.prod(part.shape) * WIDTH.get(dtype, part.width) for part in parts]
    aligned_rows = dim == 0 and all(part.shape[-1] * part.width % 32 == 0 for part in parts)
    batch = 32 if chip.arch == A2 and not aligned_rows else 512
    while len(sizes) > 1:
        batches = [sizes[first : first + batch] for first in range(0, len(sizes), batch)]
        kernels += [aclnn.move("ConcatD", 2 * sum(each), dtype) for each in batches if len(each) > 1]
        sizes = [sum(each) for each in batches]
    return _cost(parts[0], kernels)


def share_dense_layout(member: Sequence[View]) -> bool:
    """Tell whether a list kernel can take these tensors as one of its members."""
    first = member[0]
    return aclnn.is_dense(first) and all(
        view.shape == first.shape
        and all(
            a == b for a, b, size in zip(view.strides, first.strides, view.shape, strict=True) if size != 1
        )
        for view in member[1:]
    )


def in_batches(kernel: str, batch: int, member_bytes: Sequence[int]) -> Cost:
    starts = range(0, len(member_bytes), batch)
    return Cost(tuple(BuiltInKernel(kernel, sum(member_bytes[i : i + batch])) for i in starts), True)


def _foreach(
    kernel: str,
    batch: int,
    members: Sequence[Sequence[View]],
    dtypes_fit: bool,
    single: Callable[..., Cost],
    target_passes: int,
) -> Cost:
    """Batches if each member's tensors are dense, with equal strides, and otherwise a loop."""
    if not dtypes_fit or not all(map(share_dense_layout, members)):
        return in_turn([single(*member) for member in members])
    sizes = [target_passes * packed_bytes(first) + sum(map(packed_bytes, rest)) for first, *rest in members]
    return in_batches(kernel, batch, sizes)


def _share_a_dtype(*lists: Sequence[View]) -> bool:
    return len({view.dtype for views in lists for view in views}) == 1


def foreach_copy_(chip: Chip, targets: Sequence[View], sources: Sequence[View]) -> Cost:
    """The built-in batches by source dtype. Converting to or from float32 in a batch needs CANN 9.1."""
    costs = []
    for dtype in dict.fromkeys(source.dtype for source in sources):
        pairs = [pair for pair in zip(targets, sources, strict=True) if pair[1].dtype == dtype]
        dtypes = {frozenset({dtype, target.dtype}) for target, _ in pairs}
        fit = (dtypes == {frozenset({dtype})} and dtype in COMMON | {"float64"}) or all(
            both in ({"float32", "float16"}, {"float32", "bfloat16"}) for both in dtypes
        )
        costs.append(_foreach("ForeachCopy", 48, pairs, fit, functools.partial(copy_, chip), 1))
    return in_turn(costs)


def foreach_sub_(chip: Chip, targets: Sequence[View], others: Sequence[View], scaled: bool = False) -> Cost:
    fit = _share_a_dtype(targets, others)
    pairs = list(zip(targets, others, strict=True))
    return _foreach("ForeachSubList", 24, pairs, fit, functools.partial(sub_, chip, scaled=scaled), 2)


def foreach_add_number_(chip: Chip, targets: Sequence[View]) -> Cost:
    single = functools.partial(sub_, chip, other=None)
    return _foreach("ForeachAddScalar", 48, [[each] for each in targets], _share_a_dtype(targets), single, 2)


def foreach_lerp_(chip: Chip, targets: Sequence[View], ends: Sequence[View]) -> Cost:
    fit = _share_a_dtype(targets, ends)
    pairs = list(zip(targets, ends, strict=True))
    return _foreach("ForeachLerpScalar", 24, pairs, fit, functools.partial(lerp_, chip), 2)


def foreach_mul_(chip: Chip, targets: Sequence[View], factor: View | None = None) -> Cost:
    """`factor` is None for a number. torch_npu has no list kernel for a tensor."""
    fit = factor is None and _share_a_dtype(targets)
    single = functools.partial(mul_, chip, factor=factor)
    return _foreach("ForeachMulScalar", 48, [[target] for target in targets], fit, single, 2)


def apply_adamw(chip: Chip, param: View, grad: View, exp_avg: View, exp_avg_sq: View) -> Cost:
    """One parameter's update. Mixed dtypes are all widened, unless only the gradient has 16 bits."""
    written, elements = (param, exp_avg, exp_avg_sq), math.prod(param.shape)
    as_given = _share_a_dtype(written) and param.dtype in (grad.dtype, "float32")
    kernels, after, moved = [], [], 4
    for view, passes in ((param, 2), (grad, 1), (exp_avg, 2), (exp_avg_sq, 2)):
        dtype = view.dtype if as_given else "float32"
        kernels += _pack_as(chip, view, dtype)
        moved += passes * elements * WIDTH.get(dtype, view.width)
        if passes == 2:
            after += aclnn.cast(chip, elements, dtype, view.dtype) + aclnn.unpack(chip, view)
    update = BuiltInKernel("ApplyAdamWV2", moved, aclnn.unit_for(param.dtype, TRAINING_FLOATS))
    return _cost(param, [*kernels, update, *after])


def fused_adamw_(
    chip: Chip,
    params: Sequence[View],
    grads: Sequence[View],
    exp_avgs: Sequence[View],
    exp_avg_sqs: Sequence[View],
) -> Cost:
    """For each parameter, one launch subtracts 1 from its step count, and another updates it."""
    earlier_step = Cost((BuiltInKernel("Sub", 8),), True)
    members = zip(params, grads, exp_avgs, exp_avg_sqs, strict=True)
    return in_turn([cost for member in members for cost in (earlier_step, apply_adamw(chip, *member))])
