"""Every use of a private PyTorch API, so that a new torch release has one file to break.

tests/torch_integration/test_internals.py pins what each is relied on to do.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy
import torch
from torch._functorch.pyfunctorch import VmapInterpreter, retrieve_current_functorch_interpreter
from torch._functorch.utils import enable_single_level_autograd_function
from torch._functorch.vmap import unwrap_batched
from torch._subclasses.functional_tensor import FunctionalTensorMode as FunctionalTensorMode
from torch.autograd import forward_ad as forward_ad

Kernel: TypeAlias = Callable[..., Any]
KeySet: TypeAlias = torch._C.DispatchKeySet
Overload: TypeAlias = "torch._ops.OpOverload[..., Any]"

_Function = TypeVar("_Function", bound=Kernel)

_C: Any = torch._C
_Key = _C.DispatchKey

# Bound once: these run on every call.
key_bits: Callable[[KeySet], int] = _C.DispatchKeySet.raw_repr
increment_versions: Callable[[Any], None] = _C._increment_version
transforms_active: Callable[[], bool] = _C._are_functorch_transforms_active
# `forward_ad._current_level` is negative outside forward mode. The eager kernels read it in line,
# because a function call would cost more than the rest of their checks.

# A graph from Dynamo enters its dual level without setting that. So once a dual tensor has been traced
# through one of these ops, any later call may have a tangent.
dual_level_traced = False


def _any_requires_grad(*args: Any) -> bool:
    for arg in args:
        if _any_requires_grad(*arg) if type(arg) is list else getattr(arg, "requires_grad", False):
            return True
    return False


# torch 2.7 lacks the faster one.
any_requires_grad: Callable[..., bool] = getattr(_C, "_any_requires_grad", _any_requires_grad)


def hide_from_dynamo(function: _Function) -> _Function:
    """Keep Dynamo from compiling `function` and all it calls, at no cost to a call.

    After a graph break, it takes every Python frame that it meets for the user's, a kernel's too.
    """
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def bits_of(*keys: str) -> int:
    """Return `key_bits` of the set of these dispatch keys."""
    first, *rest = (getattr(_Key, key) for key in keys)
    keyset = KeySet(first)
    for key in rest:
        keyset = keyset.add(key)
    return key_bits(keyset)


def below_autograd(op: Overload, keyset: KeySet) -> Kernel:
    """Return the rest of a call that has reached the Autograd key.

    An autograd.Function switches both modes of differentiation off around its forward. They are put
    back here, since an enclosing torch.func transform has yet to record the call.
    """
    backward_mode, forward_mode = torch.is_grad_enabled(), _C._is_fwd_grad_enabled()

    def call(*args: Any, **kwargs: Any) -> Any:
        with (
            torch.set_grad_enabled(backward_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            _C._AutoDispatchBelowAutograd(),
        ):
            return op.redispatch(keyset & _C._after_autograd_keyset, *args, **kwargs)

    return call


def below_versioning(op: Overload, keyset: KeySet, *args: Any, **kwargs: Any) -> None:
    """Finish a call that has reached the ADInplaceOrView key."""
    with _C._AutoDispatchBelowADInplaceOrView():
        op.redispatch(keyset & _C._after_ADInplaceOrView_keyset, *args, **kwargs)


def call_backend(op: Overload, keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
    """Finish a call that has reached the BackendSelect key."""
    keyset = keyset.remove(_Key.BackendSelect)
    if op is torch.ops.aten.sub_.Tensor and not isinstance(args[1], torch.Tensor):
        # ATen passes a number as a tensor that does not count in type promotion. It reaches Python as the
        # number, and only `_op_dk` can wrap it again. That crashes unless the key has a kernel of its own.
        key = keyset.highestPriorityTypeId()
        if _C._dispatch_has_kernel_for_dispatch_key(op.name(), key):
            return op._op_dk(key, *args, **kwargs)
        args = (args[0], torch.as_tensor(numpy.asarray(args[1])))
    return op.redispatch(keyset, *args, **kwargs)


def record(function: type[torch.autograd.Function], *args: Any) -> Any:
    """Apply `function` from a kernel at the Autograd key.

    torch.func has already picked out one level by then, and `Function.apply` would hand the call back to it.
    """
    apply = super(torch.autograd.Function, function).apply  # type: ignore[misc]
    if not transforms_active():
        return apply(*args)
    with enable_single_level_autograd_function():
        return apply(*args)


def forward_mode_on() -> Any:
    """Return a context for a jvp rule, without which an enclosing jvp takes its result for a constant."""
    if not transforms_active() and torch._guards.TracingContext.try_get():
        global dual_level_traced
        dual_level_traced = True
    return forward_ad._set_fwd_grad_enabled(True)


def has_tangent(tensor: torch.Tensor) -> bool:
    # A compiled jvp does not set the level either.
    if forward_ad._current_level < 0 and not transforms_active():
        return False
    return forward_ad.unpack_dual(tensor, level=0).tangent is not None


def why_not_rewritable(tensor: torch.Tensor) -> str | None:
    """Say why autograd cannot record an in-place op on `tensor`. It would only say so after the write."""
    base = tensor._base
    if base is not None and _C._autograd._get_creation_meta(tensor) != _C._autograd.CreationMeta.DEFAULT:
        return (
            "a view that cannot be modified in place: one of several outputs of a function, "
            "or made in no_grad mode, inference mode or a custom Function"
        )
    if tensor.requires_grad and base is not None and base.is_leaf:
        return "a view of a leaf Variable that requires grad"
    if tensor.requires_grad and tensor.is_leaf:
        return "a leaf Variable that requires grad"
    return None


def tracing_for_inductor() -> bool:
    state = sys.modules.get("torch._inductor.virtualized")
    return state is not None and isinstance(state.V.fake_mode, torch._subclasses.FakeTensorMode)


def functional_base(tensor: torch.Tensor) -> torch.Tensor:
    """Return what a tensor under FunctionalTensorMode is a view of, or else the tensor."""
    inference = torch.is_inference_mode_enabled()
    base = getattr(tensor, "_inference_mode_base", None) if inference else tensor._base
    return tensor if base is None else base


def traced_node(tensor: Any) -> torch.fx.Node | None:
    """Return the node that makes a tensor under FunctionalTensorMode, if a graph is being recorded."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    recorder = get_proxy_mode()
    if recorder is None or not hasattr(tensor, "from_functional"):
        return None
    slot: Any = get_proxy_slot(tensor.from_functional(), recorder.tracer, None)
    return None if slot is None else slot.proxy.node


