"""What users have saved with an earlier release keeps working."""

import pytest
import torch

from torch_integration import twins
from torch_integration.calls import assert_equal
from torch_integration.released_programs import FOLDER, EveryOverload, inputs

SCHEMAS = [
    torch._C.parse_schema(line)
    for file in sorted(FOLDER.glob("*-schemas.txt"))
    for line in file.read_text().splitlines()
]


def full_name(schema):
    return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"


@pytest.mark.parametrize("released", SCHEMAS, ids=full_name)
def test_a_released_schema_only_gains_optional_keywords_at_its_end(released):
    current = torch._C._get_schema(released.name, released.overload_name)
    kept = len(released.arguments)
    assert current.is_backward_compatible_with(released)
    assert str(current).startswith(str(released).partition(") -> ")[0])  # the defaults are the same too
    assert all(added.kwarg_only and added.has_default_value() for added in current.arguments[kept:])


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the programs were saved by torch 2.13")
@pytest.mark.parametrize("form", ["mutating", "functionalised"])
def test_a_program_exported_by_the_first_release(form):
    program = torch.export.load(FOLDER / f"0.1.0-{form}.pt2")
    first_release = (FOLDER / "0.1.0-schemas.txt").read_text().splitlines()
    called = {str(op) for node in program.graph.nodes for op in (node.target, *node.args[:1])}
    assert called >= {full_name(torch._C.parse_schema(line)) for line in first_release}
    for rows in (6, 9):
        actual, expected = inputs(rows), inputs(rows)
        assert_equal(program.module()(*actual), EveryOverload(twins)(*expected))
        assert_equal(actual, expected)
