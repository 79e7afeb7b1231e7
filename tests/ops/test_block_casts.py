"""The block casts against bitsandbytes' generic forms."""

import importlib
import math

import pytest
import torch
from bitsandbytes import functional
from hypothesis import given
from hypothesis import strategies as st

import ascend_kernels as ak
from targets import assert_same

FLOATS = [torch.float16, torch.bfloat16, torch.float32]
BLOCKS = [32, 64, 128, 256, 512, 1024, 2048, 4096]
CODE = functional.create_dynamic_map()
importlib.import_module("bitsandbytes.backends.default.ops")


def generic(name, *args):
    """The form that an NPU gets, and not the CPU's own. It is kept from compiling itself."""
    op = getattr(torch.ops.bitsandbytes, name).default
    with torch.compiler.set_stance("force_eager"):
        return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args)


def check(target, name, *args):
    ours = target.put(args)
    with target.active():
        actual = getattr(ak, name)(*ours)
    expected = generic(name, *args)
    pairs = zip(actual, expected, strict=True) if isinstance(actual, tuple) else [(actual, expected)]
    for one, other in pairs:
        assert one.is_contiguous()
        assert_same(one, other.contiguous(), any_nan=name != "quantize_4bit" or one.dim() == 1)
    for after, before in zip(ours, args, strict=True):
        if isinstance(before, torch.Tensor):
            assert_same(after, before)
    return expected


def check_all(target, x, block, quant_type="nf4", code=CODE):
    if block in BLOCKS:
        packed, absmax = check(target, "quantize_4bit", x, block, quant_type, torch.uint8)
        check(target, "dequantize_4bit", packed, absmax, block, quant_type, x.shape, x.dtype)
    codes, absmax = check(target, "quantize_blockwise", x, code, block)
    check(target, "dequantize_blockwise", codes, absmax, code, block, x.dtype)


