"""Every use of a private PyTorch API, so that a new torch release has one file to break.

tests/torch_integration/test_internals.py pins what each is relied on to do.
"""

import contextlib
import functools
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch.autograd import forward_ad

from ascend_kernels._compat import releases

DispatchKernel: TypeAlias = Callable[..., Any]
KeySet: TypeAlias = torch._C.DispatchKeySet
Overload: TypeAlias = "torch._ops.OpOverload[..., Any]"

_Function = TypeVar("_Function", bound=DispatchKernel)

_C: Any = torch._C
_Key = _C.DispatchKey


def _find(path: str, feature: str) -> Any:
    """Return a private class or function, or else a class in its place that raises when it is called."""
    with releases.needed_for(feature):
        return pkgutil.resolve_name(path)

    class Missing:
        def __init__(self, *_: Any, **__: Any) -> None:
            raise NotImplementedError(f"{feature} needs {path}, which this torch lacks")

    return Missing


if TYPE_CHECKING:
    from torch._subclasses.functional_tensor import FunctionalTensor
    from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
else:
    FunctionalTensor = _find("torch._subclasses.functional_tensor:FunctionalTensor", releases.COMPILE)
    TorchDispatchMode = _find("torch.utils._python_dispatch:TorchDispatchMode", "ak.survey")
FunctionalTensorMode = _find("torch._subclasses.functional_tensor:FunctionalTensorMode", releases.COMPILE)
context_decorator = _find("torch.utils._contextlib:context_decorator", "ak.enable as a decorator")

# The dispatch keys ahead of every torch.func transform, and of the vmap behind torch.autograd.functional.
TRANSFORM_KEYS = "FuncTorchDynamicLayerFrontMode", "Batched"
# Where DTensor tries an op out, to learn its result's shape.
SHARDING_TRIALS = os.path.join(os.path.dirname(torch.__file__), "distributed", "tensor", "_sharding_prop.py")

transforms_active: Callable[[], bool] = getattr(_C, "_are_functorch_transforms_active", lambda: False)


def hide_from_dynamo(function: _Function) -> _Function:
    """Keep Dynamo from compiling `function` and all it calls, at no cost to a call.

    After a graph break, it takes every Python frame that it meets for the user's, a kernel's too. On a
    torch without this switch it tries to compile them, which costs time.
    """
    with contextlib.suppress(AttributeError, TypeError):
        frames = _C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def address_for_reading(tensor: torch.Tensor) -> int:
    """Return `data_ptr()`, without making a copy-on-write tensor copy itself."""
    if hasattr(tensor, "const_data_ptr"):
        return int(tensor.const_data_ptr())
    if hasattr(_C, "_data_address"):
        return int(_C._data_address(tensor) + tensor.storage_offset() * tensor.itemsize)
    return tensor.data_ptr()


def neg_view(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)


def npu_format(tensor: torch.Tensor) -> int:
    # An ordinary call would first copy a conjugated or negated view.
    return int(torch.ops.npu.get_npu_format.default.redispatch(KeySet(_Key.PrivateUse1), tensor))


def key_bits(keyset: KeySet) -> int:
    return keyset.raw_repr()


def bits_of(*keys: str) -> int:
    """Return `key_bits` of the set of these dispatch keys."""
    first, *rest = (getattr(_Key, key) for key in keys)
    keyset = KeySet(first)
    for key in rest:
        keyset = keyset.add(key)
    return key_bits(keyset)


def below_autograd(op: Overload, keyset: KeySet) -> DispatchKernel:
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
        op.redispatch(keyset.remove(_Key.ADInplaceOrView), *args, **kwargs)


def _with_numbers_as_tensors(op: Overload, args: tuple[Any, ...]) -> list[Any]:
    """ATen passes a number as a 0-d tensor that does not count in type promotion. Python gets the number."""
    dtypes = {
        float: torch.float64,
        torch.SymFloat: torch.float64,
        complex: torch.complex128,
        bool: torch.bool,
    }
    converted = list(args)
    for position in tensor_positions(op):
        number = args[position]
        if number is not None and not isinstance(number, torch.Tensor):
            integer = torch.uint64 if type(number) is int and number >= 1 << 63 else torch.int64
            converted[position] = torch.scalar_tensor(
                number, dtype=dtypes.get(type(number), integer), device="cpu"
            )
    return converted


@functools.cache
def tensor_positions(op: Overload) -> list[int]:
    """Return the positional arguments that the schema declares as tensors."""
    arguments = enumerate(op._schema.arguments)
    return [position for position, each in arguments if str(each.type) == "Tensor" and not each.kwarg_only]


