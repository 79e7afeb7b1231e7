"""Writes under the compilers: that they are right, and where they stay in place."""

import re

import pytest
import torch
from torch._inductor.utils import run_and_get_code
from torch.testing._internal.two_tensor import TwoTensor

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import MASK, MUTATIONS, assert_equal, each, random
from torch_integration.compiler import as_on_an_untested_release, fresh_compiler  # noqa: F401
from torch_integration.programs import draw_graph

BACKENDS = pytest.mark.parametrize("backend", ["aot_eager", "inductor"])


def tensors(*rows):
    return [torch.tensor(row, dtype=torch.float32) for row in rows]


@BACKENDS
def test_a_list_of_wrapper_subclasses(backend):
    a, b = TwoTensor(*tensors([5, 5], [7, 8])), TwoTensor(*tensors([1, 1], [2, 4]))
    torch.compile(lambda a, b: ak.foreach_assign_sub([a], [b]), backend=backend, fullgraph=True)(a, b)
    assert_equal([a.a, a.b], tensors([4, 4], [5, 4]))


@each(MUTATIONS)
def test_every_write_to_a_wrapper_subclass(call):
    def function(ops, x, y):
        call(ops, x, y)

    x, y = (TwoTensor(random(3, 4, seed=seed), random(3, 4, seed=seed + 1)) for seed in (2, 4))
    expected = [x.a.clone(), x.b.clone()]
    torch.compile(function, backend="aot_eager", fullgraph=True)(ak, x, y)
    function(twins, expected[0], y.a)
    function(twins, expected[1], y.b)
    assert_equal([x.a, x.b], expected)


def test_a_written_buffer_that_is_saved_is_not_donated_to_backward():
    def function(x, buffer):
        ak.assign(buffer, x.detach())
        return x * buffer

    x, buffer, gradient = tensors([2, 3], [0, 0], [10, 10])
    torch.compile(function, fullgraph=True)(x.requires_grad_(), buffer).backward(gradient)
    assert_equal([buffer, x.grad], tensors([2, 3], [20, 30]))


@BACKENDS
@pytest.mark.parametrize("part", [slice(None), slice(1, None)], ids=["whole", "view"])
def test_backward_sees_an_input_as_it_was_before_the_write(backend, part):
    def function(ops, w, queue):
        loss = (w * queue.clone()).sum() + (w[1:] * (queue[1:] * 2)).sum()
        ops.assign_sub(queue[part], 1)
        return loss

    w, queue = tensors([1, 1, 1], [5, 6, 7])
    torch.compile(function, backend=backend, fullgraph=True)(ak, w.requires_grad_(), queue).backward()
    assert_equal([w.grad, queue[1:]], tensors([5, 18, 21], [5, 6]))


def test_a_returned_clone_is_not_the_written_input():
    (x,) = tensors([2, 3])
    snapshot = torch.compile(lambda x: ak.assign_sub(x, 1).clone(), fullgraph=True)(x)
    x.zero_()
    assert_equal([snapshot], tensors([1, 2]))


def test_cloned_sources_in_a_list():
    a, b = tensors([1, 2], [7, 8])
    torch.compile(lambda a, b: ak.foreach_assign_sub([a, b], [b.clone(), a.clone()]), fullgraph=True)(a, b)
    assert_equal([a, b], tensors([-6, -6], [6, 6]))


def test_a_cloned_row_as_the_source():
    (x,) = tensors([[1, 2], [7, 9]])
    torch.compile(lambda x: ak.assign_sub(x, x[0].clone()), fullgraph=True)(x)
    assert_equal([x], tensors([[0, 0], [6, 7]]))


@BACKENDS
def test_a_source_that_overlaps_is_read_as_it_was(backend):
    (x,) = tensors([1, 2, 4])
    torch.compile(lambda x: ak.assign_sub(x[1:], x[:-1]), backend=backend, fullgraph=True)(x)
    assert_equal([x], tensors([1, 1, 2]))


def test_a_formula_that_reads_the_old_value():
    def function(x):
        doubled = x * 2
        ak.assign_sub(x, 1)
        ak.assign_sub(x, doubled)

    (x,) = tensors([2, 3])
    torch.compile(function, fullgraph=True)(x)
    assert_equal([x], tensors([-3, -4]))


