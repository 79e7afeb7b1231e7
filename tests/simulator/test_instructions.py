"""The 950's comparisons, selections, maxima, quotients, roots and casts give PyTorch's bits."""

import pytest
import torch

from ascend_kernels._tiling import chips
from simulator.kernel_library import launch

TILE = 8192
COMPARISONS = [torch.lt, torch.gt, torch.eq, torch.le, torch.ge, torch.ne]  # In CMPMODE's order.
WITH_SCALAR, WITH_TENSOR = 1, 2
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]


def run(kernel, inputs, out, option=0, scalar=0):
    arguments = [value for tensor in inputs for value in (tensor, tensor.nbytes)]
    arguments += [0] * (6 - len(arguments)) + [out, out.nbytes, len(inputs[0]), option, scalar]
    launch("instruction_kernels.cpp", kernel, chips.find("Ascend950PR_9579"), arguments, written=[out])
    return out


def name(dtype):
    return str(dtype).removeprefix("torch.")


def random_bits(count, dtype, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (count * dtype.itemsize,), dtype=torch.uint8, generator=generator).view(dtype)


def unpack(bits):
    return (bits[:, None] >> torch.arange(8) & 1).flatten().bool()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int64, torch.float32], ids=name)
def test_compare_scalar(dtype):
    x = random_bits(768, dtype, 0).nan_to_num()
    x[::5] = x[0].item()
    scalar = int.from_bytes(bytes(x[:1].view(torch.uint8).tolist()), "little", signed=True)
    for mode, compare in enumerate(COMPARISONS):
        bits = run(f"compare_{name(dtype)}", [x], torch.empty(96, dtype=torch.uint8), mode, scalar)
        assert unpack(bits).equal(compare(x, x[0])), compare


