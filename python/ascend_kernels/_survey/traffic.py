"""The launches and bytes of any op, roughly, so that `survey` can give a saving as a share of the step."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_kernels._built_ins import aclnn, costs
from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._drop_in.choice import tensors_among
from ascend_kernels._tiling.job import View

_ONLY_BOOKKEEPING = (
    *("empty", "new_empty", "_unsafe_view", "resize", "set_", "sym_", "is_", "_local_scalar"),
    *("get_npu_format", "_has_compatible", "record_stream"),
)
_READS_ONLY_ROWS = ("embedding", "index", "index_select", "gather")
_A_CALL_FOR_EACH_RESULT = ("matmul_backward.default", "native_dropout.default")

# torch_npu's list kernels take 48 tensors, results included, with these exceptions.
_TENSORS_IN_A_LAUNCH = 48
_MEMBERS_IN_A_LAUNCH = {
    "_foreach_clamp_max_.Scalar": 50,
    "_foreach_copy_.default": 48,
    "_foreach_div_.Scalar": 50,
    "_foreach_div_.ScalarList": 50,
    "_foreach_mul.ScalarList": 16,
    "_foreach_mul_.List": 48,
    "_foreach_mul_.ScalarList": 24,
}
_LOOPS = ("_foreach_addcdiv_.ScalarList", "_foreach_addcmul_.ScalarList", "_foreach_mul_.Tensor")


class Price(NamedTuple):
    """The cost of a call on a chip, with either side's kernels."""

    launches: int = 0
    bytes_moved: int = 0
    modelled_us: float = 0.0


def total(prices: Iterable[Price]) -> Price:
    return Price(*map(sum, zip(*prices, strict=True)))


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized


def view_of(tensor: Tensor) -> View:
    return View(
        tuple(tensor.shape), tensor.stride(), str(tensor.dtype).removeprefix("torch."), tensor.itemsize
    )


def one_pass(read: Iterable[Tensor], written: Iterable[Tensor] = ()) -> int:
    return aclnn.minimum_traffic(*(map(view_of, filter(is_strided, each)) for each in (read, written)))


def depends_on_data(tensors: Sequence[Tensor], args: Sequence[Any]) -> bool:
    """Tell whether a size, an offset or a shift is symbolic, as it may be on fake tensors."""
    numbers = [each for arg in args for each in (arg if type(arg) is list else [arg])]
    for tensor in tensors:
        if internals.is_fake(tensor) and is_strided(tensor):
            numbers += [*tensor.shape, *tensor.stride(), tensor.storage_offset()]
    return torch.SymInt in map(type, numbers)


@functools.cache
def only_keeps_books(op: Overload) -> bool:
    return op.namespace in ("prim", "profiler") or op.__name__.startswith(_ONLY_BOOKKEEPING)


@functools.cache
def is_view(op: Overload) -> bool:
    return op.is_view or torch.Tag.inplace_view in op.tags


@functools.cache
def _written_positions(op: Overload) -> list[int]:
    arguments = enumerate(internals.schema(op).arguments)
    return [position for position, each in arguments if each.alias_info and each.alias_info.is_write]


def written_by(op: Overload, args: Sequence[Any], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    positions = _written_positions(op)
    if op.__name__.startswith("_fused_adam"):
        positions = [0, 2, 3, 4]  # The gradients are declared as written, but only a GPU unscales them.
    return outputs or tensors_among([args[position] for position in positions if position < len(args)])


def read_by(op: Overload, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    name = op.overloadpacket.__name__
    if name.endswith("_like") or name.startswith("new_"):
        return ()
    return outputs if name in _READS_ONLY_ROWS else inputs


def takes_lists(op: Overload) -> bool:
    return op.__name__.startswith(("_foreach", "_fused_adam"))


def launches(op: Overload, args: Sequence[Any], outputs: Sequence[Tensor]) -> int:
    """The aclnn calls that torch_npu makes for an op, without the launches that pack their operands."""
    name = op.__name__
    if not takes_lists(op):
        return len(outputs) if name in _A_CALL_FOR_EACH_RESULT else 1
    if name.startswith("_fused_adam"):
        return 0 if name.endswith("tensor_lr") else 2 * len(args[0])  # That overload runs on the host.
    lists = [each for each in args if type(each) is list and each and isinstance(each[0], Tensor)]
    members = [[view_of(tensor) for tensor in member] for member in zip(*lists, strict=True)]
    one_dtype = len({view.dtype for member in members for view in member}) == 1
    if name in _LOOPS or not all(map(costs.share_dense_layout, members)) or not (one_dtype or "copy" in name):
        return len(members)
    batch = _MEMBERS_IN_A_LAUNCH.get(name, _TENSORS_IN_A_LAUNCH // (len(lists) + bool(outputs)))
    return -(-len(members) // batch)