def test_a_temporary_that_lies_inside_a_concatenation():
    def function(ops, x):
        doubled = x * 2
        joined = torch.cat([doubled, x @ x.t() @ x])
        return joined, ops.assign_sub(doubled, 1)

    assert_equal(torch.compile(function, fullgraph=True)(ak, random(3, 4)), function(twins, random(3, 4)))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older releases refuse any write to a region's input")
@BACKENDS
def test_a_write_inside_a_nested_region(backend):
    @torch.compiler.nested_compile_region
    def region(x, y):
        ak.assign(x[0], 9)
        ak.assign_sub(x, y)
        return x + 1

    x, y = tensors([5, 6], [1, 2])
    with torch.no_grad():
        total = torch.compile(lambda x, y: region(x, y) + region(x, y), backend=backend, fullgraph=True)(x, y)
    assert_equal([x, total], tensors([8, 2], [18, 8]))


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch 2.7's Inductor cannot copy into a complex input")
def test_a_complex_destination():
    def function(ops, x, y):
        ops.masked_fill_(x, MASK, 2j)
        ops.assign(x[1], y[0])

    actual, expected = ([random(3, 4, dtype=torch.complex64, seed=seed) for seed in (0, 2)] for _ in range(2))
    torch.compile(function, fullgraph=True)(ak, *actual)
    function(twins, *expected)
    assert_equal(actual, expected)


@BACKENDS
def test_a_number_into_an_expanded_view(backend):
    (x,) = tensors([[1, 2], [3, 4]])
    torch.compile(lambda x: ak.assign(x[1].expand(3, 2), 7), backend=backend, fullgraph=True)(x)
    assert_equal([x], tensors([[1, 2], [7, 7]]))


@pytest.mark.parametrize("lengths", [(2, 1), (0, 0)])
def test_bad_lists_are_refused(lengths):
    def function(x, y):
        ak.foreach_assign([x] * lengths[0], [y] * lengths[1])

    with pytest.raises(RuntimeError, match=r"same number of tensors|at least one tensor"):
        torch.compile(function, backend="aot_eager", fullgraph=True)(random(2), random(2))


def test_an_exported_write_takes_any_strides_and_is_differentiable():
    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", MASK)

        def forward(self, x):
            y = x.sin()
            ak.masked_fill_(y[1:, ::2], self.mask[1:, ::2], 5)
            return y

    module = torch.export.export(Module(), (random(3, 4),)).run_decompositions().module()
    x = random(4, 3).t().requires_grad_()
    actual, expected = module(x), Module()(x)
    assert_equal(actual, expected)
    assert_equal(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))


def calls_and_buffers(function, *args):
    """Return the names of our ops that the compiled code calls, and how many buffers it allocates."""
    _, (code, *_) = run_and_get_code(torch.compile(function, fullgraph=True), *args)
    body = code[code.index("def call(") :].partition("\ndef ")[0]
    lines = "\n".join(line for line in body.splitlines() if not line.lstrip().startswith(("#", "assert")))
    return re.findall(r"torch\.ops\.\w*ascend_kernels\.(\w+)", lines), lines.count("empty_strided")


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_optimiser_step_is_in_place_and_one_launch_a_list(dynamic):
    def model():
        shapes = [(5, 3), (7,), (2, 3, 4)]
        masters = [torch.nn.Parameter(random(*shape)) for shape in shapes]
        weights = [torch.zeros(shape, dtype=torch.bfloat16) for shape in shapes]
        return masters, weights, [random(*shape, seed=1) for shape in shapes]

    @torch.no_grad()
    def step(ops, masters, weights, gradients):
        ops.foreach_assign_sub(masters, gradients, alpha=0.5)
        return ops.foreach_assign(weights, masters)

    actual, expected = model(), model()
    with torch._dynamo.config.patch(assume_static_by_default=not dynamic), ak.simulate("Ascend910B2") as run:
        assert calls_and_buffers(step, ak, *actual) == (["foreach_assign_sub", "foreach_assign"], 0)
    step(twins, *expected)
    assert_equal(actual, expected)
    assert len(run.launches) == 2


