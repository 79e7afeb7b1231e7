"""Which nodes of a traced graph share memory, and keeping the old value of an overwritten input."""

import torch
from torch import Tensor
from torch.fx import Node

from ascend_kernels._compat import internals

COPY = torch.ops.aten.copy_.default


def aliases(node: Node) -> set[Node]:
    """Return `node`, and everything made from it that may be a view of it."""
    views = (user for user in node.users if user.target is not COPY and internals.may_be_view(user, node))
    return {node}.union(*map(aliases, views))


def viewed(node: Node) -> Node | None:
    """Return the node that `node` is a view of, if any."""
    return next((source for source in node.all_input_nodes if internals.is_view(node, source)), None)


def keep_old_value(written: Tensor) -> None:
    """Before a write to a graph's input, give a real copy to the readers that could see the new value.

    Inductor drops a clone, and may then return the input in its place. And for `w * (x * 2)`, PyTorch saves
    `x` and computes `x * 2` again in backward. It neither drops our cast, nor computes it again.
    """
    node = internals.recorded_node(written)
    while node is not None and node.op != "placeholder":
        node = viewed(node)
    if node is None:
        return
    views = aliases(node)
    is_at_risk = _is_built_in_kernel if internals.holds_backward(node.graph) else _is_clone
    for view in sorted(views):
        readers = [user for user in view.users if user not in views and is_at_risk(user)]
        if readers:
            with node.graph.inserting_before(min(readers)):
                copy = internals.add_call(torch.ops.ascend_kernels.cast.default, view, view.meta["val"].dtype)
            for reader in readers:
                reader.replace_input_with(view, copy)


def _is_clone(node: Node) -> bool:
    return node.target is torch.ops.aten.clone.default


def _is_built_in_kernel(node: Node) -> bool:
    only_reads_sizes = isinstance(node.meta.get("val"), (int, torch.SymInt))
    return getattr(node.target, "namespace", None) in ("aten", "prims") and not only_reads_sizes
