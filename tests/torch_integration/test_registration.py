"""The operators as the dispatcher sees them."""

import functools
import os
import subprocess
import sys

import numpy
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import ascend_kernels as ak
from adamw_reference import as_lists, coded_member, member
from torch_integration import twins
from torch_integration.calls import (
    EVERY_OVERLOAD,
    MASK,
    MUTATIONS,
    assert_equal,
    each,
    random,
)

OPS = torch.ops.ascend_kernels
NAMES = [
    "assign",
    "assign_lerp",
    "assign_mul",
    "assign_sub",
    "cast",
    "dequantize_4bit",
    "dequantize_blockwise",
    "foreach_adamw",
    "foreach_adamw_8bit",
    "foreach_assign",
    "foreach_assign_lerp",
    "foreach_assign_mul",
    "foreach_assign_sub",
    "masked_fill",
    "masked_fill_",
    "quantize_4bit",
    "quantize_blockwise",
    "roll",
]


def tracked(*shape):
    return random(*shape).requires_grad_()


def codes(count):
    return torch.arange(count, dtype=torch.uint8)


# The arguments and the keywords of each overload's opcheck.
SAMPLES = {
    "assign.default": lambda: ((random(4, 3).t(), random(4).half()), {}),
    "assign.Scalar": lambda: ((random(3, 4), 2.5), {}),
    "assign_sub.default": lambda: ((random(3, 4), random(3, 1).bfloat16()), {"alpha": 0.5}),
    "assign_sub.Scalar": lambda: ((random(3, 4), 2), {"alpha": 3}),
    "assign_lerp.default": lambda: ((random(3, 4), random(3, 1).bfloat16(), 0.25), {}),
    "assign_lerp.Tensor": lambda: ((random(3, 4), random(4), torch.tensor(0.25)), {}),
    "foreach_assign_lerp.default": lambda: (([random(3), random(2, 2)], [random(3), random(2)], 0.25), {}),
    "foreach_assign_lerp.Tensor": lambda: (([random(3)], [random(3)], torch.tensor(0.25)), {}),
    "assign_mul.default": lambda: ((random(3, 4), 0.25), {}),
    "assign_mul.Tensor": lambda: ((random(4, 3).t(), torch.tensor(0.25)), {}),
    "foreach_assign_mul.default": lambda: (([random(3), random(2, 2)], 0.25), {}),
    "foreach_assign_mul.Tensor": lambda: (([random(3)], torch.tensor(0.25)), {}),
    "foreach_adamw.default": lambda: (tuple(as_lists([member((3,)), member((2, 2), seed=1)])), {"lr": 0.5}),
    "foreach_adamw_8bit.default": lambda: (
        tuple(as_lists([coded_member((3,)), coded_member((2, 300))])),
        {"lr": 0.5},
    ),
    "quantize_4bit.default": lambda: ((random(5, 27), 64, "nf4", torch.uint8), {}),
    "dequantize_4bit.default": lambda: ((codes(68), random(3), 64, "fp4", [5, 27], torch.float16), {}),
    "quantize_blockwise.default": lambda: ((random(27, 5).t(), torch.linspace(-1, 1, 256), 64), {}),
    "dequantize_blockwise.default": lambda: ((codes(135), random(3), random(256), 64, torch.bfloat16), {}),
    "cast.default": lambda: ((random(4, 3).t().requires_grad_(), torch.bfloat16), {}),
    "masked_fill.default": lambda: ((tracked(4), MASK, tracked()), {"invert": True}),
    "masked_fill.Scalar": lambda: ((tracked(3, 4), MASK[0], -1.5), {}),
    "masked_fill_.default": lambda: ((random(3, 4), MASK, random()), {}),
    "masked_fill_.Scalar": lambda: ((random(3, 4), MASK[0], 2), {"invert": True}),
    "roll.default": lambda: ((tracked(3, 4), [1, -2], [0, 1]), {"fill": 7}),
    "foreach_assign.default": lambda: (([random(3).half(), random(2, 2)], [random(3), random(2)]), {}),
    "foreach_assign_sub.default": lambda: (([random(3), random(2, 2)], [random(3), random(2)]), {"alpha": 2}),
}


