"""An op that writes several tensors, under the compilers. tests/ops/test_adamw.py has its eager cases."""

import pytest
import torch

import ascend_kernels as ak
from adamw_reference import coded_member
from torch_integration.calls import assert_equal, each, random
from torch_integration.compiler import fresh_compiler  # noqa: F401


def step(params, grads, exp_avgs, exp_avg_sqs):
    steps = [torch.full((), 3.0) for _ in params]
    ak.foreach_adamw(params, grads, exp_avgs, exp_avg_sqs, steps, lr=0.25)


def apart(p, g, m, v):
    before = m * 2
    step([p], [g], [m], [v])
    return before, p + m + v


def rows_of_one_base(p, g, m, v):
    step([p[0]], [g[0]], [p[1]], [v[0]])
    return p.sum(0)


def a_later_member_reads_an_earlier_moment(p, g, m, v):
    step([p[0], p[1]], [g[0], m[0]], [m[0], m[1]], [v[0], v[1]])
    return m.clone()


def temporaries(p, g, m, v):
    own = m.clone(), v.clone()
    step([p], [g], [own[0]], [own[1]])
    return own


CALLS = {
    call.__name__: call
    for call in (apart, rows_of_one_base, a_later_member_reads_an_earlier_moment, temporaries)
}


def tensors():
    return [random(2, 5, seed=seed).abs() for seed in range(4)]


@each(CALLS)
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_code_makes_every_write(call, backend):
    actual, expected = tensors(), tensors()
    results = torch.compile(call, backend=backend, fullgraph=True)(*actual), call(*expected)
    torch.testing.assert_close(*results)
    assert_equal(actual, expected)
    assert not torch.equal(actual[0], tensors()[0])
    assert [each._version > 0 for each in actual] == [each._version > 0 for each in expected]


def test_an_exported_program_makes_every_write():
    class Module(torch.nn.Module):
        def forward(self, p, g, m, v):
            return apart(p, g, m, v)

    program = torch.export.export(Module(), tuple(tensors())).run_decompositions().module()
    actual, expected = tensors(), tensors()
    assert_equal((program(*actual), actual), (apart(*expected), expected))


class StepIn8Bits(torch.nn.Module):
    def forward(self, *member):
        ak.foreach_adamw_8bit(*([each] for each in member), lr=0.25, rounding_seed=1)
        return member[4] + 1


@pytest.mark.parametrize("tracer", ["inductor", "dynamic shapes", "export"])
def test_traced_code_writes_the_codes_and_their_scales(tracer):
    shapes = [(3, 300), (5, 400)] if tracer == "dynamic shapes" else [(3, 300)]
    if tracer == "export":
        exported = torch.export.export(StepIn8Bits(), coded_member(shapes[0], torch.bfloat16))
        program = exported.run_decompositions().module()
    else:
        options = {} if tracer == "inductor" else {"backend": "aot_eager", "dynamic": True}
        program = torch.compile(StepIn8Bits(), fullgraph=True, **options)
    for shape in shapes:
        actual, expected, before = (coded_member(shape, torch.bfloat16) for _ in range(3))
        for member in actual, expected:
            member[1].mul_(1000)
        assert_equal((program(*actual), actual), (StepIn8Bits()(*expected), expected))
        assert not any(map(torch.equal, actual[:5], before))
