"""The record that declares an operator, and the table of them all."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from ascend_kernels._built_ins.costs import Cost
from ascend_kernels._calls import encoding, schema
from ascend_kernels._cases.case import Case
from ascend_kernels._tiling.job import Job, View

RESULT = "result"  # among `Operator.operands`: the tensor that the call makes


class Work(NamedTuple):
    """What `Operator.prepare` makes of one call's layouts."""

    job: Job | None  # None if the destination is empty
    encode: encoding.Encoder = encoding.NO_NUMBERS
    result: View | None = None  # the tensor to make, unless the op writes in place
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
    signature: str  # see schema.py. An op either writes arguments or returns a tensor.
    operands: tuple[str, ...]  # the arguments that the kernel's operands point to, in the kernel's order
    check: Callable[..., object]  # raises a Refusal; sizes may be symbolic
    prepare: Callable[..., Work]  # also takes the chip, first; runs after `check`
    # What torch_npu would launch for the usual PyTorch spelling. Also takes the chip, and last the result.
    twin: Callable[..., Cost]

    autograd: Callable[..., Any]  # see _torch/autograd.py
    vmap: Callable[..., Any]  # see _torch/batching.py
    dtensor: Callable[..., Any]  # see _torch/sharding.py
    fake_result: Callable[..., Tensor] | None = None  # from all the arguments, as fake tensors
    # Lets the native module record first-order backward. It gives None for a call that needs `autograd`.
    # Its answer serves every shape, so it may look at dtypes only, and at the arguments that are not tensors.
    gradient: Callable[..., Gradient | None] | None = None
    other_kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by dispatch key

    # On tensors of one shape, nothing that `check` and `prepare` decide depends on what that shape is.
    elementwise: bool = False
    # Sees the real arguments, for checks that need a tensor's data, and returns the ones to run with.
    inspect: Callable[..., tuple[Any, ...]] | None = None
    cases: Callable[[], Iterable[Case]] | None = None  # for `selftest`, with those of its list form
    single: "Operator | None" = None  # of a list form: the op that it applies to each member

    @functools.cached_property
    def parameters(self) -> tuple[schema.Parameter, ...]:
        return schema.parse(self.signature)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @functools.cached_property
    def written(self) -> tuple[int, ...]:
        """The parameters that it writes."""
        return tuple(index for index, parameter in enumerate(self.parameters) if parameter.is_written)

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        return {parameter.name: parameter.default for parameter in self.parameters}

    def bind(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return every argument, in the signature's order."""
        return tuple((self._defaults | dict(zip(self.names, args, strict=False)) | kwargs).values())


# By name. `_torch.library.register` fills it.
OPERATORS: dict[str, Operator] = {}
