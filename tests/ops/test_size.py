import subprocess
import sys

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._calls import call
from ascend_kernels._calls.record import OPERATORS
from tensors import make, strided, strides_for

PAST_32_BITS = 2**32 + 4099
PERIOD = 251


def test_ranks_past_eight(target):
    shape = (2, 3, 2, 2, 3, 2, 2, 2, 3, 2, 2, 2)
    x = strided(shape, strides_for(shape, gap=1), torch.int16)
    other = strided(shape, strides_for(shape, range(12), gap=1), torch.int16, seed=1)
    target.check("assign", x, other)
    target.check("assign_sub", x, other)
    target.check("cast", other, torch.float32)
    target.check(
        "masked_fill_", x, make([size if dim % 2 else 1 for dim, size in enumerate(shape)], torch.bool), 7
    )
    target.check("roll", other, [1] * 12, tuple(range(12)))


def test_size_one_dims_do_not_count(target):
    shape = (3, *[1] * 60, 5)
    target.check("assign", make(shape, torch.int32), make(shape, torch.int32, "transposed", seed=1))


def test_strides_past_4_gib(target):
    """Only a few pages of the storage are ever touched."""
    pitch = 2**32 + 64
    storage = torch.empty(pitch + 4096, dtype=torch.int8, device=target.device)
    framed = storage.as_strided((2, 300), (pitch, 1), 10)
    x, expected_frame = framed[:, 50:250], make((2, 300), torch.int8).clone()
    expected, other, mask = (
        expected_frame[:, 50:250],
        make((2, 200), torch.int8, seed=1),
        make((200,), torch.bool),
    )
    framed.copy_(expected_frame)
    with target.active():
        assert torch.equal(ak.roll(x, (1, 3), (0, 1)).cpu(), expected.roll((1, 3), (0, 1)))
        assert torch.equal(ak.cast(x.t(), torch.int32).cpu(), expected.t().int())
        ak.assign(x[:, :100], target.put(other[:, 100:]))
        ak.assign_sub(x, target.put(other))
        ak.masked_fill_(x, target.put(mask), 5)
    expected[:, :100] = other[:, 100:]
    expected.sub_(other).masked_fill_(mask, 5)
    assert torch.equal(framed.cpu(), expected_frame)


@pytest.mark.parametrize("chip", ["Ascend910B2", "Ascend950PR_9579"])
def test_work_is_linear_in_the_size(chip):
    def instructions(rows):
        x, y = torch.zeros(2, rows, 24, 40, dtype=torch.half)
        with ak.simulate(chip) as run:
            ak.assign(x.view(rows, -1), y.view(-1, rows).t())
            ak.assign_sub(x, y[..., :1], alpha=2)
            ak.cast(x[..., ::2], torch.float32)
            ak.masked_fill_(x, torch.zeros(rows, 1, 40, dtype=torch.bool), 1)
            ak.roll(x, (3, 3), (1, 2))
        return [
            sum(core.copies + core.vector_instructions for core in each.per_core) for each in run.launches
        ]

    for small, large in zip(instructions(2048), instructions(20480), strict=True):
        assert large <= 11 * small


def _is_periodic(x, pattern):
    whole = len(x) // len(pattern) * len(pattern)
    rows = x[:whole].view(-1, len(pattern))
    return torch.equal(x[whole:].cpu(), pattern[: len(x) - whole]) and all(
        torch.equal(chunk.cpu(), pattern.expand(chunk.shape)) for chunk in rows.split(1 << 20)
    )


@pytest.mark.slow
def test_past_2_to_the_32_elements(target):
    """A prime period, so that an index which wraps at a power of two lands on another value."""
    pattern = torch.arange(PERIOD).to(torch.int8)
    framed = pattern.to(target.device).repeat(PAST_32_BITS // PERIOD + 2)
    x, beyond = framed[:PAST_32_BITS], framed[PAST_32_BITS:].clone()
    with target.active():
        y = ak.roll(x, 5, 0)
        assert torch.equal(y[:5], x[-5:]) and _is_periodic(y[5:], pattern)
        assert _is_periodic(ak.assign(y, x), pattern)
        assert _is_periodic(ak.assign_sub(y, x, alpha=3), pattern * -2)
        del y
        mask = ak.cast(x, torch.bool)
        assert _is_periodic(mask, pattern.bool())
        assert _is_periodic(ak.masked_fill_(x, mask, 9, invert=True), pattern.masked_fill(pattern == 0, 9))
        assert _is_periodic(ak.assign(x, 6), torch.full((PERIOD,), 6, dtype=torch.int8))
    assert torch.equal(framed[PAST_32_BITS:], beyond)


@pytest.mark.slow
def test_a_hundred_thousand_shapes_leave_memory_bounded():
    assert _peak_growth_mib("x = torch.ones(100_000)", "for n in range(100_000): ak.assign(x[:n], 2)") < 32


def test_the_plan_cache_is_bounded():
    x = torch.ones(call.CACHED_PLANS + 100)
    for length in range(len(x)):
        call.run(OPERATORS["assign"], x[:length], 2)
    assert call._prepare_single_once.cache_info().currsize == call.CACHED_PLANS


def _peak_growth_mib(setup, work):
    program = f"""
import resource, torch, ascend_kernels as ak
{setup}
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
{work}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    return int(subprocess.check_output([sys.executable, "-c", program]).split()[-1]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
def test_memory_beyond_the_output_does_not_grow_with_the_tensor():
    setup = "x, y = torch.ones(2, 8192, 8192, dtype=torch.half); mask = torch.ones(8192, 1, dtype=torch.bool)"
    work = """
ak.assign(x, y.t()); ak.assign_sub(x.t(), y[0], alpha=2); ak.masked_fill_(x, mask, 1, invert=True)
ak.cast(x.t(), torch.bfloat16); ak.masked_fill(x.t(), mask, 1); ak.roll(x.t(), (3, 3), (0, 1))
"""
    assert _peak_growth_mib(setup, work) < 128 + 24
