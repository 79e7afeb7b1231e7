"""The launches and bytes of any op, roughly, so that `survey` can give a saving as a share of the step."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._compat import internals
from ascend_kernels._compat.internals import Overload
from ascend_kernels._drop_in.choice import Price, tensors_among

_LIST_BATCH = 48  # members that most of torch_npu's list kernels take
_ONLY_BOOKKEEPING = ("empty", "new_empty", "_unsafe_view", "resize", "set_", "sym_", "is_", "_local_scalar")
_READS_ONLY_ROWS = ("embedding", "index", "index_select", "gather")


def distinct_bytes(tensor: Tensor) -> int:
    if tensor.layout != torch.strided or tensor.is_nested:
        return 0
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride or not size)
    return math.prod(sizes) * tensor.element_size()


def depends_on_data(tensors: Sequence[Tensor], args: Sequence[Any]) -> bool:
    """Whether a size, an offset or a shift is symbolic, as it may be on fake tensors."""
    numbers = internals.tree_leaves(args)
    for tensor in tensors:
        if tensor.layout == torch.strided and not tensor.is_nested:
            numbers += [*tensor.shape, *tensor.stride(), tensor.storage_offset()]
    return torch.SymInt in map(type, numbers)


@functools.cache
def launches_kernels(op: Overload) -> bool:
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return not (is_view or op.namespace in ("prim", "profiler") or op.__name__.startswith(_ONLY_BOOKKEEPING))


def price_of(op: Overload, args: Sequence[Any], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Price:
    """One launch, which reads each input and writes each output once."""
    name = op.overloadpacket.__name__
    if name.endswith("_like") or name.startswith("new_"):
        inputs = ()
    elif name in _READS_ONLY_ROWS:
        inputs = outputs
    written = outputs or (tensors_among(args[:1]) if internals.schema(op).is_mutable else ())
    launches = math.ceil(len(args[0]) / _LIST_BATCH) if name.startswith("_foreach") else 1
    return Price(launches, sum(map(distinct_bytes, (*inputs, *written))))