def call_backend(op: Overload, keyset: KeySet, *args: Any, **kwargs: Any) -> Any:
    """Finish a call that has reached the BackendSelect key."""
    keyset = keyset.remove(_Key.BackendSelect)
    if op is torch.ops.aten.sub_.Tensor and not isinstance(args[1], torch.Tensor):
        # Here promotion matters, and only `_op_dk` can wrap the number again. That crashes unless the key
        # has a kernel of its own.
        key = keyset.highestPriorityTypeId()
        if op.has_kernel_for_dispatch_key(key):
            return op._op_dk(key, *args, **kwargs)
    return op.redispatch(keyset, *_with_numbers_as_tensors(op, args), **kwargs)


@functools.cache
def _single_level(function: type[torch.autograd.Function]) -> Any:
    methods = {name: staticmethod(getattr(function, name)) for name in ("forward", "backward", "jvp")}
    return type(function.__name__, (torch.autograd.function._SingleLevelFunction,), methods)


def record(function: type[torch.autograd.Function], *args: Any) -> Any:
    """Apply `function` from a kernel at the Autograd key.

    torch.func has already picked out one level by then, and `Function.apply` would hand the call back to it.
    """
    if not transforms_active():
        return function.apply(*args)
    with torch._functorch.utils.enable_single_level_autograd_function():
        return _single_level(function).apply(*args)


def forward_mode_on() -> Any:
    """Return a context for a jvp rule, without which an enclosing jvp takes its result for a constant."""
    return forward_ad._set_fwd_grad_enabled(True)


def has_tangent(tensor: torch.Tensor) -> bool:
    # A compiled jvp does not set the level.
    return forward_ad.unpack_dual(tensor, level=0 if transforms_active() else None).tangent is not None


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


def replace_entry(op: Any, wrap: Callable[[DispatchKernel], DispatchKernel]) -> DispatchKernel:
    """Have an overload or a packet in `torch.ops` call `wrap(its own entry)`, and return that own entry."""
    own: DispatchKernel = op._op
    entry = wrap(own)
    # A packet answers for its own name and docstring from its entry.
    if isinstance(entry, FunctionType):
        entry.__name__, entry.__doc__ = own.__name__, own.__doc__
    op._op = entry
    if hasattr(op, "overloads"):
        torch.jit._builtins._register_builtin(entry, str(op).replace(".", "::"))
    return own


def forget_traced_kernels(ops: Iterable[Overload]) -> None:
    """Tracing remembers which key served an op. If that kernel is gone, the op loses its gradient."""
    for op in ops:
        op._dispatch_cache.clear()


def placed_as(operands: Sequence[Any], dtensor_class: Any) -> list[tuple[Any, Any, Any]]:
    """Return each operand's mesh, placements and global shape. Plain tensors and numbers lack some."""
    # A DTensor's properties take five times as long as its spec.
    if releases.is_tested() and set(map(type, operands)) == {dtensor_class}:
        return [
            (each.mesh, each.placements, each.tensor_meta.shape) for each in [one._spec for one in operands]
        ]
    return [
        (each.device_mesh, each.placements, each.shape)
        if isinstance(each, dtensor_class)
        else (None, (), getattr(each, "shape", None))
        for each in operands
    ]


def local_tensors(operands: Sequence[Any]) -> list[Any]:
    """Return each DTensor's `to_local()`, and anything else as it is. For a parameter, that makes a view."""
    if releases.is_tested():
        return [getattr(each, "_local_tensor", each) for each in operands]
    return [each.to_local() if hasattr(each, "to_local") else each for each in operands]


def is_fsdp1_shard(param: torch.Tensor) -> bool:
    """Tell whether FullyShardedDataParallel manages `param`, with or without `use_orig_params`."""
    return hasattr(param, "_fsdp_flattened")


def replicates_plain_tensors(dtensor_class: Any) -> bool:
    """Tell whether DTensor's `implicit_replication()` is in force."""
    return bool(dtensor_class._op_dispatcher._allow_implicit_replication)


# The drop-in and the survey.

next_node_number: Callable[[], int] = _find("torch._C._autograd:_get_sequence_nr", "ak.survey")


def running_node_number() -> int:
    """Return the `next_node_number` that the running backward node was given, or -1."""
    node = _C._current_autograd_node()
    return -1 if node is None else int(node._sequence_nr())


def holds_plain_data(tensor: torch.Tensor) -> bool:
    """A zero tensor has no memory, and only built-ins carry names along. Neither shows at BackendSelect."""
    return not (tensor._is_zerotensor() or (hasattr(tensor, "has_names") and tensor.has_names()))


