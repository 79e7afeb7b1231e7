"""Results, strides, errors, warnings and gradients are the built-in's, whoever runs the call."""

import itertools
import math
import os
import subprocess
import sys

import pytest
import torch

import ascend_kernels as ak
from drop_in.outcomes import EVERY_OP, enabled, outcome, served
from targets import storage_bytes
from tensors import ALL, BASE, values
from torch_integration.calls import each, random

SETTINGS = pytest.mark.parametrize(("chip", "ops"), [("a2", None), ("950", None), (None, EVERY_OP)])


def heads(dtype=torch.float32, seed=0):
    """Dense but permuted, as attention's queries are."""
    return random(2, 5, 3, 16, seed=seed).to(dtype).transpose(1, 2)


def on_view(view, write, dtype=torch.float32):
    def call():
        base = random(6, 64).to(dtype)
        write(view(base))
        return base, base._version

    return call


def left(base):
    return base[:, :32]


def gradient(function):
    def call():
        x = random(2, 5, 3, 32).requires_grad_()
        result = function(x)
        return result, torch.autograd.grad(result, x, random(*result.shape, seed=3).to(result.dtype))

    return call


def under_autocast():
    q, k = heads(), heads(seed=1).mT
    with torch.autocast("cpu", torch.bfloat16):
        return q @ k


def assign_to_slice(x):
    x[1:, :32] = 2.5


SERVED = {
    "to": lambda: heads().to(torch.bfloat16),
    "to_bool": lambda: heads().relu().bool(),
    "clone": lambda: heads().clone(),
    "contiguous": lambda: random(2, 5, 3, 128).transpose(1, 2)[..., :32].contiguous(),
    "expanded_mask": lambda: (random(64) > 0).expand(5, 64).contiguous(),
    "autocast": under_autocast,
    "copy_": on_view(left, lambda x: x.copy_(random(32, seed=1).half(), non_blocking=True)),
    "disjoint_halves": on_view(lambda x: x, lambda x: x[:, :32].copy_(x[:, 32:])),
    "fill_": on_view(left, lambda x: x.fill_(-0.0)),
    "fill__truncates": on_view(left, lambda x: x.fill_(-2.7), torch.int32),
    "fill__tensor": on_view(left, lambda x: x.fill_(torch.tensor(300)), torch.int8),
    "setitem": on_view(lambda x: x, assign_to_slice),
    "zero_": on_view(left, torch.Tensor.zero_),
    "zeros_like": lambda: torch.zeros_like(heads()),
    "cat": lambda: torch.cat([heads()[..., 8:], heads(seed=1)[..., :8]], -1),
    "cat_uneven": lambda: torch.cat([heads()[:, 1:], heads(seed=1)], 1),
    "cast_gradient": gradient(lambda x: x.transpose(1, 2).half().transpose(1, 2)),
    "slice_gradient": gradient(lambda x: x[..., :16].transpose(1, 2)),
    "select_gradient": gradient(lambda x: x[:, 1].transpose(0, 1)),
}


@SETTINGS
@each(SERVED)
def test_a_served_call(call, chip, ops):
    assert outcome(call, enabled(chip, ops)) == outcome(call)
    assert served()


def zero_tensor():
    return torch._efficientzerotensor(32, 6).T


