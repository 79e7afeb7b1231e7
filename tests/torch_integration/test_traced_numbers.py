"""Numbers under torch.jit.trace and AOTInductor, which cannot hold all of them as numbers."""

import io
import math

import pytest
import torch
from torch._inductor.virtualized import V
from torch.testing import assert_close

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import MASK, assert_equal, each, random
from torch_integration.compiler import fresh_compiler  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore:Torchinductor does not support")

# Functions of x, a second tensor and a 0-d tensor.
TRACED = {
    "alpha": lambda ops, x, y, t: ops.assign_sub(x, y, alpha=t),
    "alpha beside a number": lambda ops, x, y, t: ops.assign_sub(x, 2, alpha=t),
    "alpha of a list": lambda ops, x, y, t: ops.foreach_assign_sub([x, y], [y, x], alpha=t)[1],
    "seed": lambda ops, x, y, t: ops.assign_sub(x.bfloat16(), y, rounding_seed=(4 * t).long()),
    "seed and alpha": lambda ops, x, y, t: ops.assign_sub(
        x.bfloat16(), y, alpha=t, rounding_seed=(4 * t).long()
    ),
    "size as the seed": lambda ops, x, y, t: ops.assign_sub(
        x.bfloat16(), y, alpha=t, rounding_seed=x.shape[0]
    ),
    "size as a value, and a seed": lambda ops, x, y, t: ops.assign_sub(
        x.bfloat16(), x.shape[0], alpha=0.01, rounding_seed=(4 * t).long()
    ),
    "size as alpha, and a seed": lambda ops, x, y, t: ops.assign_sub(
        x.bfloat16(), y, alpha=x.shape[0], rounding_seed=7
    ),
    "fill": lambda ops, x, y, t: ops.roll(x, 1, 0, fill=t),
    "size as alpha": lambda ops, x, y, t: ops.assign_sub(x, y, alpha=x.shape[0] // 2),
    "size as a value": lambda ops, x, y, t: ops.masked_fill(x, MASK[0], x.shape[0]),
    "size as the shift": lambda ops, x, y, t: ops.roll(x, x.shape[0] // 2),
    "size among shifts": lambda ops, x, y, t: ops.roll(x, (x.shape[0] // 2, 1), (0, 1)),
    "size and fill": lambda ops, x, y, t: ops.roll(x, [-(x.shape[0] // 2)], [0], fill=-math.inf),
}


@each(TRACED)
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_jit_trace_follows_a_number_that_comes_from_a_tensor(call):
    def inputs(rows, number):
        return random(rows, 4), random(rows, 4, seed=2), torch.tensor(number)

    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(lambda *args: call(ak, *args), inputs(4, 0.5), check_trace=False), file)
    file.seek(0)
    actual, expected = inputs(9, 0.25), inputs(9, 0.25)
    assert_equal(torch.jit.load(file)(*actual), call(twins, *expected))
    assert_equal(actual, expected)


def test_a_traced_shift_is_differentiable():
    traced = torch.jit.trace(lambda x: ak.roll(x, x.shape[0] // 2, 0), random(4, 2))
    x, gradient = random(6, 2).requires_grad_(), random(6, 2, seed=2)
    traced(x).backward(gradient)
    assert_equal(x.grad, gradient.roll(-3, 0))


# torch 2.7 cannot pass a number past int64 to a custom op.
LARGEST = 2**64 - 1 if torch.__version__ >= "2.8" else 2**63 - 1


class OddNumbers(torch.nn.Module):
    def forward(self, x, y, mask, z, unsigned):
        rows = x.shape[0]
        ak.masked_fill_(y, mask, math.inf)
        ak.assign_sub(x, rows, alpha=2)
        ak.foreach_assign_sub([x], [x + 1], alpha=rows)
        ak.assign(y[1], math.nan)
        return (
            ak.roll(x, 1),
            ak.roll(x, rows // 2, fill=rows),
            ak.roll(x, 1, 0, fill=-math.inf),
            ak.masked_fill(x, mask, -math.inf),
            ak.masked_fill(x, mask, 1 / rows),
            ak.masked_fill(mask, mask, True, invert=True),
            ak.masked_fill(z, mask, 1 + 2j),
            ak.masked_fill(unsigned, mask, LARGEST),
            ak.cast(x, torch.float16),
        )

    @staticmethod
    def inputs(rows):
        zeros = (torch.zeros(rows, dtype=dtype) for dtype in (torch.complex64, torch.uint64))
        return random(rows), random(rows, seed=2), torch.arange(rows) % 2 == 0, *zeros

    def check(self, compiled):
        actual, expected = self.inputs(7), self.inputs(7)
        assert_close((compiled(*actual), actual), (self(*expected), expected), rtol=0, atol=0, equal_nan=True)


def test_aot_inductor_is_given_only_numbers_that_it_can_pass():
    """The quick stand-in for the next test: it stops before Inductor."""
    numbers = []

    def record(graph, _inputs):
        calls = [node for node in graph.graph.nodes if "ascend_kernels" in str(node.target)]
        numbers.extend(torch.utils._pytree.tree_leaves([(node.args, node.kwargs) for node in calls]))
        return graph

    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=record)
    with V.set_aot_compilation(True):
        OddNumbers().check(torch.compile(OddNumbers(), backend=backend, dynamic=True, fullgraph=True))
    assert numbers and not [each for each in numbers if isinstance(each, (float, complex))]


@pytest.mark.slow
@pytest.mark.parametrize("functionalised", [False, True])
def test_aot_inductor(functionalised, tmp_path):
    rows = {0: torch.export.Dim("rows", min=3)}
    program = torch.export.export(OddNumbers(), OddNumbers.inputs(4), dynamic_shapes=[rows] * 5)
    package = torch._inductor.aoti_compile_and_package(
        program.run_decompositions() if functionalised else program,
        package_path=str(tmp_path / "odd_numbers.pt2"),
        inductor_configs={"aot_inductor.compile_wrapper_opt_level": "O0"},
    )
    OddNumbers().check(torch._inductor.aoti_load_package(package))
