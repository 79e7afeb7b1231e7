"""What users have saved with an earlier release keeps working."""

import types

import pytest
import torch

import references
from adamw_reference import WRITTEN, in_float64
from torch_integration.calls import assert_equal
from torch_integration.released_programs import FOLDER, PROGRAMS, inputs

SCHEMAS = [
    torch._C.parse_schema(line)
    for file in sorted(FOLDER.glob("*-schemas.txt"))
    for line in file.read_text().splitlines()
]


def foreach_adamw(*lists, **settings):
    for member in zip(*lists, strict=True):
        for index, result in zip(WRITTEN, in_float64(*member, **settings)[0], strict=True):
            member[index].copy_(result)


PYTORCH = types.SimpleNamespace(**vars(references), foreach_adamw=foreach_adamw)


def full_name(schema):
    return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"


def functional_name(schema):
    name = "_".join(filter(None, [schema.name.replace("::", "."), schema.overload_name]))
    return f"_functional_{name}.default"


@pytest.mark.parametrize("released", SCHEMAS, ids=full_name)
def test_a_released_schema_only_gains_optional_keywords_at_its_end(released):
    current = torch._C._get_schema(released.name, released.overload_name)
    kept = len(released.arguments)
    assert current.is_backward_compatible_with(released)
    assert str(current).startswith(str(released).partition(") -> ")[0])  # the defaults are the same too
    assert all(added.kwarg_only and added.has_default_value() for added in current.arguments[kept:])


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the programs were saved by torch 2.13")
@pytest.mark.parametrize("form", ["mutating", "functionalised"])
@pytest.mark.parametrize("release", PROGRAMS)
def test_a_program_exported_by_a_release(release, form):
    program = torch.export.load(FOLDER / f"{release}-{form}.pt2")
    schemas = map(torch._C.parse_schema, (FOLDER / f"{release}-schemas.txt").read_text().splitlines())
    called = {str(op) for node in program.graph.nodes for op in (node.target, *node.args[:1])}
    public = [each for each in schemas if each.name.startswith("ascend_kernels::")]
    assert not [str(each) for each in public if called.isdisjoint([full_name(each), functional_name(each)])]
    for rows in (6, 9):
        actual, expected = inputs(rows), inputs(rows)
        assert_equal(program.module()(*actual), PROGRAMS[release](PYTORCH)(*expected))
        assert_equal(actual, expected)
