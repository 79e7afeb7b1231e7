"""Imports between the package's folders run one way."""

import ast
from pathlib import Path

import ascend_kernels

ROOT = Path(ascend_kernels.__file__).parent
# Each may import only those before it. docs/architecture.md says what they hold.
LAYERS = [
    *("_C", "_npu", "_native", "_refusal", "_moment_codes", "_compat", "_tiling"),
    *("_runtime", "_built_ins", "_cases"),
    *("_calls", "_torch", "_ops", "_api", "optim", "_drop_in", "_survey", "__init__", "_cli", "__main__"),
]


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, _, rest in (name.partition(".") for name in names):
            if package == "ascend_kernels":
                layer = rest.partition(".")[0]
                yield layer if layer in LAYERS else "__init__"


def test_no_folder_imports_a_later_one():
    upward = [
        f"{path.relative_to(ROOT)} imports {layer}"
        for path in ROOT.rglob("*.py")
        for layer in layers_imported_by(path)
        if LAYERS.index(layer) > LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
    ]
    assert not upward
