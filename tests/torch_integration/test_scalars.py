"""A tensor alpha and rounding_seed, under compilers and transforms."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import ascend_kernels as ak
from torch_integration.calls import assert_equal, random
from torch_integration.compiler import fresh_compiler  # noqa: F401

bf16 = torch.bfloat16


def step(weights, gradients, rate, seed):
    ak.foreach_assign_sub(weights, gradients, alpha=rate, rounding_seed=seed)
    ak.assign_sub(weights[0][1:], gradients[0][0], alpha=rate, rounding_seed=seed)
    # The last member reads the first, so a compiler has to cut this list.
    ak.foreach_assign_sub(weights, [gradients[0], weights[0]], alpha=0.3, rounding_seed=seed)
    return ak.cast(gradients[0].t() * 3, bf16, rounding_seed=seed)


def operands():
    return [random(9, 40, seed=seed).to(bf16) for seed in (0, 1)], [
        random(9, 40, seed=seed) for seed in (2, 3)
    ]


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(
    ("as_seed", "compilations"), [(torch.tensor, 1), (int, 2)], ids=["tensor", "integer"]
)
def test_a_schedule_compiles_once(backend, as_seed, compilations):
    """Dynamo compiles for an integer's first value, and once more for all the others."""
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(step, backend=counter, fullgraph=True)
    actual, expected = operands(), operands()
    for seed, rate in enumerate([0.5, 0.01, 1.0, 0.003], start=2):
        assert_equal(compiled(*actual, torch.tensor(rate), as_seed(seed)), step(*expected, rate, seed))
        assert_equal(actual, expected)
    assert counter.frame_count == compilations


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_trace_follows_them():
    def function(first, second, gradient, rate, seed):
        return step([first, second], [gradient, gradient], rate, seed)

    def inputs(rate, seed):
        weights, gradients = operands()
        return *weights, gradients[0], torch.tensor(rate), torch.tensor(seed)

    traced = torch.jit.trace(function, inputs(0.5, 1), check_trace=False)
    actual, expected = inputs(0.01, 2), inputs(0.01, 2)
    assert_equal((traced(*actual), actual), (function(*expected), expected))


@pytest.mark.parametrize("seed", [3, torch.tensor(3)], ids=repr)
def test_vmap_rounds_the_batch_as_one_tensor(seed):
    (actual, _), (gradient, _) = operands()
    expected = ak.assign_sub(actual.clone(), gradient, alpha=0.01, rounding_seed=3)
    torch.vmap(lambda x, y: ak.assign_sub(x, y, alpha=0.01, rounding_seed=seed))(actual, gradient)
    assert_equal(actual, expected)
    rounded = torch.vmap(lambda x: ak.cast(x, bf16, rounding_seed=seed))(gradient)
    assert_equal(rounded, ak.cast(gradient, bf16, rounding_seed=3))
    with pytest.raises(NotImplementedError, match="each sample its own number"):
        torch.vmap(lambda x, seed: ak.cast(x, bf16, rounding_seed=seed))(gradient, torch.arange(9))


@pytest.mark.parametrize("seed", [3, torch.tensor(3)], ids=repr)
def test_the_gradient_passes_straight_through(seed):
    x, upstream = random(3, 4).requires_grad_(), random(3, 4, seed=1).to(bf16)
    assert_equal(torch.autograd.grad(ak.cast(x, bf16, rounding_seed=seed), x, upstream)[0], upstream.float())
    assert_equal(
        torch.func.vjp(lambda x: ak.cast(x, bf16, rounding_seed=seed), x)[1](upstream)[0], upstream.float()
    )
