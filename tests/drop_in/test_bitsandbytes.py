"""bitsandbytes' ops under `ak.enable()`, against the real bitsandbytes."""

import functools
import subprocess
import sys

import bitsandbytes as bnb
import pytest
import torch
from bitsandbytes import functional
from torch.testing import assert_close

import ascend_kernels as ak
from ascend_kernels._drop_in import bitsandbytes_adam, choice
from ascend_kernels._drop_in.bitsandbytes_ops import NAMES
from drop_in.outcomes import enabled, outcome, served
from drop_in.qlora_example import run_example, save_tiny_model

ADAM = "optimizer_update_8bit_blockwise"
OPS = torch.ops.bitsandbytes
CODE = functional.create_dynamic_map()


@pytest.fixture(autouse=True)
def _generic_forms_uncompiled():
    with torch.compiler.set_stance("force_eager"):
        yield


def random(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


def linear(nested=True, quant_type="nf4", storage=torch.uint8, dtype=torch.float32):
    torch.manual_seed(0)
    return bnb.nn.Linear4bit(192, 100, True, dtype, nested, quant_type, storage).to(dtype).to("cpu")


@pytest.mark.parametrize(
    ("chip", "nested", "quant_type", "storage", "dtype"),
    [
        (None, True, "nf4", torch.uint8, torch.float32),
        (None, False, "fp4", torch.float32, torch.float16),
        ("a2", True, "nf4", torch.bfloat16, torch.bfloat16),
        ("950", True, "fp4", torch.uint8, torch.bfloat16),
    ],
)
def test_a_layer_has_bitsandbytes_bits_and_a_forward_pass_is_one_launch(
    chip, nested, quant_type, storage, dtype
):
    layer = linear(nested, quant_type, storage, dtype)

    def passes():
        x = random(3, 5, 192, dtype=dtype).requires_grad_()
        y = layer(x)
        return y, torch.autograd.grad(y, (x, layer.bias), random(3, 5, 100, seed=1, dtype=dtype))

    expected = passes()
    with enabled(chip, None if chip else NAMES) as launches:
        assert_equal(passes(), expected)
    assert served() == {"dequantize_4bit": 2} | ({"dequantize_blockwise": 1} if nested else {})
    if chip:
        assert [each.kernel for each in launches] == [
            "dequantize_4bit",
            "dequantize_blockwise",
            "dequantize_4bit",
        ]


def test_a_layer_that_we_quantised_is_the_one_that_bitsandbytes_makes():
    expected = linear(nested=False).state_dict()
    with enabled(ops=NAMES):
        assert_equal(linear(nested=False).state_dict(), expected)
        nested = linear().weight
    assert served() == {"quantize_4bit": 2, "quantize_blockwise": 1}
    # Its CPU kernel for the nested scales only approximates the nearest code.
    scales = functional.dequantize_blockwise(nested.quant_state.absmax, nested.quant_state.state2)
    assert_close(scales + nested.quant_state.offset, expected["weight.absmax"], rtol=2e-3, atol=0)


def test_weights_that_require_grad_are_quantised():
    weights = random(64, 64).requires_grad_()
    with enabled(ops=NAMES):
        packed, _ = functional.quantize_4bit(weights)
    assert served() == {"quantize_4bit": 1}
    assert_equal(packed, functional.quantize_4bit(weights)[0])


@pytest.mark.parametrize("kind", ["4bit", "blockwise"])
def test_an_out_form_writes_only_its_destination(kind):
    quantize, dequantize = (getattr(functional, f"{verb}_{kind}") for verb in ("quantize", "dequantize"))
    codes, state = quantize(random(6, 50), blocksize=64)
    actual, expected = random(8, 60, seed=1), random(8, 60, seed=1)
    expected[1:7, 5:55] = dequantize(codes, state)
    with enabled(ops=NAMES):
        dequantize(codes, state, out=actual[1:7, 5:55])
        for wrong in actual[:, :50], actual.view(torch.int32)[:6, :50]:
            with pytest.raises(RuntimeError, match=r"out must be torch.float32 of shape \[6, 50\]"):
                dequantize(codes, state, out=wrong)
    assert_equal(actual, expected)
    assert served() == {f"dequantize_{kind}": 1}


def test_plain_cpu_tensors_are_served_only_by_name_and_only_until_disable():
    def quantise():
        functional.quantize_4bit(random(128), compress_statistics=True)

    with ak.enable(device="cpu"):
        quantise()
    assert ak.stats(reset=True)["quantize_4bit"] == (0, {choice.NO_GAIN: 1})
    ak.enable("quantize_4bit", "cpu")
    quantise()
    ak.disable()
    quantise()
    assert (served(), ak.stats()["quantize_blockwise"]) == ({"quantize_4bit": 1}, (0, {}))


def codes(count):
    return (torch.arange(count) * 37).to(torch.uint8)


NOT_SERVED = {
    "a block too large": lambda: OPS.quantize_blockwise(random(9000), CODE, 8192),
    "scales in half": lambda: OPS.dequantize_4bit(
        codes(64), random(2).half(), 64, "nf4", [2, 64], torch.half
    ),
    "too few codes": lambda: OPS.dequantize_4bit(codes(60), random(2), 64, "nf4", [2, 64], torch.half),
    "an unknown type": lambda: OPS.quantize_4bit(random(64), 64, "int4", torch.uint8),
}


@pytest.mark.parametrize("call", NOT_SERVED.values(), ids=NOT_SERVED)
def test_what_we_do_not_serve_goes_on_as_before(call):
    assert outcome(call, enabled(ops=NAMES)) == outcome(call)
    assert [stats.passed for stats in ak.stats().values() if stats.passed] == [{choice.UNSUPPORTED: 1}]


def test_a_launch_that_fails_is_not_hidden_behind_bitsandbytes_own_kernel(monkeypatch):
    def fail(*_):
        raise RuntimeError("the launch failed")

    monkeypatch.setattr("ascend_kernels._runtime.simulate.Simulation.launch", fail)
    with enabled("a2"), pytest.raises(RuntimeError, match="the launch failed"):
        functional.quantize_4bit(random(128))


@pytest.mark.skipif(torch.__version__ < "2.8", reason="this Dynamo cannot trace bitsandbytes' parameters")
def test_a_compiled_layer_is_served():
    layer, x = linear(), random(4, 192)
    expected = layer(x)
    with torch.compiler.set_stance("default"), enabled(ops=NAMES):
        assert_equal(torch.compile(layer, backend="aot_eager", fullgraph=True)(x), expected)
    assert served() == {"dequantize_4bit": 1}


def gradient(step, dtype=torch.float32):
    """A drift under noise, on a size that ends in a partial block."""
    return ((random(50, 101, seed=1000) + 2 * random(50, 101, seed=step)) / 100).to(dtype)


def trained(kind, steps, dtype=torch.float32, gradient=gradient, **settings):
    param = random(50, 101, seed=1001, dtype=dtype).requires_grad_()
    optimizer = kind([param], lr=0.02, betas=(0.8, 0.95), eps=1e-4, weight_decay=0.1, **settings)
    for step in range(steps):
        param.grad = gradient(step, dtype)
        optimizer.step()
    return param.detach(), optimizer.state[param]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_8bit_adam_is_as_close_to_float32_as_bitsandbytes_own(dtype):
    exact, _ = trained(torch.optim.AdamW, 40)
    theirs, their_state = trained(bnb.optim.AdamW8bit, 40, dtype)
    with enabled(ops=ADAM):
        ours, our_state = trained(bnb.optim.AdamW8bit, 40, dtype)
    assert served() == {ADAM: 40}
    assert (ours - exact).abs().mean() <= 1.02 * (theirs - exact).abs().mean()
    for key in "absmax1", "absmax2":
        assert_close(our_state[key], their_state[key], rtol=0.02, atol=0)
    for key in "state1", "state2":
        assert (our_state[key] == their_state[key]).float().mean() > 0.7


@pytest.mark.parametrize("share_with_a_gradient", [1, 0.05])
def test_8bit_adam_holds_where_a_blocks_gradients_differ_widely(share_with_a_gradient):
    def moved(kind):
        generator = torch.Generator().manual_seed(0)
        sizes = (2.5 * torch.randn(4096, generator=generator)).exp()
        param = torch.zeros(4096, requires_grad=True)
        optimizer = kind([param], weight_decay=0)
        for _ in range(100):
            present = torch.rand(4096, generator=generator) < share_with_a_gradient
            param.grad = present * sizes * (0.3 + torch.randn(4096, generator=generator))
            optimizer.step()
        return param.detach()

    exact, theirs = moved(torch.optim.AdamW), moved(bnb.optim.AdamW8bit)
    with enabled(ops=ADAM):
        ours = moved(bnb.optim.AdamW8bit)
    assert (ours - exact).abs().mean() < (theirs - exact).abs().mean()
    assert (ours - exact).abs().max() < 1.2 * (theirs - exact).abs().max()


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_8bit_adam_on_a_chip_is_the_same_in_pieces(chip, monkeypatch):
    with enabled(chip):
        whole = trained(bnb.optim.AdamW8bit, 2)
    with enabled(ops=ADAM):
        assert_close(whole[0], trained(bnb.optim.AdamW8bit, 2)[0], rtol=0, atol=1e-5)
    monkeypatch.setattr(bitsandbytes_adam, "_PIECE", 2048)
    with enabled(chip) as launches:
        assert_equal(trained(bnb.optim.AdamW8bit, 2), whole)
    assert [each.kernel for each in launches].count("adamw") == 2 * 3


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_non_finite_gradient_counts_as_zero(bad):
    def with_one(value):
        def changed(step, dtype):
            return (
                gradient(step).put_(torch.tensor(300), torch.tensor(value)) if step == 1 else gradient(step)
            )

        return trained(bnb.optim.AdamW8bit, 3, gradient=changed)

    with enabled(ops=ADAM):
        assert_equal(with_one(bad), with_one(0.0))


def test_8bit_adam_scales_the_gradient_and_leaves_it_as_it_was():
    def step(grad, scale):
        param, state = trained(bnb.optim.AdamW8bit, 1)
        moments = [state[key] for key in ("state1", "state2")]
        tables = [state[key] for key in ("qmap1", "qmap2", "absmax1", "absmax2")]
        getattr(OPS, ADAM)("adam", grad, param, *moments, 0.9, 0.99, 0, 0, 1e-8, 2, 0.1, *tables, 0, scale)
        return param, state

    grad = gradient(1)
    with enabled(ops=ADAM):
        assert_equal(step(grad, 0.25), step(grad / 4, 1))
    assert_equal(grad, gradient(1))


def test_another_8bit_optimiser_goes_on_as_before():
    def lion(params, lr, **_):
        return bnb.optim.Lion8bit(params, lr)

    with enabled(ops=ADAM):
        actual = trained(lion, 2)
    assert_equal(actual, trained(lion, 2))
    assert ak.stats()[ADAM] == (0, {choice.UNSUPPORTED: 2})


def test_bitsandbytes_may_be_imported_after_enable():
    program = """if True:
        import sys, torch, ascend_kernels as ak
        ak.enable("quantize_4bit", "cpu")
        assert "bitsandbytes" not in sys.modules
        import bitsandbytes
        bitsandbytes.functional.quantize_4bit(torch.ones(64))
        assert ak.stats()["quantize_4bit"].served == 1
    """
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def generic_forms_on_the_cpu():
    """Return a library that gives CPU tensors the forms that `npu` tensors get, for as long as it lives."""
    library = torch.library.Library("bitsandbytes", "IMPL")
    for name in "quantize_blockwise", "dequantize_blockwise", "dequantize_4bit":
        generic = functools.partial(
            getattr(OPS, name).default._op_dk, torch._C.DispatchKey.CompositeExplicitAutograd
        )
        library.impl(name, generic, "BackendSelect")
    return library


@pytest.mark.parametrize(
    "model", ["tiny", pytest.param("HuggingFaceTB/SmolLM2-135M", marks=pytest.mark.slow)]
)
def test_the_example_has_the_same_losses_with_bitsandbytes_generic_forms(model, tmp_path):
    options = ["--steps=4", *save_tiny_model(tmp_path)] if model == "tiny" else [f"--model={model}"]
    _, (before, after), _ = report = run_example(*options)
    assert served().keys() == set(NAMES) - {ADAM}
    library = generic_forms_on_the_cpu()
    try:
        assert run_example(*options, "--without") == report
    finally:
        del library
    assert after < before - 0.01
