"""The cpu back end gives the same bits on every instruction set, and its own conversions give a chip's."""

import hashlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _C

FLOATS = torch.float16, torch.bfloat16, torch.float32
WIDTHS = torch.uint8, torch.int16, torch.int32, torch.int64
# Several strips, and a tail that fills no vector.
LENGTH = 9 * 1024 + 37


def any_bits(dtype, *shape):
    """NaNs of both kinds and subnormals included."""
    count = torch.Size(shape).numel() * dtype.itemsize
    return torch.randint(256, (count,), dtype=torch.uint8).view(dtype).view(shape)


def results():
    torch.manual_seed(0)
    castable = *FLOATS, *WIDTHS, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2, torch.bool
    for source, target in itertools.permutations(castable, 2):
        yield f"cast {source} to {target}", ak.cast(any_bits(source, LENGTH), target)
    for var, value, alpha in itertools.product(FLOATS, FLOATS, (1, 0.3)):
        for shape in (9, 1061), (9, 1):
            difference = ak.assign_sub(any_bits(var, 9, 1061), any_bits(value, *shape), alpha=alpha)
            yield f"{var} less {alpha} x {value} {shape}", difference
    for dtype in WIDTHS:
        x = any_bits(dtype, 130, 200)
        for shape, density in itertools.product([(130, 200), (130, 1), (200,)], (0.005, 0.5)):
            mask = (
                any_bits(torch.uint8, *shape)
                .mul(torch.randint(1000, shape) < 1000 * density)
                .view(torch.bool)
            )
            yield f"masked_fill {dtype} {shape} {density}", ak.masked_fill(x, mask, 7, invert=True)
            yield f"masked_fill_ {dtype} {shape} {density}", ak.masked_fill_(x.clone(), mask, 7)
        for row in 2, 4, 5, 10, 20:
            yield f"roll {dtype} {row}", ak.roll(x.view(-1, row), 1, 1)
            into = any_bits(dtype, x.numel() // row, row + 1)
            ak.assign(into[:, :row], x.view(-1, row))
            yield f"into rows {dtype} {row}", into
        yield f"transpose {dtype}", ak.assign(torch.empty(200, 130, dtype=dtype), x.T)


def block_casts():
    torch.manual_seed(0)
    # From integers, because PyTorch's own floats differ between instruction sets.
    code = torch.arange(-128, 128) ** 3 / 2**21
    for dtype, block in itertools.product(FLOATS, (32, 64, 4096)):
        x = (any_bits(torch.int16, LENGTH) / 64).to(dtype)
        x[100], x[200], x[320:384] = torch.inf, torch.nan, 0
        packed, absmax = ak.quantize_4bit(x, block, "fp4", torch.uint8)
        codes, scales = ak.quantize_blockwise(x, code, block)
        yield f"quantised {dtype} {block}", torch.cat([packed.flatten(), codes])
        absmax, scales = absmax.nan_to_num(1), scales.nan_to_num(1)
        yield f"4 bits {dtype} {block}", ak.dequantize_4bit(packed, absmax, block, "fp4", x.shape, dtype)
        yield f"8 bits {dtype} {block}", ak.dequantize_blockwise(codes, scales, code, block, dtype)


def digests(make=lambda: itertools.chain(results(), block_casts())):
    return {
        name: hashlib.sha256(bytes(result.contiguous().view(torch.uint8).flatten().tolist())).hexdigest()
        for name, result in make()
    }


@pytest.mark.parametrize(("capability", "name"), [("default", "baseline"), ("avx2", "avx2")])
def test_an_older_instruction_set(capability, name):
    if _C.INSTRUCTION_SET in ("baseline", name):
        pytest.skip("this host has no newer one")
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": capability}
    output = subprocess.check_output([sys.executable, Path(__file__)], env=environment)
    assert json.loads(output) == {"instruction set": name, **digests()}


@pytest.mark.parametrize("other", [torch.float32, torch.int64, torch.uint64])
def test_float64_conversions_are_a_chips(other):
    torch.manual_seed(0)
    powers = 2.0 ** torch.arange(-160, 140, dtype=torch.float64)
    edges = torch.cat(
        [powers, powers.nextafter(powers * 0), powers * (1 + 2**-24), powers * torch.inf, powers * 0]
    )
    doubles = torch.cat([any_bits(torch.float64, LENGTH), edges, -edges, torch.randn(999).double() * 2**62])
    for x, dtype in (doubles, other), (any_bits(other, LENGTH), torch.float64):
        with ak.simulate("Ascend950PR_9579"):
            expected = ak.cast(x, dtype)
        assert torch.equal(ak.cast(x, dtype).view(torch.uint8), expected.view(torch.uint8))


def test_the_block_casts_are_a_chips():
    with ak.simulate("Ascend950PR_9579"):
        expected = digests(block_casts)
    assert digests(block_casts) == expected


if __name__ == "__main__":
    print(json.dumps({"instruction set": _C.INSTRUCTION_SET, **digests()}))
