"""torch.compile and torch.export, against eager twins."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import DIFFERENTIABLE, EVERY_OVERLOAD, MASK, assert_equal, random


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    # A cached graph would outlive a change to a fake kernel or a derivative.
    with (
        torch._inductor.config.patch(fx_graph_cache=False, compile_threads=1),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def forward(ops, x, mask, value):
    """Every differentiable overload, with a shift that depends on a size."""
    y = ops.roll(x.t(), x.shape[0] // 2, 1).t()
    y = ops.masked_fill(y, mask, value) + ops.masked_fill(x, mask, 2, invert=True)
    ops.masked_fill_(y[1:], mask, value, invert=True)
    y = ops.roll(y, (1, -2), (0, 1), fill=3)
    ops.masked_fill_(y, mask, -1)
    return ops.cast(y.t(), torch.float64)


def update(ops, a, b, half, gradient):
    """Every parameter update."""
    ops.assign_sub(a, gradient, alpha=0.5)
    ops.assign_sub(b, 2)
    ops.foreach_assign_sub([a, b], [gradient, gradient], alpha=0.25)
    ops.assign(half, a)
    ops.assign(a[0], 7)
    ops.foreach_assign([b[1]], [gradient[0]])


def forward_inputs(rows, columns):
    return random(rows, columns).requires_grad_(), random(columns) > 0, torch.tensor(1.5, requires_grad=True)


def update_inputs(rows, columns):
    a, b, gradient = (random(rows, columns, seed=seed) for seed in range(3))
    return a, b, torch.zeros(rows, columns, dtype=torch.bfloat16), gradient


SHAPES = [(6, 5), (9, 7), (4, 11)]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_forward_and_backward_with_dynamic_shapes(backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(forward, backend=counter, fullgraph=True, dynamic=True)

    def result(function, ops, shape):
        x, mask, value = forward_inputs(*shape)
        output = function(ops, x, mask, value)
        return output, torch.autograd.grad(output, (x, value), random(*output.shape, dtype=torch.float64))

    for shape in SHAPES:
        assert_close(result(compiled, ak, shape), result(forward, twins, shape))
    assert counter.frame_count == 1


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_updates_with_dynamic_shapes(backend):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(update, backend=counter, fullgraph=True, dynamic=True)
    for shape in SHAPES:
        actual, expected = update_inputs(*shape), update_inputs(*shape)
        compiled(ak, *actual)
        update(twins, *expected)
        assert_equal(actual, expected)
        assert all(tensor._version > 0 for tensor in actual[:3])
    assert counter.frame_count == 1


def test_mutating_ops_stay_in_place_under_inductor():
    def step(ops, a, b, half, gradient):
        update(ops, a, b, half, gradient)
        ops.masked_fill_(b, MASK, 0)

    actual, expected = update_inputs(3, 4), update_inputs(3, 4)
    _, (code,) = run_and_get_code(torch.compile(step, fullgraph=True), ak, *actual)
    step(twins, *expected)
    assert_equal(actual, expected)
    body = code[code.index("def call(") :].partition("\ndef ")[0]
    assert body.count("= torch.ops.ascend_kernels.") + body.count("  torch.ops.ascend_kernels.") == 7
    assert "empty_strided" not in body and "cpp_fused" not in body


def test_a_roll_then_a_filled_row_under_inductor():
    def function(ops, x):
        rolled = ops.roll(x, 2, 0)
        ops.assign(rolled[1], -7)
        return rolled

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for rows in (4, 1024):
        x = torch.arange(rows * 2).view(rows, 2)
        assert_equal(compiled(ak, x), function(twins, x))


def test_changing_numbers_reach_the_kernels():
    def function(ops, x, number, shift):
        ops.assign_sub(x, x + 1, alpha=number)
        return ops.roll(ops.masked_fill(x, MASK, number), shift, 1, fill=number)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for number, shift in [(0.5, 1), (0.25, 2), (2.0, -3)]:
        assert_equal(compiled(ak, random(3, 4), number, shift), function(twins, random(3, 4), number, shift))


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.jacfwd])
def test_compiled_transforms(transform):
    def derivative(ops):
        names = ["cast", "roll_fill", "masked_fill_tensor", "masked_fill__tensor"]
        return transform(lambda x: sum(DIFFERENTIABLE[name](ops, x, x[0, 0]).sin().sum() for name in names))

    compiled = torch.compile(derivative(ak), backend="aot_eager", fullgraph=True)
    assert_close(compiled(random(3, 4)), derivative(twins)(random(3, 4)))


def test_torch_ops_calls_compile():
    def function(ops, x, y):
        return [call(ops, x, y) for call in EVERY_OVERLOAD.values()][-5:], x

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    y = random(3, 4, seed=2)
    assert_equal(compiled(torch.ops.ascend_kernels, random(3, 4), y), function(twins, random(3, 4), y))


class Stateful(torch.nn.Module):
    def __init__(self, ops):
        super().__init__()
        self.ops = ops
        for name, tensor in zip(("a", "b", "half_", "gradient"), update_inputs(3, 4), strict=True):
            self.register_buffer(name, tensor)

    def forward(self, x, mask, value):
        update(self.ops, self.a, self.b, self.half_, self.gradient)
        return forward(self.ops, x, mask, value) + self.a.sum() + self.b.sum() + self.half_[1, 1]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("functional", [False, True])
def test_export_save_and_load(strict, functional):
    def inputs(shape):
        return tuple(tensor.detach() for tensor in forward_inputs(*shape))

    auto = torch.export.Dim.DYNAMIC
    program = torch.export.export(
        Stateful(ak), inputs(SHAPES[0]), dynamic_shapes=((auto, auto), (auto,), None), strict=strict
    )
    if functional:
        program = program.run_decompositions()
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    loaded = torch.export.load(file)

    assert all(f"ascend_kernels.{name}." in loaded.graph_module.code for name in ("roll", "cast", "assign"))
    module, expected = loaded.module(), Stateful(twins)
    for shape in SHAPES:
        assert_close(module(*inputs(shape)), expected(*inputs(shape)))
