"""torch.compile and torch.export, against eager twins."""

import io

import numpy
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch.autograd import forward_ad
from torch.testing import assert_close

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import DIFFERENTIABLE, EVERY_OVERLOAD, MASK, assert_equal, each, random
from torch_integration.compiler import fresh_compiler  # noqa: F401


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


ALIASED = {
    "chain": lambda ops, a, b, c: ops.foreach_assign([a, b], [c, a]),
    "swap": lambda ops, a, b, c: ops.foreach_assign([a, b], [b, a]),
    "views": lambda ops, a, b, c: ops.foreach_assign_sub([a, b[0], a[1], c], [c, a[2], b[0], a]),
    "twice": lambda ops, a, b, c: ops.foreach_assign_sub([a, a, a.detach()], [b, c, b]),
    "negated": lambda ops, a, b, c: ops.assign_sub(torch._neg_view(a)[1], torch._neg_view(b)[0]),
    "negated member": lambda ops, a, b, c: ops.foreach_assign([b, torch._neg_view(a)], [c, b]),
}


@each(ALIASED)
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_aliases_and_lazy_views_survive_functionalisation(call, backend):
    def function(ops, *tensors):
        call(ops, *tensors)

    actual, expected = ([random(3, 4, seed=seed) for seed in range(3)] for _ in range(2))
    torch.compile(function, backend=backend, fullgraph=True)(ak, *actual)
    function(twins, *expected)
    assert_equal(actual, expected)


def write_views(ops, x):
    ops.assign_sub(x[1:], 2)
    ops.masked_fill_(x.t()[1:], MASK.t()[1:], 5)
    ops.foreach_assign([x[0, 1:], x[2]], [x[1, :-1], x[1]])


def write_copies(ops, x):
    """Inductor drops these copies."""
    row, whole = x[1].clone(), x * 1
    ops.assign_sub(row, 2)
    ops.masked_fill_(whole[2], MASK[2], 5)
    before = x.clone()
    ops.assign_sub(x, row)
    return row, whole, before + x


@pytest.mark.parametrize("function", [write_views, write_copies])
@pytest.mark.parametrize(
    ("backend", "dynamic", "offsets"),
    [
        ("aot_eager", False, (0, 2)),
        ("inductor", False, (0, 2)),
        ("inductor", False, (2, 4)),
        ("inductor", True, (2, 4)),
    ],
)
def test_inputs_that_start_inside_their_storage(function, backend, dynamic, offsets):
    compiled = torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)
    for offset in offsets:
        actual, expected = random(9, 4), random(9, 4)
        rows = slice(offset, offset + 3)
        assert_equal(compiled(ak, actual[rows]), function(twins, expected[rows]))
        assert_equal(actual, expected)


def test_a_view_at_a_dynamic_offset():
    def function(ops, x, position):
        doubled = x * 2
        ops.assign_sub(doubled[2:, 2], 1)
        ops.assign(x[position, 1:], 7)
        return doubled

    compiled = torch.compile(function, dynamic=True, fullgraph=True)
    for shape, position in zip(SHAPES, (2, 5, 3), strict=True):
        actual, expected = random(*shape), random(*shape)
        assert_equal(compiled(ak, actual, position), function(twins, expected, position))
        assert_equal(actual, expected)


@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch 2.7's Inductor cannot copy into a complex input")
def test_a_compiled_write_to_an_imaginary_part():
    def function(ops, x):
        ops.assign_sub(x[:2].imag, 1)

    actual, expected = random(8, dtype=torch.complex64), random(8, dtype=torch.complex64)
    torch.compile(function, fullgraph=True)(ak, actual)
    function(twins, expected)
    assert_equal(actual, expected)


def test_an_intermediate_is_written_in_place_under_inductor():
    def function(ops, x):
        product = x @ x.t()
        ops.masked_fill_(product[1:], MASK[1:, :3], 5)
        return ops.assign_sub(product, 1)

    actual, (code,) = run_and_get_code(torch.compile(function, fullgraph=True), ak, random(3, 4))
    assert_equal(actual, function(twins, random(3, 4)))
    assert code[code.index("def call(") :].partition("\ndef ")[0].count("empty_strided") == 1
    assert "ascend_kernels.cast" not in code


