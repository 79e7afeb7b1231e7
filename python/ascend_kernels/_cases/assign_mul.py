"""Cases for assign_mul and its list form."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ascend_kernels._cases import rounding
from ascend_kernels._cases.case import FLOATS, LIST_LENGTHS, Case, destinations, members, ops, values
from ascend_kernels._compat import internals


def _case(name: str, tensors: Sequence[Tensor], seed: int | None = None) -> Case:
    """The factor is a tensor of the gradients' dtype, as it is in clipping."""
    factor = torch.tensor(0.3, dtype=tensors[0].dtype)

    def ours(factor: Tensor, *vars: Tensor) -> None:
        if len(vars) == 1:
            ops.assign_mul(vars[0], factor, rounding_seed=seed)
        else:
            ops.foreach_assign_mul(vars, factor, rounding_seed=seed)

    def pytorch(factor: Tensor, *vars: Tensor) -> None:
        for place, var in enumerate(vars):
            var.copy_(rounding.rounded(var.float() * factor.float(), seed, place))

    return Case(f"{tensors[0].dtype}, seed {seed}, {name}", (factor, *tensors), ours, pytorch)


def cases() -> Iterator[Case]:
    for dtype in FLOATS:
        for seed in (None, 5) if dtype == torch.bfloat16 else (None,):
            yield _case("dense", [values(dtype)], seed)
            for count in LIST_LENGTHS:
                yield _case(f"list of {2 * count}", members(dtype, dtype, count), seed)
            for name, var in destinations(dtype):
                yield _case(name, [var], seed)
            yield _case("list with gaps", [values(dtype)[:, ::2] for _ in range(3)], seed)
        yield Case(
            f"{dtype}, negated, by a number",
            (values(dtype),),
            lambda var: ops.assign_mul(internals.neg_view(var), 0.3),
            lambda var: var.mul_(0.3),
        )