def weights(count, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    sizes = torch.randn(count // 50 + 1, generator=generator).exp().repeat_interleave(50)[:count]
    return (torch.randn(count, generator=generator) * sizes).to(dtype)


@pytest.fixture
def exact(target):
    if target.device != "cpu":
        pytest.skip("a chip's Div may move a value across a threshold; selftest covers it")
    return target


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_block_size(exact, dtype, block):
    check_all(exact, weights(3 * 7 * 4096 + 77, dtype, block), block, "fp4" if block % 128 else "nf4")


@pytest.mark.parametrize("block", [1, 7, 16, 33, 100, 1000, 4095])
def test_blocks_that_are_no_power_of_two(exact, block):
    for count, dtype in (5 * block, torch.float32), (3 * block + block // 2 + 1, torch.bfloat16):
        check_all(exact, weights(count, dtype), block)


@given(data=st.data())
def test_any_count_on_any_machine(exact, data):
    block = data.draw(st.sampled_from([32, 64, 256, 1024]))
    count = data.draw(st.integers(1, 40) | st.integers(1, 20_000) | st.integers(1, 40).map(block.__mul__))
    machine = exact.resized(data.draw(st.integers(1, 5)), data.draw(st.sampled_from([48 << 10, 96 << 10])))
    x = weights(count + 3, data.draw(st.sampled_from(FLOATS)), count)[3:]
    check_all(machine, x, block, data.draw(st.sampled_from(["nf4", "fp4"])))


@pytest.mark.parametrize("quant_type", ["nf4", "fp4"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("last", [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-39, 3e38], ids=str)
def test_zero_blocks_and_values_that_are_not_finite(exact, last, dtype, quant_type):
    x = weights(8 * 64 + 5, torch.float32)
    x[:64], x[64:128], x[-5:] = 0.0, -0.0, 0.0
    x[130], x[200], x[260], x[330], x[331], x[-2] = math.inf, -math.inf, math.nan, math.inf, -math.nan, last
    check_all(exact, x.to(dtype), 64, quant_type)


def test_bfloat16_to_nf4_at_every_magnitude(target):
    """Even on a chip. The reciprocals of the largest are subnormal, and so are the least themselves."""
    largest = torch.arange(0x7F80, dtype=torch.int16).view(torch.bfloat16)
    largest = torch.cat([largest[:512], largest[512:-512:61], largest[-512:]]).float()
    fractions = torch.rand(len(largest), 64, generator=torch.Generator().manual_seed(0)) * 2 - 1
    fractions[:, 9] = -1
    x = (largest[:, None] * fractions).bfloat16()
    packed, absmax = check(target, "quantize_4bit", x, 64, "nf4", torch.uint8)
    check(target, "dequantize_4bit", packed, absmax, 64, "nf4", x.shape, torch.bfloat16)


@pytest.mark.parametrize("quant_type", ["nf4", "fp4"])
def test_each_side_of_every_threshold(target, quant_type):
    for table in functional.get_4bit_type(quant_type, "cpu").sort().values, CODE:
        midpoints = (table[:-1] + table[1:]) / 2
        near = torch.stack(
            [
                midpoints.nextafter(-midpoints.new_ones(())),
                midpoints,
                midpoints.nextafter(midpoints.new_ones(())),
            ],
            1,
        )
        x = torch.nn.functional.pad(near, (0, 29), value=1)
        check_all(target, x, 32, quant_type)


@pytest.mark.parametrize("storage", [torch.int8, *FLOATS, torch.float64], ids=str)
@pytest.mark.parametrize("shape", [(48, 65), (1, 1), (3, 43), (2, 95)], ids=str)
def test_storage_dtypes(target, storage, shape):
    x = weights(math.prod(shape), torch.bfloat16).view(shape)
    packed, absmax = check(target, "quantize_4bit", x, 64, "nf4", storage)
    check(target, "dequantize_4bit", packed, absmax, 64, "nf4", x.shape, torch.float16)


@pytest.mark.parametrize(
    ("count", "block"), [(1, 64), (300 * 64 + 3, 64), (600 * 32, 32), (257 * 512 + 1, 512)]
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nested_scales(target, dtype, count, block):
    packed, absmax = generic("quantize_4bit", weights(count, dtype), block, "nf4", torch.uint8)
    offset = absmax.mean()
    codes, outer = generic("quantize_blockwise", absmax - offset, CODE, 256)
    scales = generic("dequantize_blockwise", codes, outer, CODE, 256, torch.float32) + offset
    expected = generic("dequantize_4bit", packed, scales, block, "nf4", [count], dtype)
    for machine in target, target.resized(3, 48 << 10):
        nested = target.put({"nested_absmax": outer, "nested_code": CODE, "nested_offset": offset})
        assert_same(
            machine.run(ak.dequantize_4bit, packed, codes, block, "nf4", [count], dtype, **nested), expected
        )


def test_operands_that_are_not_contiguous(target):
    x = weights(96 * 80, torch.bfloat16).view(96, 80)
    packed, absmax = check(target, "quantize_4bit", torch._neg_view(x.t()), 64, "nf4", torch.uint8)

    def spaced(tensor):
        return tensor.repeat_interleave(2, 0)[::2]

    check(target, "dequantize_4bit", spaced(packed), spaced(absmax), 64, "nf4", (80, 96), torch.float32)
    check(target, "dequantize_4bit", packed.t(), absmax[:1].expand(120), 64, "nf4", (80, 96), torch.float32)
    codes, absmax = check(target, "quantize_blockwise", x[:, ::2].sign(), spaced(CODE), 128)
    check(target, "dequantize_blockwise", codes.t(), spaced(absmax), spaced(CODE), 128, torch.float16)


def test_one_launch_each_and_none_for_nothing():
    x = weights(1000, torch.float16)
    with ak.simulate("a2") as run:
        for each in x, x[:0].view(0, 5), x[0]:
            packed, absmax = ak.quantize_4bit(each, 64, "NF4", torch.uint8)
            assert ak.dequantize_4bit(packed, absmax, 64, "NF4", each.shape, x.dtype).shape == each.shape
            codes, absmax = ak.quantize_blockwise(each, CODE, 64)
            assert ak.dequantize_blockwise(codes, absmax, CODE, 64, x.dtype).shape == each.shape
    assert [launch.kernel for launch in run.launches] == 2 * [
        "quantize_4bit",
        "dequantize_4bit",
        "quantize_blockwise",
        "dequantize_blockwise",
    ]


def test_a_repeated_call_follows_its_options():
    x = weights(256, torch.float32)
    for _ in range(2):
        for options in (64, "nf4"), (64, "fp4"), (128, "fp4"):
            for ours, theirs in zip(
                ak.quantize_4bit(x, *options, torch.uint8),
                generic("quantize_4bit", x, *options, torch.uint8),
                strict=True,
            ):
                assert_same(ours, theirs)


X, PACKED, CODES, ABSMAX = torch.ones(128), torch.zeros(64, 1).byte(), torch.zeros(128).byte(), torch.ones(2)
REFUSED = {
    "packed holds 126 values": (ak.dequantize_4bit, PACKED[1:], ABSMAX, 64, "nf4", [128], torch.float32),
    "absmax has 1 elements, but must have 2": (
        ak.dequantize_4bit,
        PACKED,
        ABSMAX[1:],
        64,
        "nf4",
        [128],
        X.dtype,
    ),
    "absmax has dtype float16": (ak.dequantize_4bit, PACKED, ABSMAX.half(), 64, "nf4", [128], X.dtype),
    "negative size": (ak.dequantize_4bit, PACKED, ABSMAX, 64, "nf4", [-1, -128], X.dtype),
    "the result has dtype int8": (ak.dequantize_4bit, PACKED, ABSMAX, 64, "nf4", [128], torch.int8),
    "quant_type must be 'nf4' or 'fp4'": (ak.quantize_4bit, X, 64, "int4", torch.uint8),
    "blocksize must be a power of two": (ak.quantize_4bit, X, 48, "nf4", torch.uint8),
    "x has dtype float64": (ak.quantize_blockwise, X.double(), CODE, 64),
    "code has 255 elements": (ak.quantize_blockwise, X, CODE[1:], 64),
    "blocksize must be from 1 to 4096, but is 0": (ak.quantize_blockwise, X, CODE, 0),
    "blocksize must be from 1 to 4096, but is 4097": (
        ak.dequantize_blockwise,
        CODES,
        ABSMAX,
        CODE,
        4097,
        X.dtype,
    ),
    "absmax has 2 elements, but must have 4": (ak.dequantize_blockwise, CODES, ABSMAX, CODE, 32, X.dtype),
    "codes has dtype int8": (ak.dequantize_blockwise, CODES.char(), ABSMAX, CODE, 64, X.dtype),
    "together, or none": (
        lambda *args: ak.dequantize_4bit(*args, nested_code=CODE),
        PACKED,
        ABSMAX,
        64,
        "nf4",
        [128],
        X.dtype,
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input(message):
    op, *args = REFUSED[message]
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        op(*args)


class RoundTrips(torch.nn.Module):
    def forward(self, x, code):
        packed, absmax = ak.quantize_4bit(x * 2, 64, "nf4", torch.uint8)
        codes, outer = ak.quantize_blockwise(absmax, code, 256)
        scales = ak.dequantize_blockwise(codes, outer, code, 256, torch.float32)
        nested = {"nested_absmax": outer, "nested_code": code, "nested_offset": outer.sum()}
        return (
            ak.dequantize_4bit(packed, scales, 64, "nf4", x.shape, torch.float32) + 1,
            ak.dequantize_4bit(packed, codes, 64, "nf4", x.shape, torch.float32, **nested),
        )


@pytest.mark.parametrize("way", ["aot_eager", "inductor", "export"])
def test_tracing(way):
    inputs = [(weights(rows * 128, torch.float32).view(rows, 128), CODE) for rows in (6, 9)]
    if way == "export":
        sizes = {0: torch.export.Dim.DYNAMIC}, None
        traced = torch.export.export(RoundTrips(), inputs[0], dynamic_shapes=sizes).module()
    else:
        traced = torch.compile(RoundTrips(), backend=way, fullgraph=True, dynamic=True)
    for each in inputs:
        torch.testing.assert_close(traced(*each), RoundTrips()(*each), rtol=0, atol=0)


def test_they_are_not_differentiable():
    x = weights(128, torch.float32).requires_grad_()
    packed, absmax = ak.quantize_4bit(x, 64, "nf4", torch.float32)
    assert not packed.requires_grad and not absmax.requires_grad
    assert not ak.dequantize_4bit(packed, absmax.requires_grad_(), 64, "nf4", [128], x.dtype).requires_grad


def test_vmap():
    x = weights(3 * 100, torch.float32).view(3, 100)
    codes, absmax = torch.vmap(lambda row: ak.quantize_blockwise(row, CODE, 64))(x)
    for row in range(3):
        torch.testing.assert_close((codes[row], absmax[row]), generic("quantize_blockwise", x[row], CODE, 64))