@pytest.mark.parametrize("layout", [torch.clone, lambda x: x.t().contiguous().t()], ids=["rows", "columns"])
def test_a_clone_after_a_write_to_a_dynamic_view_has_memory_of_its_own(layout):
    def function(ops, x, y):
        ops.assign(x[1:], y)
        return x.clone()

    actual, expected = layout(random(5, 4)), layout(random(5, 4))
    clone = torch.compile(function, fullgraph=True, dynamic=True)(ak, actual, random(4, seed=1))
    wanted = function(twins, expected, random(4, seed=1))
    assert_equal(actual, expected)
    actual.zero_()
    assert_equal(clone, wanted)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_clone_of_a_clone_keeps_the_old_value(dynamic):
    def function(x):
        before = x.clone().t()
        ak.assign(x[1:], 2)
        return before.clone()

    assert_equal(torch.compile(function, fullgraph=True, dynamic=dynamic)(random(4, 4)), random(4, 4).t())


@BACKENDS
def test_an_input_with_gaps_is_still_not_contiguous_after_a_write(backend):
    def function(ops, x):
        ops.assign_sub(x, 1)
        return ops.assign_sub(x.view_as(x).contiguous(), 3)

    actual, expected = random(4, 8), random(4, 8)
    result = torch.compile(function, backend=backend, fullgraph=True)(ak, actual[:, ::2])
    assert_equal([result, actual], [function(twins, expected[:, ::2]), expected])


def test_writes_to_dynamic_views_copy_only_the_views():
    def function(ops, cache, entry, step):
        ops.assign(cache[:, step], entry)
        ops.assign_sub(cache[1:, 0], entry[1:])

    actual, expected, entry = random(3, 50, 4), random(3, 50, 4), random(3, 4, seed=1)
    with torch._dynamo.config.patch(assume_static_by_default=False):
        calls, buffers = calls_and_buffers(function, ak, actual, entry, 7)
    function(twins, expected, entry, 7)
    assert_equal(actual, expected)
    assert calls == ["assign", "assign_sub"] and buffers <= 2


# Each with the buffers that it needs for anything but `p`.
STEPS = {
    "through data": (lambda ops, p, g: ops.assign_sub(p.data, g), 0),
    "through detach": (lambda ops, p, g: ops.assign_sub(p.detach()[1:], g[1:]), 0),
    "with weight decay": (lambda ops, p, g: ops.assign_sub(p, g + 0.5 * p), 1),
    "from its own row": (lambda ops, p, g: ops.assign_sub(p[0], p[1]), 1),
}


@pytest.mark.parametrize(("step", "buffers"), STEPS.values(), ids=STEPS)
@torch.no_grad()
def test_other_forms_of_a_step_are_in_place(step, buffers):
    def function(ops, p, gradient):
        step(ops, p, gradient)

    actual, expected = (torch.nn.Parameter(random(3, 4)) for _ in range(2))
    assert calls_and_buffers(function, ak, actual, random(3, 4, seed=2)) == (["assign_sub"], buffers)
    function(twins, expected, random(3, 4, seed=2))
    assert_equal(actual, expected)


def test_attention_scores_are_masked_in_place():
    def function(q, k, mask):
        return ak.masked_fill_(q @ k.mT, mask, -1)

    assert calls_and_buffers(function, random(2, 2, 3, 5), random(2, 2, 4, 5), MASK) == (["masked_fill_"], 1)


@pytest.mark.parametrize(
    ("backend", "seeds"),
    [
        ("aot_eager", range(6)),
        ("inductor", range(1, 3)),
        pytest.param("aot_eager", range(6, 16), marks=pytest.mark.slow),
        # Inductor gets seed 12 wrong through a write of PyTorch's own: see the limits in docs/compile.md.
        pytest.param("inductor", [*range(3, 12), *range(13, 16)], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_generated_programs_match_eager(backend, seeds):
    for seed in seeds:
        wrong = draw_graph(seed).differences(backend)
        assert not wrong, f"seed {seed}, inputs {wrong[0].layouts}:\n{wrong[0].source()}"


def test_on_an_untested_release_inductor_calls_the_functional_form():
    def function(ops, x, y):
        ops.foreach_assign_sub([x[1], y], [x[0], y.clone()])

    actual, expected = ([random(3, 4), random(5)] for _ in range(2))
    with as_on_an_untested_release():
        _, (code,) = run_and_get_code(torch.compile(function, fullgraph=True), ak, *actual)
    function(twins, *expected)
    assert_equal(actual, expected)
    assert "= torch.ops._functional_ascend_kernels.foreach_assign_sub" in code


@pytest.mark.slow
def test_generated_programs_match_eager_on_an_untested_release():
    with as_on_an_untested_release():
        test_generated_programs_match_eager("inductor", range(6))
