"""Gradient clipping and fused AdamW under the drop-in."""

import contextlib
import itertools

import pytest
import torch

import ascend_kernels as ak
from adamw_reference import WRITTEN, as_lists, assert_close, in_float64, member
from ascend_kernels._drop_in import kernels
from drop_in.outcomes import LIST_OPS, enabled, outcome, served
from tensors import FLOATS
from torch_integration.calls import each, random

# On the plain CPU, naming the ops is what reaches the native module.
SETTINGS = pytest.mark.parametrize(("chip", "ops"), [("a2", None), ("950", None), (None, LIST_OPS)])
ADAMW = {"lr": 0.02, "beta1": 0.8, "beta2": 0.95, "weight_decay": 0.3, "eps": 0.01, "maximize": False}


def gradients(dtype=torch.float32):
    shapes = [(40, 9), (7,), (), (0, 3), (3, 4, 5), (1,)]
    return [random(*shape, seed=seed).to(dtype) for seed, shape in enumerate(shapes)]


@SETTINGS
@pytest.mark.parametrize("dtype", FLOATS)
def test_clipping_keeps_the_built_ins_bits_and_versions(chip, ops, dtype):
    def clip():
        parameters = [torch.zeros_like(grad, requires_grad=True) for grad in gradients(dtype)]
        for parameter, grad in zip(parameters, gradients(dtype), strict=True):
            parameter.grad = grad
        norms = [torch.nn.utils.clip_grad_norm_(parameters, limit, foreach=True) for limit in (0.7, 0.3)]
        return norms, [(each.grad, each.grad._version) for each in parameters]

    assert outcome(clip, enabled(chip, ops)) == outcome(clip)
    assert served()["_foreach_mul_"] == 2


@SETTINGS
def test_mixed_dtypes_are_multiplied_in_float32_as_on_a_chip(chip, ops):
    for dtype in FLOATS:
        tensors, factor = [*itertools.chain(*map(gradients, FLOATS))], torch.tensor(0.3337, dtype=dtype)
        expected = [(each.float() * factor.float()).to(each.dtype) for each in tensors]
        with enabled(chip, ops):
            torch._foreach_mul_(tensors, factor)
        assert all(map(torch.equal, tensors, expected))
    assert served() == {"_foreach_mul_": 3}


def scaled(make, factor=lambda _: torch.tensor(0.3)):
    def call():
        tensors = make()
        torch._foreach_mul_(tensors, factor(tensors))
        return tensors, [None if each.is_inference() else each._version for each in tensors]

    return call


def shifted():
    x = random(9)
    return [x[1:], x[:-1]]


AWKWARD_LISTS = {
    "twice the same": scaled(lambda: [random(5)] * 2),
    "overlapping": scaled(shifted),
    "strided": scaled(lambda: [random(6, 64)[:, :32], random(4, 8).T, random(3)]),
    "expanded": scaled(lambda: [random(3), random(1).expand(4)]),
    "the factor is a member": scaled(gradients, lambda tensors: tensors[2]),
    "the factor lies in a member": scaled(gradients, lambda tensors: tensors[1][3]),
    "a factor with dims": scaled(gradients, lambda _: torch.ones(1)),
    "a float64 factor": scaled(gradients, lambda _: torch.tensor(0.1, dtype=torch.float64)),
    "an integer factor": scaled(lambda: gradients(torch.bfloat16), lambda _: torch.tensor(257)),
    "integers": scaled(lambda: gradients(torch.int32)),
    "float64": scaled(lambda: [*gradients(), *gradients(torch.float64)]),
    "nothing": scaled(list),
    "leaves": scaled(lambda: [each.requires_grad_() for each in gradients()]),
    "recorded": scaled(lambda: [each.requires_grad_() * 1 for each in gradients()]),
    "in inference mode": torch.inference_mode()(scaled(gradients)),
    "inference tensors": scaled(torch.inference_mode()(gradients)),
}


@SETTINGS
@each(AWKWARD_LISTS)
def test_an_awkward_list(call, chip, ops):
    assert outcome(call, enabled(chip, ops)) == outcome(call)


@SETTINGS
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.view(()), torch._neg_view], ids=["itself", "a view", "negated"]
)
def test_a_factor_that_the_call_writes_is_read_afresh_for_each_member(chip, ops, dtype, view):
    a, b = torch.tensor(2, dtype=dtype), torch.ones(2, dtype=dtype)
    call = scaled(lambda: [a.clone(), b.clone()], lambda tensors: view(tensors[0]))
    assert outcome(call, enabled(chip, ops)) == outcome(call)
    if view is not torch._neg_view:  # which PyTorch copies before any kernel runs
        with enabled(chip, ops):
            assert call()[0][1].tolist() == [4, 4]


@SETTINGS
def test_a_factor_in_a_member_of_another_dtype_is_left_to_the_built_in(chip, ops):
    call = scaled(gradients, lambda tensors: tensors[1].view(torch.float16)[3])
    assert outcome(call, enabled(chip, ops)) == outcome(call)
    assert not served().get("_foreach_mul_")


def counted(make, number=1):
    def call():
        tensors = make()
        torch._foreach_add_(tensors, number)
        return tensors, [each._version for each in tensors]

    return call


def counts(dtype=torch.float32):
    return [torch.tensor(count, dtype=dtype) for count in (*range(50), -0.0, 2**24)]


