"""Inductor's last step: turning a functional write back into the op, in place where that is safe.

By now Inductor has finished rewriting the graph, so nothing here is a guess about what it will do. A base
is overwritten in two cases, each with its reason below. Any other is copied first, which is always right.

All this leans on Inductor's internals, so it is left out on a torch that is newer than any tested. Inductor
then calls the functional form as it is, copies and all.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from torch.fx import Node

from ascend_kernels._compat import internals, releases
from ascend_kernels._compat.internals import DispatchKernel, InductorValue, Overload
from ascend_kernels._torch import functional, graphs
from ascend_kernels._torch.forms import Form
from ascend_kernels._torch.import_hook import after_import

_functional_ops: set[Overload] = set()


def _bases(node: Any) -> list[Node]:
    """Return the bases of a functional write, and none for any other node."""
    return list(node.args[0]) if node.target in _functional_ops else []


def _previous_value(node: Any) -> Node | None:
    """If `node` is a result of a functional write, return the base that it came from."""
    bases = _bases(node.args[0]) if node.target is operator.getitem else []
    return bases[node.args[1]] if bases else None


def _next_value(write: Node, base: Node) -> Node | None:
    index = _bases(write).index(base)
    results = [user for user in write.users if user.args[1:] == (index,)]
    return results[0] if len(results) == 1 else None


def _readers(node: Node) -> set[Node]:
    return {user for alias in graphs.aliases(node) for user in alias.users}


def _updates_an_input(write: Node, base: Node) -> bool:
    """Tell whether `write` is a step of `input -> write -> ... -> write -> input.copy_(result)`.

    The graph would end by storing the result in the input, so it may be computed there, on two conditions.
    Each write must be the last to read the value that it replaces. And the result must not leave the graph,
    where it would pass for a tensor of its own: backward reuses a saved tensor as scratch space.
    """
    graph_input = base
    while previous := _previous_value(graph_input):
        graph_input = previous
    stores = [
        user for user in graph_input.users if user.target is graphs.COPY and user.args[0] is graph_input
    ]
    if graph_input.op not in ("placeholder", "get_attr") or len(stores) != 1:
        return False
    (store,) = stores
    steps = []
    value: Node | None = graph_input
    while value is not None and value is not store.args[1]:
        # Whatever reads the input after the store sees the result in either case.
        readers = [reader for reader in _readers(value) if value is not graph_input or reader < store]
        last = max(readers, default=store)
        if _bases(last).count(value) != 1:
            return False
        steps.append((last, value))
        value = _next_value(last, value)
    if value is None or any(reader.op == "output" for reader in _readers(value)):
        return False
    return (write, base) in steps


def _is_temporary(write: Node, base: Node, value: InductorValue) -> bool:
    """Tell whether `base` lies in a buffer that a kernel has just made, and that only `write` can reach."""
    if _bases(write).count(base) != 1:
        return False
    node: Node | None = base
    while node is not None and len(node.users) == 1:
        # An earlier write's result lies in an input only if `_updates_an_input` holds for this write too.
        if _previous_value(node) or internals.allocates(node, value):
            return True
        node = graphs.viewed(node)
    return False


def _writable(bases: list[InductorValue], windowed: set[int]) -> tuple[list[InductorValue], set[Node]]:
    """Return each base or its copy, and the nodes whose memory a write to those would change."""
    write: Any = internals.node_being_lowered()
    results, overwritten = [], set()
    for index, (base, value) in enumerate(zip(_bases(write), bases, strict=True)):
        contiguous = index in windowed
        if internals.is_in_memory(value, contiguous) and (
            _updates_an_input(write, base) or _is_temporary(write, base, value)
        ):
            internals.compute_readers(value)
            overwritten |= graphs.aliases(base)
            results.append(value)
        else:
            results.append(internals.lower_copy(value, contiguous))
    return results, overwritten


def _lower(form: Form, functional_form: Form, *args: Any, **kwargs: Any) -> Any:
    write: Any = internals.node_being_lowered()
    arguments, nodes = functional_form.bind(args, kwargs), functional_form.bind(write.args, write.kwargs)
    results, overwritten = _writable(arguments.pop("bases"), functional.windowed_bases(arguments["views"]))

    def as_it_was(value: Any, source: Any) -> Any:
        """Copy a source that the call overwrites. It may be one whose clone() Inductor has dropped."""
        if isinstance(value, (list, tuple)):
            return list(map(as_it_was, value, source))
        return internals.lower_copy(value) if source in overwritten else value

    arguments = {name: as_it_was(value, nodes[name]) for name, value in arguments.items()}
    positional, keywords = form.split(functional.written_into(form, arguments, results, internals.lower_view))
    internals.lower_call(form.op, *positional, **keywords)
    return results


def _when_inductor_loads(register: Callable[[], None]) -> None:
    def register_if_tested() -> None:
        if releases.is_tested():
            register()

    after_import(internals.INDUCTOR_LOWERING, "writes in place under Inductor", register_if_tested)


def _register(functional_form: Form, lower: DispatchKernel) -> None:
    _functional_ops.add(functional_form.op)
    _when_inductor_loads(lambda: internals.register_lowering(functional_form.op, lower))


def register(form: Form, functional_form: Form) -> None:
    """Have Inductor call `form` for its functional form."""
    _register(functional_form, functools.partial(_lower, form, functional_form))


_register(functional.UNCHANGED, lambda bases: _writable(bases, set())[0])
_when_inductor_loads(lambda: internals.declare_operands_in_memory(functional.UNCHANGED.op))