def _add_samples_with_tensor_scalars():
    """Each overload that takes alpha or the seed as a tensor, from the one that takes numbers."""
    for base, sample in list(SAMPLES.items()):
        name, variant = base.split(".")
        for overload in getattr(OPS, name).overloads():
            prefix, _, scalars = overload.partition("tensor_")
            if scalars and (prefix.rstrip("_") or "default") == variant:
                SAMPLES[f"{name}.{overload}"] = functools.partial(_with_tensors, sample, scalars)


def _with_tensors(sample, scalars):
    args, kwargs = sample()
    if "alpha" in scalars:
        kwargs["alpha"] = torch.tensor(0.5)
    if "lr" in scalars:
        kwargs["lr"] = torch.tensor(0.5)
    if "rounding_seed" in scalars:
        kwargs["rounding_seed"] = torch.tensor(7)
        if not isinstance(args[1], torch.dtype):
            args = (tree_map(torch.Tensor.bfloat16, args[0]), *args[1:])
    return args, kwargs


_add_samples_with_tensor_scalars()


def test_the_public_surface():
    assert sorted(ak.__all__) == sorted(
        [*NAMES, "simulate", "KernelFault", "enable", "disable", "is_enabled", "stats", "survey", "optim"]
    )
    assert all(getattr(ak, name).__doc__ for name in NAMES)
    assert {f"{name}.{overload}" for name in NAMES for overload in getattr(OPS, name)} == set(SAMPLES)


@pytest.mark.parametrize("overload", SAMPLES)
def test_opcheck(overload):
    name, variant = overload.split(".")
    torch.library.opcheck(getattr(getattr(OPS, name), variant), *SAMPLES[overload]())


LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "sliced": lambda x: x[:, 1:, :, ::2],
    "permuted and sliced": lambda x: x.permute(3, 1, 0, 2)[::2],
    "expanded": lambda x: x[:, :1].expand(2, 3, 4, 5),
    "dims of one": lambda x: x.permute(1, 0, 3, 2)[:1, :, :1],
    "empty": lambda x: x.permute(1, 0, 3, 2)[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: ak.cast(x, torch.float16),
        lambda x: ak.cast(x, x.dtype),
        lambda x: ak.roll(x, (1, 2), (0, 3)),
        lambda x: ak.roll(x, 0, 1),
        lambda x: ak.roll(x, 3, fill=0),
        lambda x: ak.masked_fill(x, x > 0, 1),
        lambda x: ak.masked_fill(x[0], x > 0, 1),
    ],
)
def test_fake_kernels_give_the_real_strides(call, layout):
    x = layout(random(2, 3, 4, 5))
    real = call(x)
    with torch._subclasses.FakeTensorMode() as mode:
        fake = call(mode.from_tensor(x))
    assert (fake.shape, fake.dtype) == (real.shape, real.dtype)
    # Without elements, strides mean nothing, and PyTorch's own empty_like gives others when fake.
    assert fake.stride() == real.stride() or real.numel() == 0


class PassThrough(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@each(MUTATIONS)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode, PassThrough])
def test_a_write_bumps_the_version(call, context):
    x, y, expected = random(3, 4), random(3, 4, seed=2), random(3, 4)
    loss = (tracked(3, 4) * x).sum()
    with context():
        call(ak, x, y)
    call(twins, expected, y)
    assert_equal(x, expected)
    assert x._version > 0 and y._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_refused_write_keeps_the_version():
    x = random(3, 4)
    with pytest.raises(RuntimeError):
        ak.assign(x, random(5))
    assert x._version == 0


@each(EVERY_OVERLOAD)
def test_inference_mode(call):
    def result(ops):
        with torch.inference_mode():
            x = random(3, 4)
            return call(ops, x, tracked(3, 4)), x

    assert_equal(result(ak), result(twins))


