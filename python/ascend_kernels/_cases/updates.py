"""Cases for a parameter update, `var = formula(var, value, factor)`, and its list form."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_kernels._cases import rounding
from ascend_kernels._cases.case import (
    FLOATS,
    INTEGERS,
    LARGE,
    LIST_LENGTHS,
    MANY_DIMS,
    Case,
    destinations,
    members,
    ops,
    scrambled,
    sources,
    values,
)
from ascend_kernels._compat import internals


class UpdateCases:
    def __init__(self, name: str, factor_name: str, formula: Callable[[Tensor, Tensor, Any], Tensor]) -> None:
        """`formula` gets floats as float32."""
        self._name, self._factor_name, self._formula = name, factor_name, formula

    def _ours(self, var: Any, value: Any, factor: float | Tensor, seed: int | Tensor | None) -> None:
        name = self._name if isinstance(var, Tensor) else f"foreach_{self._name}"
        getattr(ops, name)(var, value, **{self._factor_name: factor}, rounding_seed=seed)

    def _pytorch(self, pairs: Sequence[Tensor], factor: float, seed: int | None) -> None:
        for place, (var, value) in enumerate(zip(pairs[0::2], pairs[1::2], strict=True)):
            wide = torch.float32 if var.is_floating_point() else var.dtype
            var.copy_(rounding.rounded(self._formula(var.to(wide), value.to(wide), factor), seed, place))

    def case(self, name: str, pairs: Sequence[Tensor], factor: float, seed: int | None = None) -> Case:
        """`pairs` is var and value, or several such for a list."""

        def ours(*pairs: Tensor) -> None:
            var, value = pairs if len(pairs) == 2 else (pairs[0::2], pairs[1::2])
            self._ours(var, value, factor, seed)

        return Case(
            f"{pairs[0].dtype} and {pairs[1].dtype}, {self._factor_name} {factor}, seed {seed}, {name}",
            tuple(pairs),
            ours,
            lambda *pairs: self._pytorch(pairs, factor, seed),
        )

    def _schedule(self, name: str, value: Tensor) -> Case:
        """A kernel that read them through the scalar unit's cache could see an earlier step's."""
        steps = (0.3, 1), (0.2, -2), (0.1, 2**40 + 3)

        def ours(var: Tensor, value: Tensor) -> None:
            factor, seed = (var.new_empty((), dtype=dtype) for dtype in (torch.float32, torch.int64))
            for step in steps:
                ops.assign(factor, step[0])
                ops.assign(seed, step[1])
                self._ours(var, value, factor, seed)

        def pytorch(*pair: Tensor) -> None:
            for step in steps:
                self._pytorch(pair, *step)

        name = f"{self._factor_name} and seed written by the previous launches, value {name}"
        return Case(name, (values(torch.bfloat16), value), ours, pytorch)

    def _negated(self, dtype: torch.dtype) -> Case:
        return Case(
            f"{dtype}, value negated",
            (values(dtype), values(dtype)),
            lambda var, value: self._ours(var, internals.neg_view(value), 0.3, None),
            lambda var, value: self._pytorch((var, -value), 0.3, None),
        )

    def _layouts(self, dtype: torch.dtype, factor: float, seed: int | None = None) -> Iterator[Case]:
        yield self.case("0-d value", (values(dtype), values(dtype, ())), factor, seed)
        for name, value in sources(dtype):
            yield self.case(f"value {name}", (values(dtype), value), factor, seed)
        for name, var in destinations(dtype):
            yield self.case(f"var {name}", (var, values(dtype)), factor, seed)
        yield self.case("many dims", (values(dtype, MANY_DIMS), scrambled(dtype)), factor, seed)

    def floats(self) -> Iterator[Case]:
        for first, second in itertools.product(FLOATS, repeat=2):
            for seed in (None, 5) if first == torch.bfloat16 else (None,):
                yield self.case("dense", (values(first), values(second)), 0.3, seed)
                for count in LIST_LENGTHS:
                    yield self.case(f"list of {count}", members(first, second, count), 0.3, seed)
        for dtype in FLOATS:
            yield self.case("dense", (values(dtype), values(dtype)), 1)
            yield from self._layouts(dtype, 1)
            yield self._negated(dtype)
        yield from self._layouts(torch.bfloat16, 0.3, seed=5)
        yield self.case("large", (values(torch.float32, LARGE), values(torch.float32, LARGE)), 0.3)
        yield self._schedule("dense", values(torch.float32))
        yield self._schedule(*next(sources(torch.float32)))

    def integers(self) -> Iterator[Case]:
        for dtype in INTEGERS:
            yield from (self.case("dense", (values(dtype), values(dtype)), factor) for factor in (1, 3))
            yield from self._layouts(dtype, 1)

    def floats_and_integers(self) -> Iterator[Case]:
        return itertools.chain(self.floats(), self.integers())