AWKWARD = {
    "overflow_in_a_cast": lambda: (heads() * torch.tensor([1e30, math.nan] * 8)).to(torch.int16),
    "complex_to_real": lambda: heads(torch.complex64).float(),
    "complex_value": on_view(left, lambda x: x.fill_(torch.tensor(1 + 2j))),
    "complex_number": on_view(left, lambda x: x.fill_(1 + 2j)),
    "complex_fill_value": lambda: random(3).masked_fill(random(3) > 0, torch.tensor(2 + 0j)),
    "number_overflows": on_view(left, lambda x: x.fill_(1e9), torch.half),
    "one_element_overflows": lambda: torch.zeros(1, dtype=torch.half).fill_(1e9),
    "fill_with_dims": on_view(left, lambda x: x.fill_(torch.ones(1))),
    "fill_from_itself": on_view(left, lambda x: x.fill_(x[2, 3])),
    "fill_from_its_own_bits": on_view(left, lambda x: x.fill_(x.view(torch.int16)[2, 3])),
    "fill_rounds_itself": on_view(left, lambda x: x.fill_(x.view(torch.half)[2, 3])),
    "sub__of_its_own_element": on_view(left, lambda x: x.sub_(x[2, 3]), torch.half),
    "fill_expanded": on_view(lambda x: x[:1, :32].expand(4, 32), lambda x: x.fill_(7)),
    "copy_to_expanded": on_view(lambda x: x[:1, :32].expand(4, 32), lambda x: x.copy_(random(4, 32))),
    "no_broadcast": on_view(left, lambda x: x.copy_(random(1, 6, 32))),
    "transposed_onto_itself": on_view(lambda x: x.view(-1)[:36].view(6, 6), lambda x: x.copy_(x.T)),
    "shifted_onto_itself": on_view(lambda x: x, lambda x: x[:-1, :32].copy_(x[1:, :32])),
    "onto_itself": on_view(left, lambda x: x.copy_(x)),
    "conjugated": lambda: (heads(torch.complex64) * 1j).conj().clone(),
    "into_conjugated": on_view(lambda x: left(x).conj(), lambda x: x.copy_(random(32) * 1j), torch.complex64),
    "negated": lambda: (heads(torch.complex64) * 1j).conj().imag.half(),
    "zero_tensor": on_view(left, lambda x: x.copy_(zero_tensor())),
    "into_zero_tensor": lambda: zero_tensor().copy_(random(6, 32)),
    "wrapped_numbers": lambda: (
        heads(torch.half) * 0.1 + 2**62,
        torch.where(heads() > 0, 1, 2.5),
        heads() * True,
    ),
    "huge_wrapped_number": lambda: heads() * (2**63 + 5),
    "empty": lambda: heads()[:0].half(),
    "sparse": lambda: random(3, 4).relu().to_sparse().clone().zero_(),
    "quantized": lambda: torch.quantize_per_tensor(heads(), 0.1, 0, torch.qint8).clone().int_repr(),
    "to_meta": lambda: heads().to("meta", torch.half).stride(),
    "from_meta": lambda: heads().copy_(heads().to("meta")),
    "nine_dims": lambda: random(*[2] * 9).transpose(0, 5).half(),
    "leaf": lambda: heads().requires_grad_().zero_(),
    "cat_promotes": lambda: torch.cat([heads(torch.half), heads(torch.bfloat16)]),
    "cat_channels_last": lambda: torch.cat([random(2, 4, 5, 3).permute(0, 3, 1, 2)] * 2, 1),
    "cat_legacy_empty": lambda: torch.cat([torch.empty(0), heads(), heads()], 2),
    "cat_empty_part": lambda: torch.cat([heads()[:0], heads(), heads()]),
    "cat_mismatch": lambda: torch.cat([heads(), heads()[..., :8]]),
    "cat_bad_dim": lambda: torch.cat([heads(), heads()], 4),
    "cat_0d": lambda: torch.cat([torch.tensor(1), torch.tensor(2)]),
    "cat_nothing": lambda: torch.cat([]),
}
# Naming copy_ asks for cast's fixed choice where PyTorch's result is undefined.
NAMED_DIFFERS = AWKWARD["overflow_in_a_cast"]


@SETTINGS
@each(AWKWARD)
def test_an_awkward_call(call, chip, ops):
    if not (ops and call is NAMED_DIFFERS):
        assert outcome(call, enabled(chip, ops)) == outcome(call)


@pytest.mark.skipif(not hasattr(torch.Tensor, "has_names"), reason="this torch has no named tensors")
def test_names_are_kept():
    source = heads().refine_names("b", "h", "s", "d")
    with enabled("a2", EVERY_OP):
        assert heads(torch.half).copy_(source).names == source.names


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
def test_every_cast_of_any_bits():
    sources = [values((2, 16), dtype, "transposed") for dtype in ALL]
    sources += [torch.tensor([[1e30, -1e30, 500, math.inf], [-300, 1 + 2**-11 + 2**-30, 0, 2]]).double().T]
    for source, dtype in itertools.product(sources, ALL):
        source = source != 0 if source.dtype == torch.bool else source
        expected = source.to(dtype, copy=True)
        with enabled("950"):
            actual = source.to(dtype, copy=True)
        assert actual.stride() == expected.stride()
        assert torch.equal(storage_bytes(actual), storage_bytes(expected)), (source.dtype, dtype)
    assert served()["copy_"] > 100