@SETTINGS
@pytest.mark.parametrize("number", [1, -0.1, 0.0, -0.0, 65504])
def test_step_counts_advance_in_one_launch_with_the_built_ins_bits(chip, ops, number):
    call = counted(lambda: counts() + gradients(), number)
    assert outcome(call, enabled(chip, ops)) == outcome(call)
    assert served() == {"_foreach_add_": 1}


AWKWARD_SUMS = {
    "twice the same": counted(lambda: counts() * 2),
    "overlapping": counted(lambda: counts() + shifted()),
    "bfloat16": counted(lambda: counts(torch.bfloat16), 0.501),
    "integers": counted(lambda: counts(torch.int64)),
    "leaves": counted(lambda: [each.requires_grad_() for each in counts()]),
    **{repr(number): counted(counts, number) for number in (True, 1j, 1e39, 2**63, float("nan"))},
}


@SETTINGS
@each(AWKWARD_SUMS)
def test_an_awkward_sum(call, chip, ops):
    assert outcome(call, enabled(chip, ops)) == outcome(call)


def members(dtype=torch.float32, **options):
    shapes = [(33, 5), (7,), (0,), (2, 3, 4)]
    return [member(shape, (dtype,) * 3, step=i + 1, seed=i, **options) for i, shape in enumerate(shapes)]


def fused_adamw(lists, amsgrad_state=(), **settings):
    torch._fused_adamw_(*lists[:4], list(amsgrad_state), lists[4], **{"amsgrad": False} | ADAMW | settings)


@SETTINGS
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("change", [{}, {"lr": torch.tensor(0.5)}, {"maximize": True}], ids=str)
def test_adamw_is_served_within_its_stated_error(chip, ops, dtype, change):
    before, after = members(dtype), members(dtype)
    with enabled(chip, ops):
        fused_adamw(as_lists(after), **change)
    assert served() == {"_fused_adamw_": 1}
    for old, new in zip(before, after, strict=True):
        for index, expected, size in zip(WRITTEN, *in_float64(*old, **ADAMW | change), strict=True):
            assert_close(new[index], expected, size)
        assert torch.equal(new[1], old[1])
        assert torch.equal(new[4], old[4])


def stepped(make=members, change=lambda lists: None, **settings):
    def call():
        lists = as_lists(make())
        change(lists)
        state = [each + 5 for each in lists[3]] if settings.get("amsgrad") else []
        fused_adamw(lists, state, **settings)
        return lists, state

    return call


PASSED_ON = {
    "amsgrad": stepped(amsgrad=True),
    "grad_scale": stepped(grad_scale=torch.tensor(4.0)),
    "found_inf": stepped(found_inf=torch.tensor(1.0)),
    "no inf found": stepped(found_inf=torch.tensor(0.0), lr=torch.tensor(0.1)),
    "a negative lr": stepped(lr=-0.1),
    "beta1 of 1": stepped(beta1=1.0),
    "float64": stepped(lambda: members(torch.float64)),
    "a transposed gradient": stepped(lambda: members(layouts=("contiguous", "transposed") * 2)),
    "a short list": stepped(change=lambda lists: lists[1].pop()),
    "the moments are one tensor": stepped(change=lambda lists: lists[2].__setitem__(0, lists[3][0])),
}


@SETTINGS
@each(PASSED_ON)
def test_adamw_passes_on_what_we_would_do_otherwise(call, chip, ops):
    assert outcome(call, enabled(chip, ops)) == outcome(call)
    assert "_fused_adamw_" not in served()
    assert sum(ak.stats()["_fused_adamw_"].passed.values()) >= 1


@SETTINGS
@pytest.mark.parametrize("dtype", FLOATS)
def test_adamw_passes_on_a_learning_rate_that_it_writes(chip, ops, dtype):
    lists = as_lists(members(dtype))
    with enabled(chip, ops):
        fused_adamw(lists, lr=lists[3][0][0, 0])
    assert ak.stats()["_fused_adamw_"] == (0, {"unsupported": 1})


@each(PASSED_ON)
def test_adamw_is_passed_on_without_the_native_module_too(call, monkeypatch):
    monkeypatch.setattr(kernels, "native", None)
    assert outcome(call, enabled()) == outcome(call)


def test_the_plain_cpu_keeps_its_own_optimiser():
    with enabled():
        fused_adamw(as_lists(members()))
        torch._foreach_mul_(gradients(), torch.tensor(0.5))
        torch._foreach_add_(counts(), 1)
    assert [ak.stats()[name] for name in LIST_OPS] == [(0, {"saves no launch or pass": 1})] * 3


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_a_schedule_trains_to_the_built_ins_parameters(chip):
    steps, lr = 6, 0.01

    def train(context):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(6, 24), torch.nn.Tanh(), torch.nn.Linear(24, 3))
        optimizer = torch.optim.AdamW(model.parameters(), lr, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        with context:
            for step in range(steps):
                (model(random(16, 6, seed=step)) - 1).square().mean().backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5, foreach=True)
                optimizer.step(), schedule.step(), optimizer.zero_grad()
        return [each.detach() for each in model.parameters()]

    # Each step may add AdamW's stated error, which is 1e-6 of the parameter and of its update.
    actual, expected = train(enabled(chip)), train(contextlib.nullcontext())
    torch.testing.assert_close(actual, expected, rtol=steps * 1e-6, atol=steps * 1e-6 * lr)
    assert [served()[name] for name in ("_foreach_mul_", "_fused_adamw_")] == [steps, steps]