@each(MUTATIONS)
@pytest.mark.parametrize("source_is_inference", [False, True])
def test_an_inference_tensor_is_not_written_outside_inference_mode(call, source_is_inference):
    with torch.inference_mode():
        x = random(3, 4)
    with torch.inference_mode(source_is_inference):
        y = random(3, 4, seed=2)
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        call(ak, x, y)
    assert_equal(x, random(3, 4))


def test_mutating_ops_return_nothing_and_their_functions_the_destination():
    x, y = random(3, 4), random(3, 4)
    for name, arguments in [
        ("assign", (x, y)),
        ("assign_sub", (x, 1)),
        ("masked_fill_", (x, MASK, 1)),
        ("foreach_assign", ([x], [y])),
        ("foreach_assign_sub", ((x,), (y,))),
    ]:
        assert getattr(OPS, name)(*arguments) is None
        assert getattr(ak, name)(*arguments) is arguments[0]


@pytest.mark.parametrize("roll", [ak.roll, OPS.roll, OPS.roll.default], ids=["ak", "packet", "overload"])
def test_every_spelling_of_a_shift(roll):
    x = random(3, 4)
    for shifts, dims in [
        (1, 1),
        ([1], (1,)),
        (1, [-1]),
        (numpy.int64(1), numpy.int64(1)),
        (torch.Size([1]), 1),
    ]:
        assert_equal(roll(x, shifts, dims), torch.roll(x, 1, 1))
    assert_equal(roll(x, torch.tensor(1), torch.tensor(1)), torch.roll(x, 1, 1))
    assert_equal(roll(x=x, shifts=1, dims=1), torch.roll(x, 1, 1))
    assert_equal(roll(x, 5), torch.roll(x, 5))


@pytest.mark.parametrize("value", [2, 2.0, numpy.float32(2), numpy.int64(2), torch.tensor(2.0)], ids=repr)
def test_every_spelling_of_a_value(value):
    x = random(3, 4)
    assert_equal(OPS.masked_fill(x, MASK, value), x.masked_fill(MASK, 2))
    assert_equal(OPS.masked_fill(x, mask=MASK, value=value), x.masked_fill(MASK, 2))


@pytest.mark.parametrize("two", [numpy.float32(2), numpy.int64(2), torch.tensor(2.0)], ids=repr)
def test_every_spelling_of_alpha_and_fill(two):
    y = random(3, 4, seed=2)
    assert_equal(ak.assign_sub(random(3, 4), y, alpha=two), random(3, 4) - 2 * y)
    assert_equal(ak.foreach_assign_sub([random(3, 4)], [y], alpha=two), [random(3, 4) - 2 * y])
    assert_equal(ak.roll(y, 1, 0, fill=two), twins.roll(y, 1, 0, fill=2))


def test_a_fill_that_would_lose_its_gradient_is_refused():
    with pytest.raises(TypeError, match=r"roll: fill .* does not require grad"):
        ak.roll(random(3), 1, fill=tracked())


def test_a_value_of_another_type_is_refused_by_name():
    with pytest.raises(RuntimeError, match=r"(?s)ascend_kernels::assign.*'value'.*'str'"):
        ak.assign(random(3), "1")


ALLOCATIONS_AND_VIEWS = {
    *("aten::empty", "aten::empty_like", "aten::empty_strided", "aten::new_empty"),
    *("aten::as_strided", "aten::select", "aten::slice", "aten::t", "aten::transpose"),
}


def profiled(function):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function()
    return {event.name for event in profile.events()}


@each(EVERY_OVERLOAD)
def test_a_profile_shows_no_aten_kernel(call):
    x, y = random(4, 3).t(), random(3, 8)[:, ::2]
    names = profiled(lambda: call(ak, x, y))
    # A 0-d value on the CPU is read there, to check that it fits.
    aten = {name for name in names if name.startswith("aten::")} - {"aten::item", "aten::_local_scalar_dense"}
    assert any(name.startswith("ascend_kernels::") for name in names)
    assert aten <= ALLOCATIONS_AND_VIEWS