def test_sub__computes_in_the_built_ins_dtype():
    def big(shape, dtype, start):
        return (torch.arange(math.prod(shape)).double().view(shape) * 1.001 + start).to(dtype)

    dtypes, shapes = [*BASE, torch.float64], [((5,), (5,)), ((5,), ()), ((), ())]
    for var, value, (var_shape, value_shape), start in itertools.product(
        dtypes, dtypes, shapes, (1, 2049, 1.7e9)
    ):
        x, y = big(var_shape, var, start), big(value_shape, value, start + 50.01)
        call = lambda x=x, y=y: x.clone().sub_(y)  # noqa: E731
        assert outcome(call, enabled(ops=["sub_"])) == outcome(call), (x, y)
    assert served()["sub_"] > 300
    with enabled():
        assert torch.tensor([1.7e9]).sub_(torch.tensor([1.7e9 + 50], dtype=torch.float64)) == -50


NUMBERS = [True, -1, 2, 128, -129, 256, 70000, 2**31, 2**63 - 1, 2**63, 0.5, 65504.0, 65520.0, -7e4, 3.4e38]
NUMBERS += [1e39, math.inf, math.nan, 1j, 2 + 0j]
TAKING_A_NUMBER = {
    "alpha": lambda x, number: x.sub_(x.clone(), alpha=number),
    "alpha_of_a_number": lambda x, number: x.sub_(1, alpha=number),
    "sub_": torch.Tensor.sub_,
    "fill_": torch.Tensor.fill_,
    "masked_fill": lambda x, number: x.masked_fill(torch.tensor([True, False, True]), number),
    "masked_fill_": lambda x, number: x.masked_fill_(torch.tensor([True, False, True]), number),
}


@each(TAKING_A_NUMBER)
def test_nothing_that_the_built_in_refuses_is_served(call):
    tensors = [torch.tensor(number) for number in (True, -1, 300, 7e4, math.nan, 1j)]
    # docs/drop-in.md says that a dtype which the built-in lacks altogether may now work.
    dtypes = [
        d for d in ALL if "not implemented for" not in str(outcome(lambda d=d: call(torch.ones(3).to(d), 1)))
    ]
    cases = list(itertools.product(dtypes, NUMBERS + tensors))

    def errors():
        outcomes = (outcome(lambda d=d, n=n: call(torch.ones(3).to(d), n))[0] for d, n in cases)
        return [each if isinstance(each[0], str) else None for each in outcomes]

    expected = errors()
    with enabled():
        by_default = errors()
    with enabled(ops=EVERY_OP):
        named = errors()
    assert [
        case
        for case, *all_three in zip(cases, expected, by_default, named, strict=True)
        if len(set(all_three)) > 1
    ] == []
    assert any(expected)
    assert served()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(mode):
    call = mode()(lambda: (heads().half(), left(random(6, 64)).zero_()))
    assert outcome(call, enabled("a2")) == outcome(call)
    assert served() == {"copy_": 1, "zero_": 1}


def test_transforms():
    def call():
        function = lambda x: torch.cat([x.transpose(0, 1).half()] * 2, -1).float()[..., :20].square().sum()  # noqa: E731
        x = random(2, 5, 3, 16)
        return torch.vmap(torch.func.grad(function))(x), torch.func.jvp(function, (x[0],), (x[1],))

    assert outcome(call, enabled("a2"))[0] == outcome(call)[0]  # The first jvp warns as it imports.
    assert served()


@pytest.mark.parametrize("op", ["sub_", "fill_"])
def test_a_failed_launch_is_not_taken_for_a_refusal(monkeypatch, op):
    launch = ak._runtime.simulate.Simulation.launch

    def fail_afterwards(*args):
        launch(*args)
        raise RuntimeError("the device was lost")

    monkeypatch.setattr(ak._runtime.simulate.Simulation, "launch", fail_afterwards)
    x = torch.tensor([10.0])
    with enabled("a2", [op]), pytest.raises(RuntimeError, match="the device was lost"):
        getattr(x, op)(1)
    assert x == {"sub_": 9, "fill_": 1}[op]


@pytest.mark.parametrize("extent", ["quick", pytest.param("all", marks=pytest.mark.slow)])
def test_pytorchs_op_infos(extent):
    command = [sys.executable, "-m", "drop_in.op_infos", extent]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