def test_a_compiled_list_of_views_stays_one_launch():
    def step(flat, gradients):
        ak.foreach_assign_sub([flat[:3], flat[3:7], flat[7:]], [gradients[:3], gradients[3:7], gradients[7:]])

    flat = random(12)
    with ak.simulate("Ascend910B2") as run:
        torch.compile(step, fullgraph=True)(flat, random(12, seed=2))
    assert_equal(flat, random(12) - random(12, seed=2))
    assert len(run.launches) == 1


@torch._dynamo.config.patch(capture_scalar_outputs=True)
def test_a_tensor_alpha_changes_without_recompiling():
    def step(ops, x, gradient, rate):
        ops.foreach_assign_sub([x], [gradient], alpha=rate)
        ops.assign_sub(x, gradient, alpha=rate)

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(step, backend=counter, fullgraph=True)
    actual, expected = random(3, 4), random(3, 4)
    for rate in torch.tensor([0.5, 0.25, 2.0]):
        compiled(ak, actual, random(3, 4, seed=2), rate.clone())
        step(twins, expected, random(3, 4, seed=2), rate)
    assert_equal(actual, expected)
    assert counter.frame_count == 1


@torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True)
def test_sizes_and_shifts_that_depend_on_data():
    def function(ops, x, chosen):
        rows = ops.masked_fill(x[chosen], MASK[0], 1)
        ops.masked_fill_(rows, MASK[1:2], 2)
        ops.assign_sub(rows, x[:1], alpha=numpy.float32(2))
        return ops.cast(ops.roll(rows, chosen.sum().item(), 1), torch.float16)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for chosen in torch.tensor([[True, False, True], [False, True, False], [False, False, False]]):
        assert_equal(compiled(ak, random(3, 4), chosen), function(twins, random(3, 4), chosen))


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 1, 3)], ids=["channels-last", "strided"])
@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_rolling_four_strided_dims_of_which_one_depends_on_data(order):
    def function(ops, x, chosen):
        return ops.roll(x[chosen].permute(order), 1, 2)

    inputs = random(3, 4, 5, 6), torch.tensor([True, False, True])
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert_equal(compiled(ak, *inputs), function(twins, *inputs))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_dual_level_inside_a_graph(backend):
    def function(ops, x, tangent):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, tangent)
            return forward_ad.unpack_dual(ops.masked_fill_(ops.roll(dual, 1, 0) + dual, MASK, 1)).tangent

    inputs = random(3, 4), random(3, 4, seed=2)
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    assert_equal(compiled(ak, *inputs), function(twins, *inputs))


def test_compiled_autograd():
    def result(ops, context):
        x, mask, value = forward_inputs(3, 4)
        loss = forward(ops, x, mask, value).square().sum()
        with context:
            loss.backward()
        return x.grad, value.grad

    compiler = torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True))
    assert_close(result(ak, compiler), result(twins, torch.enable_grad()))


def test_dynamo_leaves_the_kernels_alone_after_a_graph_break():
    @torch.compiler.disable(recursive=False)
    def uncompiled(x):
        with ak.enable(device="cpu"):
            x.sub_(1)
        torch.ops.ascend_kernels.assign_sub(x, 1)
        return torch.ops.ascend_kernels.roll(x, 1, 0)

    counter = CompileCounterWithBackend("eager")
    actual = torch.compile(lambda x: uncompiled(x), backend=counter)(random(5, 3))
    assert_equal(actual, (random(5, 3) - 1 - 1).roll(1, 0))
    assert counter.frame_count == 0


@each(EVERY_OVERLOAD)
@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_jit_trace(call):
    def function(ops, x, y):
        x = x * 2
        output = call(ops, x, y)
        return output if isinstance(output, torch.Tensor) else x

    traced = torch.jit.trace(lambda x, y: function(ak, x, y), (random(3, 4), random(3, 4)))
    inputs = random(3, 4, seed=2), random(3, 4, seed=3)
    assert_equal(traced(*inputs), function(twins, *inputs))


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_jit_script():
    def function(x, mask):
        return torch.ops.ascend_kernels.masked_fill(torch.ops.ascend_kernels.roll(x, [1], [0]), mask, 2)

    assert_equal(torch.jit.script(function)(random(3, 4), MASK), random(3, 4).roll(1, 0).masked_fill(MASK, 2))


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
