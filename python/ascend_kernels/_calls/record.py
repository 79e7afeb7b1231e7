"""The record that declares an operator, and the table of them all."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ascend_kernels._built_ins.costs import Cost
from ascend_kernels._calls import encoding, schema
from ascend_kernels._cases.case import Case
from ascend_kernels._tiling.job import Job, View

RESULT = "result"  # among `Operator.operands`: the usual name for the one tensor that a call makes

# The tensors that a call makes, in the form in which the op returns them.
Results: TypeAlias = View | tuple[View, ...] | None


def listed(results: Results) -> tuple[View, ...]:
    return (results,) if isinstance(results, View) else results or ()


class Work(NamedTuple):
    """The work that one call's layouts ask for, from `Operator.prepare`."""

    job: Job | None  # None if the destination is empty
    encode: encoding.Encoder = encoding.NO_NUMBERS
    result: Results = None
    warning: str = ""
    needs_inspection: bool = False  # `Operator.inspect` must see every such call, so none is cached natively
    # Parameters that the kernel cannot take as they lie, each with the layout of the copy that it gets.
    copies: tuple[tuple[int, View], ...] = ()


class Gradient(NamedTuple):
    """The call that turns the result's gradient into the first argument's."""

    op: Any  # an overload in torch.ops, whose first argument is that gradient; None to pass it on as it is
    arguments: tuple[Any, ...]  # the others; a `Saved` stands for one of the forward call's tensors


class Saved(NamedTuple):
    name: str


@dataclass(frozen=True, eq=False)
class Operator:
    """Everything that is particular to one operator.

    `check`, `prepare` and `gradient` take the arguments in the signature's order and without their data: a
    tensor as a `View`, a number as a `Scalar`. The rules take them as the dispatcher passes them.
    """

    name: str
    signature: str  # see schema.py. An op either writes arguments or returns tensors.
    # The argument behind each of the kernel's operands, in its order. Any other name is that of a result.
    operands: tuple[str, ...]
    check: Callable[..., object]  # raises a Refusal; sizes may be symbolic
    prepare: Callable[..., Work]  # also takes the chip, first; runs after `check`
    autograd: Callable[..., Any]  # see _torch/autograd.py

    # torch_npu's launches for the usual PyTorch spelling, if any. Also takes the chip, and last the result.
    twin: Callable[..., Cost] = field(default=lambda *_: Cost((), supported=False))
    vmap: Callable[..., Any] | None = None  # see _torch/batching.py; without one, vmap loops over the batch
    dtensor: Callable[..., Any] | None = None  # see _torch/sharding.py
    fake_result: Callable[..., Any] | None = None  # from all the arguments, as fake tensors
    # Lets the native module record first-order backward. It gives None for a call that needs `autograd`.
    # Its answer serves every shape, so it may look at dtypes only, and at the arguments that are not tensors.
    gradient: Callable[..., Gradient | None] | None = None
    other_kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by dispatch key

    # On tensors of one shape, nothing that `check` and `prepare` decide depends on what that shape is.
    elementwise: bool = False
    # Sees the real arguments, for checks that need a tensor's data, and returns the ones to run with.
    inspect: Callable[..., tuple[Any, ...]] | None = None
    cases: Callable[[], Iterable[Case]] | None = None  # for `selftest`, with those of its list form
    # For `explain`, where the tensors differ in shape: each one's layout by name, from a View of the elements
    # and the other arguments by name.
    layouts_for: Callable[..., Mapping[str, View]] | None = None
    single: "Operator | None" = None  # of a list form: the op that it applies to each member

    @functools.cached_property
    def parameters(self) -> tuple[schema.Parameter, ...]:
        return schema.parse(self.signature)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @functools.cached_property
    def written(self) -> tuple[int, ...]:
        """The parameters that the op writes."""
        return tuple(index for index, parameter in enumerate(self.parameters) if parameter.is_written)

    @functools.cached_property
    def results(self) -> tuple[str, ...]:
        return () if self.written else tuple(name for name in self.operands if name not in self.names)

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        return {parameter.name: parameter.default for parameter in self.parameters}

    def bind(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return every argument, in the signature's order."""
        return tuple((self._defaults | dict(zip(self.names, args, strict=False)) | kwargs).values())


# By name. `_torch.library.register` fills it.
OPERATORS: dict[str, Operator] = {}