def test_backward_runs_on_these_kernels():
    x = tracked(3, 4)
    output = ak.cast(
        ak.masked_fill_(ak.masked_fill(ak.roll(x, 1, 0, fill=2), MASK, 1), MASK[0], 2), torch.half
    )
    upstream = torch.ones_like(output)
    with ak.simulate("Ascend910B2") as run:
        names = profiled(lambda: torch.autograd.grad(output, x, upstream))
    assert [launch.kernel for launch in run.launches] == ["cast", "masked_fill", "masked_fill", "roll"]
    assert {name for name in names if name.startswith("aten::")} <= ALLOCATIONS_AND_VIEWS


@pytest.mark.parametrize("view", [torch.conj, torch._neg_view])
def test_conjugate_and_negation_bits_reach_the_kernels(view):
    x, y = (view(random(3, 4, dtype=torch.complex64, seed=seed)) for seed in range(2))
    expected = torch.roll(y, 1, 0)
    assert "aten::clone" not in profiled(lambda: ak.assign(x, ak.roll(y, 1, 0)))
    assert "aten::clone" not in profiled(lambda: ak.masked_fill(x, MASK, 1))
    assert_equal(x, expected)


OTHER_LAYOUTS = {
    "sparse": torch.Tensor.to_sparse,
    "sparse_csr": torch.Tensor.to_sparse_csr,
    "mkldnn": torch.Tensor.to_mkldnn,
    "quantised": lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
    "nested": lambda x: torch.nested.nested_tensor(list(x)),
    "jagged": lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged),
}
ONE_OPERAND = {
    "assign": lambda other, dense: ak.assign(other, dense),
    "assign value": lambda other, dense: ak.assign(dense, other),
    "assign number": lambda other, dense: ak.assign(other, 1),
    "assign_sub": lambda other, dense: ak.assign_sub(other, dense),
    "assign_sub value": lambda other, dense: ak.assign_sub(dense, other),
    "cast": lambda other, dense: ak.cast(other, torch.float16),
    "masked_fill": lambda other, dense: ak.masked_fill(other, MASK, 1),
    "masked_fill_": lambda other, dense: ak.masked_fill_(other, MASK, 1),
    "roll": lambda other, dense: ak.roll(other, 1, 0),
    "foreach_assign": lambda other, dense: ak.foreach_assign([dense, other], [dense + 1, dense]),
    "foreach_assign_sub": lambda other, dense: ak.foreach_assign_sub([dense, dense], [dense + 1, other]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("convert", OTHER_LAYOUTS.values(), ids=OTHER_LAYOUTS)
@pytest.mark.parametrize("case", ONE_OPERAND)
def test_other_layouts_are_refused_by_name(case, convert):
    other, dense = convert(random(3, 4, seed=2)), random(3, 4)
    with pytest.raises(NotImplementedError, match=case.split()[0]):
        ONE_OPERAND[case](other, dense)
    assert_equal(dense, random(3, 4))


@pytest.mark.parametrize("case", sorted(ONE_OPERAND.keys() - {"assign number", "cast", "roll"}))
def test_meta_beside_real_tensors_is_refused_by_name(case):
    dense = random(3, 4)
    with pytest.raises(RuntimeError, match=rf"{case.split()[0]}.*meta"):
        ONE_OPERAND[case](torch.empty(3, 4, device="meta"), dense)
    assert_equal(dense, random(3, 4))


def test_import_is_light_and_dtensor_rules_follow_later():
    script = """if True:
        import importlib.util, sys
        import ascend_kernels
        heavy = {"torch_npu", "torch._dynamo", "torch.distributed.tensor", "sympy"} & set(sys.modules)
        assert not heavy, heavy
        assert importlib.util.find_spec("torch.distributed.tensor").origin
        import torch.distributed.tensor
        assert "ascend_kernels._torch.sharding" in sys.modules
    """
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
