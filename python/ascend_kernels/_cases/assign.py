"""Cases for assign and its list form."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ascend_kernels._cases import rounding
from ascend_kernels._cases.case import (
    FLOATS,
    LARGE,
    LIST_LENGTHS,
    MANY_DIMS,
    ONE_PER_WIDTH,
    SHAPE,
    Case,
    destinations,
    members,
    ops,
    scrambled,
    sources,
    values,
)
from ascend_kernels._compat import internals


def _case(name: str, ref: Tensor, value: Tensor) -> Case:
    return Case(f"{ref.dtype}, {name}", (ref, value), ops.assign, Tensor.copy_)


def _list_case(name: str, pairs: tuple[Tensor, ...], seed: int | None = None) -> Case:
    def pytorch(*pairs: Tensor) -> None:
        for place, (ref, value) in enumerate(zip(pairs[0::2], pairs[1::2], strict=True)):
            ref.copy_(rounding.rounded(value, seed, place))

    return Case(
        f"list of {pairs[0].dtype} = {pairs[1].dtype}, {name}",
        pairs,
        lambda *pairs: ops.foreach_assign(pairs[0::2], pairs[1::2], rounding_seed=seed),
        pytorch,
    )


def _lazy_signs() -> Iterator[Case]:
    """Views that PyTorch marks as conjugated or negated, without touching their memory."""
    views: dict[str, Callable[[Tensor], Tensor]] = {
        "conjugated": Tensor.conj,
        "negated": internals.neg_view,
        "conjugated and negated": lambda x: internals.neg_view(x.conj()),
    }

    def case(name: str, value: Tensor) -> Case:
        return Case(
            f"{value.dtype}, value {name}",
            (values(value.dtype), value),
            lambda ref, value: ops.assign(ref, views[name](value)),
            lambda ref, value: ref.copy_(views[name](value)),
        )

    # PyTorch's own loops disagree on the sign of a complex zero, so these have none.
    for dtype, name in itertools.product((torch.complex64, torch.complex128), views):
        yield case(name, torch.randn(SHAPE, dtype=dtype))
    yield from (case("negated", values(dtype)) for dtype in FLOATS)


def cases() -> Iterator[Case]:
    for dtype in ONE_PER_WIDTH:
        yield _case("copy", values(dtype), values(dtype))
        yield _case("0-d value", values(dtype), values(dtype, ()))
        yield Case(f"{dtype}, number", (values(dtype),), partial(ops.assign, value=7), lambda x: x.fill_(7))
        yield from (_case(f"value {name}", values(dtype), value) for name, value in sources(dtype))
        yield from (_case(f"ref {name}", ref, values(dtype)) for name, ref in destinations(dtype))
        yield _case("short rows repeated", values(dtype, (70, 5, 32)), values(dtype, (5, 32)))
        yield _case("short rows with gaps", values(dtype, (9, 4, 16))[..., :4], values(dtype, (4, 16))[:, :4])
        yield _case("a value for each row", values(dtype, (70, 64)), values(dtype, (70, 1)))
        yield _case("one column", values(dtype, (700, 40))[:, 3], values(dtype, (700,)))
        yield _case("many dims", values(dtype, MANY_DIMS), scrambled(dtype))
    yield _case("large", values(torch.float32, LARGE), values(torch.float32, LARGE))
    yield from _lazy_signs()

    for count in LIST_LENGTHS:
        for first, second in itertools.product(FLOATS, repeat=2):
            yield _list_case(f"{count} dense", members(first, second, count))
        for dtype in (torch.float16, torch.float32):
            yield _list_case(f"{count} rounded stochastically", members(torch.bfloat16, dtype, count), seed=5)
    yield _list_case(
        "transposed", tuple(values(torch.float32, (33, 33)).transpose(0, i % 2) for i in range(8))
    )