def is_fake(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch._subclasses.FakeTensor)


def wraps_tensors(kind: type[torch.Tensor]) -> bool:
    """For the `types` that a dispatch mode is given, which may include a plain subclass such as Parameter."""
    dispatches = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return dispatches and not issubclass(kind, torch._subclasses.FakeTensor)


def is_overload(op: object) -> bool:
    return isinstance(op, torch._ops.OpOverload)


@contextlib.contextmanager
def pushed(mode: TorchDispatchMode) -> Iterator[None]:
    """Do `with mode:` for this thread alone. That statement also sets flags which all threads share."""
    _C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        _C._pop_torch_dispatch_stack(None)


def modes_below() -> list[TorchDispatchMode]:
    """Return the dispatch modes, a tracer's included, that a call goes on to from the running one."""
    return torch.utils._python_dispatch._get_current_dispatch_mode_stack()


def is_fake_mode(mode: TorchDispatchMode) -> bool:
    return isinstance(mode, torch._subclasses.FakeTensorMode)


def is_tracer(mode: TorchDispatchMode) -> bool:
    return mode.is_infra_mode() and not is_fake_mode(mode)


@functools.cache
def has_kernel(op: Overload, key: str) -> bool:
    with contextlib.suppress(RuntimeError):  # for an op that only TorchScript knows, such as prim::device
        return op.has_kernel_for_dispatch_key(getattr(_Key, key))
    return False


@functools.cache
def _keyset(names: tuple[str, ...]) -> KeySet:
    return functools.reduce(KeySet.__or__, [KeySet(getattr(_Key, name)) for name in names])


def with_callers_keys(keys: tuple[str, ...]) -> contextlib.AbstractContextManager[None]:
    """A dispatch mode runs with all earlier keys off. Put these back as its caller had them."""
    with torch.overrides.enable_reentrant_dispatch():
        on = _keyset(keys) - _C._dispatch_tls_local_exclude_set()
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    return _C._ForceDispatchKeyGuard(included, excluded - on)  # type: ignore[no-any-return]


def call_decomposition(op: Overload, *args: Any, **kwargs: Any) -> Any:
    return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)


def call_npu_kernel(op: Overload, *args: Any, **kwargs: Any) -> Any:
    """Skip every dispatch mode for this call, but not for those that its kernel makes."""
    return op.redispatch(KeySet(_Key.PrivateUse1), *args, **kwargs)


# Tracing and functionalisation.

is_jit_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def schema(op: Overload) -> torch.FunctionSchema:
    return op._schema


def register_functionalize_kernel(op: Overload, kernel: DispatchKernel) -> None:
    """Serve torch.func.functionalize while a compiler traces.

    A kernel in the C++ dispatcher would serve eager mode too, but programs that were functionalised by
    PyTorch's own rule would then no longer run.
    """
    op.py_impl(_Key.Functionalize)(kernel)


def has_subclass(types: Iterable[type]) -> bool:
    """Tell whether a call under FunctionalTensorMode has an operand that the mode leaves to its class."""
    return not set(types) <= {torch.Tensor, torch._subclasses.FakeTensor, FunctionalTensor}


def functional_base(tensor: torch.Tensor) -> torch.Tensor:
    """Return what a tensor under FunctionalTensorMode is a view of, or else the tensor."""
    inference = torch.is_inference_mode_enabled()
    base = getattr(tensor, "_inference_mode_base", None) if inference else tensor._base
    return base if isinstance(base, FunctionalTensor) else tensor


def current_value(tensor: Any) -> torch.Tensor:
    """Return the traced tensor that stands for a FunctionalTensor, after every write so far."""
    with torch._subclasses.functional_tensor.disable_functional_mode():
        value: torch.Tensor = tensor.from_functional()
    return value


def replace_value(tensor: torch.Tensor, new: torch.Tensor) -> None:
    """Do `tensor.copy_(new)` under FunctionalTensorMode, without recording a copy."""
    if not isinstance(tensor, FunctionalTensor):
        tensor.copy_(new)
        return
    with torch._subclasses.functional_tensor.disable_functional_mode():
        tensor.replace_(current_value(new))
        tensor.commit_update()
        tensor.sync()


