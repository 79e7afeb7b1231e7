"""Random calls on chips with odd core counts and tiny buffers, so that small tensors cross every boundary."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tensors import (
    ALL,
    FLOATS,
    INTEGERS,
    ONE_OF_EACH_WIDTH,
    random_bits,
    random_values,
    strided,
    strides_for,
    values,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*discards the imaginary part")

_MOST_ELEMENTS = 30000

any_dtype = st.sampled_from(ALL)
machines = st.tuples(st.sampled_from([1, 2, 3, 7, 13, 48]), st.sampled_from([12 << 10, 20000, 188416]))


@st.composite
def shapes(draw):
    shape = []
    for _ in range(draw(st.sampled_from([0, 1, 2, 2, 3, 3, 4, 5, 10]))):
        room = _MOST_ELEMENTS // math.prod(max(1, size) for size in shape)
        size = draw(
            st.sampled_from([1, 2, 3, 4, 8, 16, 32, 64, 128]) | st.integers(1, 70) | st.integers(0, 3000)
        )
        shape.append(min(size, room))
    return tuple(draw(st.permutations(shape)))


@st.composite
def power_of_two_parents(draw, shape):
    """A tile's rows are padded to 32 bytes. Slices of these have such pitches, and random strides do not."""
    parent = list(shape)
    for dim in draw(st.sets(st.sampled_from(range(len(shape))), min_size=1, max_size=2)) if shape else ():
        parent[dim] = max(1 << (shape[dim] - 1).bit_length(), draw(st.sampled_from([1, 8, 16, 32])))
    return parent


@st.composite
def tensors(draw, shape, dtype, broadcasts=False, fill=random_bits):
    own = [1 if broadcasts and draw(st.integers(0, 3)) == 3 else size for size in shape]
    order = draw(st.none() | st.permutations(range(len(shape))))
    if draw(st.integers(0, 2)) == 2:
        strides = strides_for(draw(power_of_two_parents(own)), order)
    else:
        strides = strides_for(
            own, order, draw(st.sampled_from([1, 1, 1, 2, 19])), draw(st.sampled_from([0, 0, 1, 16]))
        )
    tensor = strided(own, strides, dtype, draw(st.integers(0, 9)), draw(st.integers(0, 99)), fill)
    return tensor.expand(shape) if draw(st.booleans()) and broadcasts else tensor


@given(st.data(), machines, shapes(), any_dtype)
def test_assign(target, data, machine, shape, dtype):
    source = data.draw(st.just(dtype) | any_dtype)
    value = data.draw(tensors(shape, source, broadcasts=True) | tensors(shape, source) | st.just(1))
    ref = data.draw(tensors(shape, dtype))
    target.resized(*machine).check("assign", ref, value, any_nan=source != dtype)


@given(st.data(), machines, shapes(), st.sampled_from([FLOATS, INTEGERS]), st.sampled_from([1, 3]))
def test_assign_sub(target, data, machine, shape, kind, alpha):
    dtype, source = (data.draw(st.sampled_from(kind)) for _ in range(2))
    value = data.draw(tensors(shape, source, broadcasts=True) | tensors(shape, dtype) | st.just(5))
    var = data.draw(tensors(shape, dtype))
    target.resized(*machine).check("assign_sub", var, value, alpha=alpha, any_nan=True)


@given(st.data(), machines, shapes(), st.sampled_from(FLOATS), st.sampled_from(FLOATS))
def test_assign_lerp(target, data, machine, shape, dtype, source):
    var, value = data.draw(tensors(shape, dtype)), data.draw(tensors(shape, source, broadcasts=True))
    target.resized(*machine).check("assign_lerp", var, value, 0.3, any_nan=True)


@given(st.data(), machines, shapes(), any_dtype, any_dtype)
def test_cast(target, data, machine, shape, source, dtype):
    x = data.draw(tensors(shape, source, broadcasts=True))
    target.resized(*machine).check("cast", x, dtype, any_nan=source != dtype)


@given(st.data(), machines, shapes(), any_dtype, st.booleans(), st.booleans())
def test_masked_fill(target, data, machine, shape, dtype, in_place, invert):
    x = data.draw(tensors(shape, dtype, broadcasts=not in_place))
    mask = data.draw(tensors(shape, torch.bool, broadcasts=True))
    value = data.draw(st.sampled_from([1, torch.tensor(3.0), torch.tensor(3).byte()]) | tensors((), dtype))
    op = "masked_fill_" if in_place else "masked_fill"
    target.resized(*machine).check(op, x, mask, value, invert=invert)


@given(st.data(), machines, shapes(), any_dtype, st.sampled_from([None, 1]))
def test_roll(target, data, machine, shape, dtype, fill):
    x = data.draw(tensors(shape, dtype) | tensors(shape, dtype, broadcasts=True))
    dims = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), max_size=5)) if shape else []
    sizes = [x.shape[dim] for dim in dims] or [x.numel()]
    shifts = [data.draw(st.integers(-size - 1, size + 1)) for size in sizes]
    target.resized(*machine).check("roll", x, shifts, dims, fill=fill)


@settings(max_examples=2 * settings.default.max_examples)
@given(st.data(), st.tuples(*[st.integers(2, 7)] * 3), *[st.sampled_from(ONE_OF_EACH_WIDTH[:4])] * 2)
def test_broadcast_slices_of_power_of_two_parents(target, data, shape, dtype, source):
    def sliced(own, dtype):
        pitch = data.draw(st.sampled_from([8, 16, 32]))
        return values((*own[:-1], pitch), dtype, seed=len(own))[..., : own[-1]]

    own = data.draw(st.sampled_from([shape[1:], (shape[0], 1, shape[2]), (*shape[:2], 1)]))
    x = sliced(shape, dtype)
    target.check("assign", x, sliced(own, source))
    target.check("assign_sub", x, sliced(own, source if dtype in FLOATS else dtype))
    target.check("masked_fill_", x, sliced(own, torch.bool), 1)


@given(st.data(), machines, st.lists(shapes(), min_size=1, max_size=3), st.booleans())
def test_lists(target, data, machine, pool, subtracts):
    written, read = [], []
    for shape in data.draw(st.lists(st.sampled_from(pool), min_size=1, max_size=5)):
        written.append(data.draw(tensors(shape, torch.float32, fill=random_values)))
        read.append(data.draw(tensors(shape, torch.bfloat16, broadcasts=True, fill=random_values)))
    target.resized(*machine).check("foreach_assign_sub" if subtracts else "foreach_assign", written, read)
