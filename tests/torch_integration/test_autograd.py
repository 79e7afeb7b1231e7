"""Derivatives of every order and in both modes, against the twins'."""

import gc
import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import DIFFERENTIABLE, MASK, UPDATES, assert_equal, each, random


def leaves(dtype=torch.float32):
    return random(3, 4, dtype=dtype).requires_grad_(), torch.tensor(1.5, dtype=dtype, requires_grad=True)


def gradients(output, inputs, **options):
    loss = (output**3 * random(*output.shape, seed=2)).sum()
    return torch.autograd.grad(loss, inputs, materialize_grads=True, **options)


@each(DIFFERENTIABLE)
def test_first_and_second_order(call):
    def derivatives(ops):
        inputs = leaves()
        output = call(ops, *inputs)
        first = gradients(output, inputs, create_graph=True)
        second = torch.autograd.grad(first[0].square().sum() + first[1], inputs, materialize_grads=True)
        return output, first, second

    assert_close(derivatives(ak), derivatives(twins))


@each({name: call for name, call in DIFFERENTIABLE.items() if name != "cast_down_and_up"})
def test_against_finite_differences(call):
    def function(x, value):
        return call(ak, x, value)

    inputs = leaves(torch.float64)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("dual", ["x", "value", "x and value"])
def test_forward_mode(call, dual):
    def result(ops):
        x, value = random(3, 4), torch.tensor(1.5)
        with forward_ad.dual_level(), torch.no_grad():
            if "x" in dual:
                x = forward_ad.make_dual(x, random(3, 4, seed=2))
            if "value" in dual:
                value = forward_ad.make_dual(value, torch.tensor(-2.0))
            primal, tangent = forward_ad.unpack_dual(call(ops, x, value))
            return primal, torch.zeros_like(primal) if tangent is None else tangent

    assert_close(result(ak), result(twins))


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(call, reentrant):
    inputs, expected_inputs = leaves(), leaves()
    checkpoint(lambda *inputs: call(ak, *inputs).sin(), *inputs, use_reentrant=reentrant).sum().backward()
    call(twins, *expected_inputs).sin().sum().backward()
    assert_close([leaf.grad for leaf in inputs], [leaf.grad for leaf in expected_inputs])


@each(DIFFERENTIABLE)
def test_autocast(call):
    def result(ops):
        x, value = leaves()
        with torch.autocast("cpu", torch.bfloat16):
            narrow, wide = call(ops, x @ random(4, 4), value), call(ops, x, value)
        return narrow, wide, gradients(narrow, x), gradients(wide, x)

    assert_close(result(ak), result(twins))


@pytest.mark.parametrize("name", ["masked_fill", "masked_fill_"])
def test_value_gradient_ignores_nan_outside_the_mask(name):
    value = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    output = getattr(ak, name)(random(3, 4), MASK, value)
    upstream = random(3, 4, seed=2).masked_fill(~MASK, torch.nan)
    output.backward(upstream)
    assert_close(value.grad, upstream[MASK].sum().double(), rtol=1e-6, atol=0)


def test_complex_gradients():
    def result(ops):
        x, value = leaves(torch.complex64)
        output = ops.masked_fill(ops.roll(x.conj(), 1, 1, fill=2j), MASK, value)
        return torch.autograd.grad(output, (x, value), random(3, 4, dtype=torch.complex64, seed=2))

    assert_close(result(ak), result(twins))


def test_integer_results_carry_no_gradient():
    x, value = leaves()
    assert not ak.cast(x, torch.int32).requires_grad
    assert not ak.masked_fill(torch.ones(3, 4, dtype=torch.int32), MASK, value).requires_grad


def test_a_mask_changed_before_backward_is_an_error():
    mask = MASK.clone()
    output = ak.masked_fill(leaves()[0], mask, 0)
    ak.assign(mask, False)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def view_made_without_grad(x):
    base = x * 1
    with torch.no_grad():
        return base[:]


@pytest.mark.parametrize(
    "destination",
    [lambda x: x, lambda x: x[1:], lambda x: (x * 1).unbind()[0], view_made_without_grad],
    ids=["leaf", "view of leaf", "one of several views", "view made without grad"],
)
def test_in_place_is_refused_where_the_twin_is_and_before_writing(destination):
    with pytest.raises(RuntimeError):
        destination(leaves()[0]).masked_fill_(MASK[0], 9)
    x = destination(leaves()[0])
    before = x.detach().clone()
    with pytest.raises(RuntimeError, match=r"masked_fill_: x is .* in-place operation"):
        ak.masked_fill_(x, MASK[0], 9)
    assert_equal(x.detach(), before)