def recorded_node(tensor: torch.Tensor) -> torch.fx.Node | None:
    """Return a FunctionalTensor's node in the graph that is being recorded."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    recorder = get_proxy_mode()
    if recorder is None or not isinstance(tensor, FunctionalTensor):
        return None
    slot: Any = get_proxy_slot(current_value(tensor), recorder.tracer, None)
    return slot.proxy.node if slot else None


def holds_backward(graph: torch.fx.Graph) -> bool:
    inputs = graph.find_nodes(op="placeholder", sort=False)
    return any("tangents" in node.target for node in reversed(inputs))


def add_call(op: Overload, source: torch.fx.Node, *args: Any) -> torch.fx.Node:
    """Add `op(source, *args)` to a graph that is being recorded."""
    node = source.graph.call_function(op, (source, *args))
    with torch.utils._python_dispatch._disable_current_modes():
        node.meta["val"] = op(source.meta["val"], *args)
    return node


def storage_id(tensor: torch.Tensor) -> int:
    """Return a number that aliases share, for a real, fake or functional tensor."""
    inner: torch.Tensor = getattr(tensor, "elem", tensor)
    return id(inner.untyped_storage())  # PyTorch keeps that object for as long as the storage lives.


# Inductor takes seconds to import, so each function imports what it needs.

INDUCTOR_LOWERING = "torch._inductor.lowering"
InductorValue: TypeAlias = Any  # a tensor of its IR: memory, or a formula that is not computed yet


def compiling_ahead_of_time() -> bool:
    state = sys.modules.get("torch._inductor.virtualized")
    return state is not None and state.V.aot_compilation is True


def register_lowering(op: Overload, lower: DispatchKernel) -> None:
    sys.modules[INDUCTOR_LOWERING].register_lowering(op, type_promotion_kind=None)(lower)


def declare_operands_in_memory(op: Overload) -> None:
    """Say that `op` takes and gives buffers. Only between buffers does Inductor write a view in place."""
    for registry in "needs_realized_inputs", "fallbacks":
        getattr(sys.modules[INDUCTOR_LOWERING], registry, set[Overload]()).add(op)


def node_being_lowered() -> torch.fx.Node:
    from torch._inductor.virtualized import V

    return V.graph.current_node


def _storages(node: torch.fx.Node) -> set[int]:
    values: list[Any] = []
    torch.fx.node.map_aggregate(node.meta.get("val"), values.append)
    return {storage_id(v) for v in values if isinstance(v, torch.Tensor) and v.layout == torch.strided}


def is_view(node: torch.fx.Node, source: torch.fx.Node) -> bool:
    return bool(_storages(node) & _storages(source))


def may_be_view(node: torch.fx.Node, source: torch.fx.Node) -> bool:
    """Tell whether `node` may share memory with its argument `source`. Only a plain op can promise not to."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return True
    return is_view(node, source) or any(result.alias_info for result in node.target._schema.returns)


def is_in_memory(value: InductorValue, contiguous: bool) -> bool:
    from torch._inductor import ir

    return ir.is_contiguous_storage_and_layout(value) if contiguous else ir.is_storage_and_layout(value)


def allocates(node: torch.fx.Node, value: InductorValue) -> bool:
    """Tell whether `node` is a call of a library kernel, such as mm, and `value` lies in its new result."""
    from torch._inductor import ir

    buffer = ir.as_storage_and_layout(value, freeze=False)[0].data
    return (
        isinstance(buffer, ir.ExternKernel)
        and node in buffer.origins
        and not buffer.get_inputs_that_alias_output()
        and not any(may_be_view(node, source) for source in node.all_input_nodes)
    )


def compute_readers(value: InductorValue) -> None:
    """Compute every formula that reads `value`. For a custom op's write, Inductor does so one step late."""
    from torch._inductor.virtualized import V

    V.graph.mark_buffer_mutated(value.get_name())


def lower_copy(value: InductorValue, contiguous: bool = False) -> InductorValue:
    """Return `value` in a new buffer. A formula is computed straight into it, at no extra cost."""
    from torch._inductor import ir

    copy = ir.ExternKernel.copy_input(value)
    ir.as_storage_and_layout(copy, want_contiguous=contiguous)
    return copy


def lower_view(
    base: InductorValue, shape: Iterable[int], strides: Iterable[int], offset: int
) -> InductorValue:
    import sympy  # type: ignore[import-untyped]
    from torch._inductor import ir

    storage, layout = ir.as_storage_and_layout(base)
    sizes, steps = ([sympy.Integer(each) for each in numbers] for numbers in (shape, strides))
    window = ir.FixedLayout(layout.device, layout.dtype, sizes, steps, layout.offset + offset)
    return ir.TensorBox(ir.ReinterpretView(data=storage, layout=window))


def lower_call(op: Overload, *args: Any, **kwargs: Any) -> Any:
    """Have the compiled code call `op`."""
    handler = sys.modules[INDUCTOR_LOWERING].fallback_handler(op, add_to_fallback_set=False)
    return handler(*args, **kwargs)