def test_compare_two_tensors():
    x, y = (random_bits(768, torch.float32, seed).nan_to_num() for seed in (0, 1))
    y[::5] = x[::5]
    for mode, compare in enumerate(COMPARISONS):
        bits = run("compare_tensors", [x, y], torch.empty(96, dtype=torch.uint8), mode)
        assert unpack(bits).equal(compare(x, y)), compare


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=name)
def test_the_maximum_of_each_block_keeps_nan(dtype):
    x = random_bits(TILE, dtype, 6)
    expected = x.view(-1, 32 // dtype.itemsize).amax(1)
    assert 0 < expected.isnan().sum() < len(expected)
    maxima = run(f"block_max_{name(dtype)}", [x], torch.empty_like(expected))
    torch.testing.assert_close(maxima, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("lanes", "repeats", "strides"),
    [
        (64, 100, [(1, 8), (1, 8), (0, 1)]),  # A scale for each repeat.
        (32, 100, [(2, 8), (1, 0), (0, 1)]),  # One table, scaled for each repeat.
        (13, 300, [(1, 3), (2, 3), (1, 2)]),  # More repeats than one call takes.
    ],
)
def test_a_strided_product_writes_only_its_lanes(lanes, repeats, strides):
    x, y, before = torch.randn(3, TILE, generator=torch.Generator().manual_seed(7))
    lane, repeat = torch.arange(lanes), torch.arange(repeats)[:, None]
    to, in_x, in_y = (8 * (repeat * each + lane // 8 * block) + lane % 8 for block, each in strides)
    option = int.from_bytes(bytes([lanes, *sum(strides, ())]), "little")
    result = run("strided_product", [x, y, before], torch.empty(TILE), option, repeats)
    assert result.equal(before.index_put((to,), x[in_x] * y[in_y]))


FLOOR, CEIL, ROUND, TRUNC, ODD = range(2, 7)


@pytest.mark.parametrize(
    ("source", "result_dtype"),
    [
        (torch.float32, torch.float16),
        (torch.float32, torch.bfloat16),
        (torch.int64, torch.float32),
        (torch.int16, torch.float16),
        (torch.float32, torch.int32),
        (torch.float16, torch.int16),
    ],
    ids=name,
)
def test_every_directed_rounding(source, result_dtype):
    numbers = torch.arange(-2000, 2000) * 13
    x = (
        numbers / 4 if source.is_floating_point else numbers * 4099 if source == torch.int64 else numbers // 2
    ).to(source)
    exact = x.double()
    if result_dtype.is_floating_point:
        nearest, infinity = x.to(result_dtype), torch.tensor(torch.inf, dtype=result_dtype)
        below = torch.where(nearest.double() > exact, nearest.nextafter(-infinity), nearest)
        above = torch.where(nearest.double() < exact, nearest.nextafter(infinity), nearest)
    else:
        below, above = exact.floor().to(result_dtype), exact.ceil().to(result_dtype)
    excess = 2 * exact - below.double() - above.double()
    assert ((excess == 0) & (below != above)).any()
    takes_above = {FLOOR: x != x, CEIL: x == x, ROUND: (excess > 0) | (excess == 0) & (x > 0), TRUNC: x < 0}
    if (source, result_dtype) == (torch.float32, torch.float16):
        takes_above[ODD] = above.view(torch.int16) % 2 == 1
    for mode, up in takes_above.items():
        result = run(f"{name(source)}_to_{name(result_dtype)}", [x], torch.empty_like(below), mode)
        assert result.equal(torch.where(up, above, below)), mode


@pytest.mark.parametrize("count", [1, 64, 1003])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=name)
def test_select(dtype, count):
    x, y, bits = random_bits(count, dtype, 1), random_bits(count, dtype, 2), random_bits(126, torch.uint8, 3)
    for mode, other in ((WITH_SCALAR, y[0]), (WITH_TENSOR, y)):
        result = run(f"select_{name(dtype)}", [x, bits, y], torch.empty_like(x), mode, y[0].item())
        assert result.equal(torch.where(unpack(bits)[:count], x, other))


@pytest.mark.parametrize("dtype", FLOAT8, ids=name)
def test_every_half_and_bfloat16_and_both_sides_of_every_tie_to_float8(dtype):
    patterns = torch.arange(1 << 16, dtype=torch.int32).to(torch.int16)
    halves, bfloats = patterns.view(torch.float16).float(), patterns.view(torch.bfloat16).float()
    # Every tie is a bfloat16.
    neighbours = [(bfloats.view(torch.int32) + step).view(torch.float32) for step in (-1, 1)]
    x = torch.cat([halves, bfloats, *neighbours])
    tiles = [run(f"to_{name(dtype)}", [tile], torch.empty(TILE, dtype=torch.uint8)) for tile in x.split(TILE)]
    # Older releases of PyTorch do not saturate e4m3fn.
    expected = (x.clamp(-448, 448) if dtype == torch.float8_e4m3fn else x).to(dtype)
    numbers = ~x.isnan()
    assert torch.cat(tiles)[numbers].equal(expected.view(torch.uint8)[numbers])
    assert torch.cat(tiles).view(dtype).float().isnan().equal(x.isnan())


@pytest.mark.parametrize("dtype", FLOAT8, ids=name)
def test_every_float8_to_float(dtype):
    codes = torch.arange(256, dtype=torch.uint8)
    result, expected = run(f"from_{name(dtype)}", [codes], torch.empty(256)), codes.view(dtype).float()
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)
    assert result.signbit().equal(codes >= 128)


def test_the_cast_alone_overflows_e4m3fn_to_nan():
    x = torch.tensor([448, 464, 465, torch.inf])
    codes = run("bare_cast_to_e4m3fn", [x], torch.empty(4, dtype=torch.uint8))
    assert codes.tolist() == [0x7E, 0x7E, 0x7F, 0x7F]


def flushed(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)


def test_quotients_and_roots_flush_subnormals():
    x, y = random_bits(4099, torch.float32, 4), random_bits(4099, torch.float32, 5)
    assert not any(flushed(each).nan_to_num().equal(each.nan_to_num()) for each in (x, y, x / y))
    exact = {"rtol": 0, "atol": 0, "equal_nan": True}
    quotient, root = run("divide", [x, y], torch.empty_like(x)), run("root", [x], torch.empty_like(x))
    torch.testing.assert_close(quotient, flushed(flushed(x) / flushed(y)), **exact)
    torch.testing.assert_close(root, flushed(x).double().sqrt().float(), **exact)


def test_the_scalar_units_root():
    assert run("scalar_root", [torch.tensor([6.25])], torch.empty(1)).item() == 2.5


def test_axpy_rounds_once():
    y = torch.linspace(1, 2, 99)
    third = torch.tensor(1 / 3)
    error = run("add_a_third", [-(y * third), y], torch.empty_like(y))
    assert error.any()
    assert error.double().equal(y.double() * third.double() - (y * third).double())