def functional_storage(tensor: torch.Tensor) -> int:
    """Return a number that aliases share, for a tensor under FunctionalTensorMode."""
    inner: torch.Tensor = getattr(tensor, "elem", tensor)
    return int(inner.untyped_storage()._cdata)


def innermost_transform_is_vmap() -> bool:
    return isinstance(retrieve_current_functorch_interpreter(), VmapInterpreter)


def apply_mutating_vmap_rule(rule: Kernel, *args: Any, **kwargs: Any) -> None:
    """Call a rule written for `torch.library.register_vmap`, from a kernel ahead of all transforms."""
    interpreter: Any = retrieve_current_functorch_interpreter()
    unwrapped, in_dims = unwrap_batched(args, interpreter.level())
    with interpreter.lower():
        rule(None, in_dims, *unwrapped, **kwargs)


def _replace_entry(op: Any, entry: Kernel) -> None:
    # A packet answers for its own name and docstring from its entry.
    entry.__name__, entry.__doc__ = op._op.__name__, op._op.__doc__
    op._op = hide_from_dynamo(entry)
    if isinstance(op, torch._ops.OpOverloadPacket):
        torch.jit._builtins._register_builtin(entry, op._qualified_op_name)


def choose_overload_by_value(packet: Any, position: int) -> None:
    """Make `packet` pick its overload from the type of `value`, its argument at `position`.

    PyTorch tries each overload in turn and formats an error for each miss. That takes 10 us for a
    number, and for a tensor it reads the elements, which on an NPU is a host synchronisation.
    """
    try_each, with_tensor, with_number = packet._op, packet.default._op, packet.Scalar._op
    tensor, numbers = torch.Tensor, frozenset({int, float, bool, complex})

    def entry(*args: Any, **kwargs: Any) -> Any:
        value = args[position] if len(args) > position else kwargs.get("value")
        if type(value) in numbers:
            return with_number(*args, **kwargs)
        if isinstance(value, tensor):
            return with_tensor(*args, **kwargs)
        if isinstance(value, numpy.generic):
            kwargs.pop("value", None)
            if len(args) > position:
                return with_number(*args[:position], value.item(), *args[position + 1 :], **kwargs)
            return with_number(*args, value=value.item(), **kwargs)
        return try_each(*args, **kwargs)

    _replace_entry(packet, entry)


def accept_single_shift(packet: Any) -> None:
    """Let roll take one integer as `shifts`, which `torch.ops` allows for `int[1]` but not `SymInt[1]`."""
    with_list = packet.default._op
    sequences, integers = frozenset({list, tuple}), (int, torch.SymInt, numpy.integer)

    def as_sequence(given: Any) -> Any:
        if isinstance(given, integers):
            return (given,)
        return (given.item(),) if isinstance(given, torch.Tensor) and given.dim() == 0 else given

    def entry(x: Any, shifts: Any, dims: Any = (), *, fill: Any = None) -> Any:
        if type(shifts) not in sequences:
            shifts = as_sequence(shifts)
        if type(dims) not in sequences:
            dims = as_sequence(dims)
        return with_list(x, shifts, dims) if fill is None else with_list(x, shifts, dims, fill=fill)

    _replace_entry(packet, entry)
    _replace_entry(packet.default, entry)


def unregister(library: torch.library.Library) -> None:
    """Remove a library's kernels now, not when it is collected."""
    library._destroy()


def replicates_plain_tensors(dtensor_class: Any) -> bool:
    """Tell whether DTensor's `implicit_replication()` is in force."""
    return bool(dtensor_class._op_dispatcher._allow_implicit_replication)