def test_in_place_on_a_leaf_without_grad_mode():
    x, _ = leaves()
    with torch.no_grad():
        ak.masked_fill_(x, MASK, 9)
    assert x.is_leaf and x.requires_grad
    assert_equal(x, random(3, 4).masked_fill(MASK, 9))


def test_a_refused_fill_leaves_the_history_alone():
    x, _ = leaves()
    doubled = x * 2
    with pytest.raises(RuntimeError):
        ak.masked_fill_(doubled, MASK.t(), 0)
    doubled.sum().backward()
    assert_equal(x.grad, torch.full((3, 4), 2.0))


@each(UPDATES)
def test_updates_need_no_grad_mode(call):
    x, y = random(3, 4).requires_grad_(), random(3, 4, seed=2).requires_grad_()
    with pytest.raises(RuntimeError, match=r"assign\w*: the destination .*requires grad.*no_grad"):
        call(ak, x, y)
    assert_equal(x, random(3, 4))
    expected = random(3, 4)
    with torch.no_grad():
        call(ak, x, y)
        call(twins, expected, y)
    assert_equal(x, expected)
    assert x.is_leaf


def test_updates_refuse_a_value_that_requires_grad():
    plain, (tracked, _) = random(3, 4), leaves()
    with pytest.raises(RuntimeError, match="assign: the value requires grad"):
        ak.assign(plain, tracked)
    with pytest.raises(RuntimeError, match="foreach_assign_sub: the value at index 1 requires grad"):
        ak.foreach_assign_sub([plain, plain], [plain + 1, tracked])
    assert_equal(plain, random(3, 4))


@each(UPDATES)
def test_updates_refuse_a_tangent(call):
    with forward_ad.dual_level(), torch.no_grad():
        call(ak, random(3, 4), random(3, 4))
        with pytest.raises(RuntimeError, match="forward-mode tangent"):
            call(ak, forward_ad.make_dual(random(3, 4), random(3, 4)), random(3, 4))


@pytest.mark.parametrize(("shifts", "dims"), [(6, ()), (2, 1), ((1, 2), (0, 1))])
def test_an_expanded_gradient(shifts, dims):
    def gradient(ops):
        x = random(3, 3).requires_grad_()
        return torch.autograd.grad(ops.roll(x, shifts, dims).sum(1), x, random(3))

    assert_equal(gradient(ak), gradient(twins))


class Unused(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: None)


@each(DIFFERENTIABLE)
def test_an_absent_gradient_stays_absent(call):
    def absent(ops):
        inputs = leaves()
        Unused.apply(call(ops, *inputs)).sum().backward()
        return [leaf.grad is None for leaf in inputs]

    assert absent(ak) == absent(twins)


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vectorised_jacobian(call, strategy):
    def jacobian(ops):
        return torch.autograd.functional.jacobian(
            lambda *inputs: call(ops, *inputs), leaves(), vectorize=True, strategy=strategy
        )

    assert_close(jacobian(ak), jacobian(twins))


def test_a_value_taken_from_the_destination():
    def gradient(ops):
        x, _ = leaves()
        doubled = x * 2
        return gradients(ops.masked_fill_(doubled, MASK, doubled[0, 1]), x)

    assert_close(gradient(ak), gradient(twins))


def test_an_inference_mask_is_refused_before_writing():
    with torch.inference_mode():
        mask = MASK.clone()
    x = leaves()[0] * 1
    with pytest.raises(RuntimeError, match="masked_fill_: mask is an inference tensor"):
        ak.masked_fill_(x, mask, 9)
    assert_equal(x, random(3, 4))


@pytest.mark.parametrize("fill", [ak.masked_fill, ak.masked_fill_])
def test_the_graph_does_not_keep_x_alive(fill):
    x = leaves()[0] * 1
    gc.disable()
    try:
        loss, watched = fill(x, MASK, 9).sum(), weakref.ref(x.untyped_storage())
        del x
        assert loss.requires_grad and watched() is None
    finally:
        gc.enable()
