"""Parses device code with clang, and lists what CANN's compiler would refuse. Nothing is compiled."""

import graphlib
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CLANG = os.environ.get("CLANG", "clang++")

OPTIONS = [
    *("-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "-std=c++17", "-fsyntax-only"),
    # Otherwise constexpr would stand in for __aicore__.
    *("-Xclang", "-fno-cuda-host-device-constexpr"),
    *("-Xclang", "-ast-dump", "-Xclang", "-ast-dump-filter=device_code"),
    *("-w", "-fno-color-diagnostics", "-include", HERE / "prelude.h"),
    *(f"-I{ROOT / directory}" for directory in ("ascend_kernels", "csrc", "csrc/ascendc")),
]

ADDRESS = r"0x[0-9a-f]+"
FUNCTION = re.compile(
    rf"-(?:Function|CXX(?:Method|Constructor|Destructor))Decl "
    rf"({ADDRESS}) (?:.*?prev ({ADDRESS}))?.*? (\S+) '"
)
UNSIGNED = re.compile(r"'(const )?(bool|unsigned [a-z ]+)'")


def slips(source, arch):
    """Return one message for each slip in `source`."""
    result = subprocess.run(
        [CLANG, *OPTIONS, f"-D__NPU_ARCH__={arch}", "-"],
        input=f"namespace device_code {{\n{source}\n}}",
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        return re.findall(r".*error: .*", result.stderr) or [result.stderr]
    functions = read_functions(result.stdout)
    found = [f"{name}: {slip}" for name, nodes in functions.values() for slip in slips_in_tree(nodes)]
    return found + recursion(functions)


def read_functions(tree):
    """Map the address of each function's first declaration to its name and the lines of its syntax tree."""
    functions = {None: ("outside any function", [])}
    first_declaration, enclosing = {}, [(-1, None)]
    for node in tree.splitlines():
        depth = max(0, node.find("-"))
        while enclosing[-1][0] >= depth:
            enclosing.pop()
        if match := FUNCTION.match(node, depth):
            address, earlier, name = match.groups()
            first_declaration[address] = first_declaration.get(earlier, address)
            enclosing.append((depth, first_declaration[address]))
            functions.setdefault(first_declaration[address], (name, []))
        else:
            node = re.sub(ADDRESS, lambda found: first_declaration.get(found[0], found[0]), node)
            functions[enclosing[-1][1]][1].append(node)
    assert len(functions) > 1, "clang's syntax tree has no function that this parser recognises"
    return functions


def slips_in_tree(nodes):
    """The rules that no attribute expresses."""
    text = "\n".join(nodes)
    if re.search(r"'(const |long )*double'", text):
        yield "a value is a double"
    for node, operand in pairwise(nodes):
        from_unsigned = "<IntegralToFloating>" in node and UNSIGNED.search(operand)
        if from_unsigned or ("<FloatingToIntegral>" in node and UNSIGNED.search(node)):
            yield "a conversion between float and unsigned"
    if "CUDAGlobalAttr" in text and '"vector"' not in text:
        yield "an entry without __vector__"


def recursion(functions):
    calls = {
        address: functions.keys() & re.findall(ADDRESS, "\n".join(nodes))
        for address, (_, nodes) in functions.items()
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        return [f"{functions[error.args[1][0]][0]}: recursion"]
    return []
