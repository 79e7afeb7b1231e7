"""Finds the private names of PyTorch that a package uses. To list and count them, run from tests/:

python -m torch_integration.private_names ../python/ascend_kernels
"""

import ast
import re
import sys
from pathlib import Path

import torch

# ATen's operators have stable schemas, whatever their names.
PRIVATE = re.compile(r"(?<!\w)(?<!aten\.)_(?!foreach_|fused_)[a-zA-Z]")
OF_THE_STANDARD_LIBRARY = {"_asdict", "_fields", "_make", "_replace", "_negative_number_matcher"}
# The others are those that PyTorch's guides tell an extension to register for.
PRIVATE_KEYS = {key for key in torch._C.DispatchKey.__members__ if re.match("Func|Batched", key)}


def _defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "cls"):
            yield node.attr


def _aliases(tree):
    """Return the full path of each name that stands for something in torch."""
    paths = {"torch": "torch", "torch_npu": "torch_npu"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in ("torch", "torch_npu"):
            paths |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
            if isinstance(target, ast.Name) and (path := _path(node.value, paths)):
                paths[target.id] = path
    return paths


def _path(node, aliases):
    root, *rest = ast.unparse(node).split(".")
    return ".".join([aliases[root], *rest]) if root in aliases and all(map(str.isidentifier, rest)) else None


def _in_file(tree, ours):
    """Yield the last part of each path that has a private part, and each private attribute or key."""
    aliases = _aliases(tree)
    inner = {node.value for node in ast.walk(tree) if isinstance(node, (ast.Attribute, ast.Expr))}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (path := _path(node, aliases)):
            if node not in inner and PRIVATE.search(path):
                yield re.sub(r"(DispatchKey\w*)\..*", r"\1", path).rpartition(".")[2]
        elif isinstance(node, ast.Attribute):
            if PRIVATE.match(node.attr) and node.attr not in ours:
                yield node.attr
        elif isinstance(node, ast.ImportFrom):
            paths = [aliases.get(each.asname or each.name, "") for each in node.names]
            yield from (path.rpartition(".")[2] for path in paths if PRIVATE.search(path))
        elif isinstance(node, ast.Import):
            names = [each.name for each in node.names if each.name.startswith("torch")]
            yield from (name.rpartition(".")[2] for name in names if PRIVATE.search(name))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            if text in PRIVATE_KEYS or (
                re.fullmatch(r"torch[\w.:]+|_\w+\.py", text) and PRIVATE.search(text)
            ):
                yield re.split(r"[.:]", text.removesuffix(".py"))[-1]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            name = getattr(node.args[1], "value", None)
            if isinstance(name, str) and PRIVATE.match(name) and name not in ours:
                yield name


def by_file(package):
    trees = {file.relative_to(package): ast.parse(file.read_text()) for file in Path(package).rglob("*.py")}
    ours = OF_THE_STANDARD_LIBRARY.union(
        *map(_defined, trees.values()), *(file.with_suffix("").parts for file in trees)
    )
    return {str(file): names for file, tree in trees.items() if (names := set(_in_file(tree, ours)))}


if __name__ == "__main__":
    found = set().union(*by_file(sys.argv[1]).values())
    print(*sorted(found), f"\n{len(found)} names")
