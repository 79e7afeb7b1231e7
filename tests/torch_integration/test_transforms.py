"""torch.func, against the twins."""

import functools

import pytest
import torch
from torch.func import functionalize, grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import ascend_kernels as ak
from torch_integration import twins
from torch_integration.calls import (
    DIFFERENTIABLE,
    EVERY_OVERLOAD,
    MASK,
    UPDATES,
    assert_equal,
    each,
    random,
)

BOTH = (0, 1)
OTHER = random(3, 4, seed=2)  # drawn here, as vmap forbids random numbers
TRANSFORMS = {
    "grad": lambda f: grad(f, BOTH),
    "jvp": lambda f: lambda *inputs: jvp(f, inputs, (random(3, 4, seed=3), torch.tensor(-2.0))),
    "hessian": lambda f: hessian(f, BOTH),
    "forward_in_value_alone": lambda f: jacfwd(f, 1),
    "reverse_over_reverse": lambda f: jacrev(jacrev(f, BOTH), BOTH),
    "forward_over_forward": lambda f: jacfwd(jacfwd(f, BOTH), BOTH),
    "reverse_over_forward": lambda f: jacrev(jacfwd(f, BOTH), BOTH),
    "per_sample_grad": lambda f: lambda x, v: vmap(grad(f, BOTH), (0, None))(torch.stack([x, x + 1]), v),
    "grad_of_vmap": lambda f: grad(lambda x, v: vmap(f, (0, None))(torch.stack([x, -x]), v).sum(), BOTH),
    "functionalize": functionalize,
}


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transform(call, transform):
    def result(ops):
        def loss(x, value):
            return call(ops, x, value).sin().cumsum(-1).square().sum()

        return TRANSFORMS[transform](loss)(random(3, 4), torch.tensor(1.5))

    assert_close(result(ak), result(twins), rtol=1e-4, atol=1e-4)


def looped(function, in_dims, *inputs):
    """What vmap means."""
    size = next(x.shape[dim] for x, dim in zip(inputs, in_dims, strict=True) if dim is not None)
    samples = (
        [x if dim is None else x.select(dim, index) for x, dim in zip(inputs, in_dims, strict=True)]
        for index in range(size)
    )
    return torch.stack([function(*sample) for sample in samples])


def batched(x, dim):
    return x if dim is None else torch.stack([x.flatten().roll(i).view_as(x) for i in range(5)], dim)


@each(EVERY_OVERLOAD)
@pytest.mark.parametrize("in_dims", [(0, 0), (2, 1), (1, None)])
def test_vmap(call, in_dims):
    def result(ops, mapper):
        x, y = batched(random(3, 4), in_dims[0]), batched(random(3, 4, seed=2), in_dims[1])

        def function(x, y):
            output = call(ops, x, y)
            return output if isinstance(output, torch.Tensor) else x

        return mapper(function, x, y), x

    actual = result(ak, lambda function, *inputs: vmap(function, in_dims)(*inputs))
    assert_equal(actual, result(twins, lambda function, *inputs: looped(function, in_dims, *inputs)))


@each(EVERY_OVERLOAD)
def test_vmap_makes_one_launch_for_a_tensor(call):
    with ak.simulate("Ascend910B2") as run:
        vmap(lambda x: (call(ak, x, OTHER), x)[1])(random(7, 3, 4))
    tensors = 2 if call in [UPDATES[name] for name in UPDATES if name.startswith("foreach")] else 1
    assert 1 <= len(run.launches) <= tensors


@pytest.mark.parametrize("in_dims", [(None, 0, None), (None, None, 0), (1, 2, 0), (0, None, 0)])
@pytest.mark.parametrize("invert", [False, True])
def test_vmap_over_mask_and_value(in_dims, invert):
    x, mask = batched(random(4), in_dims[0]), batched(MASK, in_dims[1])
    value = torch.tensor(9.0) if in_dims[2] is None else random(5)
    actual = vmap(functools.partial(ak.masked_fill, invert=invert), in_dims)(x, mask, value)
    assert_equal(actual, looped(functools.partial(twins.masked_fill, invert=invert), in_dims, x, mask, value))


@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 3, 4), (2, 5, 0)])
def test_nested_vmap_of_a_flat_roll(shape):
    x = random(*shape)
    expected = looped(lambda rows: looped(lambda x: torch.roll(x, 5), [0], rows), [1], x)
    assert_equal(vmap(vmap(lambda x: ak.roll(x, 5)), 1)(x), expected)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: ak.roll(x, 1, -2), IndexError),
        (lambda x: ak.assign(x, torch.zeros(3, 4)), RuntimeError),
        (lambda x: ak.masked_fill_(x, MASK, 0), RuntimeError),
        (lambda x: ak.masked_fill(x, MASK[0], x), RuntimeError),
        (lambda x: ak.assign(torch.zeros(3, 4), x), RuntimeError),
        (lambda x: ak.foreach_assign([x, torch.zeros(4)], [x + 1, x + 1]), RuntimeError),
        (lambda x: ak.masked_fill_(torch.zeros(3, 4), x > 0, 1), RuntimeError),
        (lambda x: ak.masked_fill_(torch.zeros(3, 4), MASK, x[0]), RuntimeError),
    ],
)
def test_vmap_never_takes_the_batch_for_a_dim_of_the_sample(function, error):
    x = random(3, 4)
    with pytest.raises(error, match=r"^(roll|assign|foreach_assign|masked_fill_?):"):
        vmap(function)(x)
    assert_equal(x, random(3, 4))


@pytest.mark.parametrize("transform", [grad, jacfwd, lambda f: grad(lambda v: vmap(f)(v[None]).sum())])
def test_filling_a_captured_tensor_is_refused(transform):
    captured = random(3, 4)

    def function(value):
        ak.masked_fill_(captured, MASK, value)
        return captured.sum()

    with pytest.raises(RuntimeError, match=r"captured|`self` not being vmapped"):
        transform(function)(torch.tensor(1.0))
    assert_equal(captured, random(3, 4))


@each(UPDATES)
@pytest.mark.parametrize("transform", [grad, jacfwd])
def test_updates_are_refused_on_a_differentiated_tensor(call, transform):
    def function(x):
        x = x * 2
        call(ak, x, OTHER)
        return x.sum()

    with pytest.raises(RuntimeError, match="not differentiable"):
        transform(function)(random(3, 4))
