"""The table of the built-ins' costs, against cases worked through Huawei's source one by one."""

import itertools

import pytest
import torch

from ascend_kernels._built_ins import costs
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.job import View

A2, A950 = chips.find("a2"), chips.find("950")
N = 64 * 128


def tensor(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def as_view(given):
    if isinstance(given, list):
        return [as_view(each) for each in given]
    if not isinstance(given, torch.Tensor):
        return given
    return View(tuple(given.shape), given.stride(), str(given.dtype)[6:], given.element_size())


def cost(chip, op, *args):
    return getattr(costs, op)(chip, *map(as_view, args))


def kernels(chip, op, *args):
    found = cost(chip, op, *args).kernels
    return " ".join(each.name + "*" * (each.unit == "AI CPU") for each in found)


FLOAT, BRAIN = tensor(64, 128), tensor(64, 128, dtype=torch.bfloat16)
MASK = tensor(64, 128, dtype=torch.bool)
WIDE = tensor(64, 256)


@pytest.mark.parametrize(
    ("call", "on_a2", "on_950"),
    [
        (("roll", tensor(2, 8, 8, 64, dtype=torch.half), (1, 2)), (6, 24), (1, 4)),
        (("roll", tensor(1, N, dtype=torch.long), (-1,)), (1, 16), (1, 16)),
        (("roll", MASK, (0,)), (3, 6), (3, 6)),
        (("masked_fill_", BRAIN, MASK), (1, 5), (1, 5)),
        (("masked_fill", BRAIN, MASK), (2, 9), (2, 9)),
        (("masked_fill_", BRAIN, MASK[0, 0].expand(64, 128)), (4, 14), (4, 14)),
        (("sub_", BRAIN, BRAIN, True), (4, 30), (1, 6)),
        (("sub_", BRAIN, None, True), (1, 4), (1, 4)),
        (("sub_", FLOAT, BRAIN), (2, 18), (2, 18)),
        (("sub_", BRAIN, FLOAT), (3, 24), (3, 24)),
        (("sub_", FLOAT.int(), FLOAT.int(), True), (2, 20), (1, 12)),
        (("copy_", BRAIN, FLOAT), (1, 6), (1, 6)),
        (("copy_", FLOAT, FLOAT), (1, 8), (1, 8)),
        (("copy_", BRAIN.T, FLOAT.T), (3, 18), (3, 18)),
        (("copy_", WIDE.bfloat16()[:, :128], WIDE[:, :128]), (3, 18), (3, 18)),
        (("fill_", WIDE[:, :128]), (2, 12), (2, 12)),
        (("zero_", WIDE[:, :128]), (3, 20), (3, 20)),
        (("cat", [FLOAT[:, :64], FLOAT[:, 64:]], 1), (3, 16), (1, 8)),
        (("foreach_copy_", list(BRAIN), list(FLOAT)), (2, 6), (2, 6)),
        (("foreach_sub_", list(FLOAT), list(FLOAT)), (3, 12), (3, 12)),
        (("foreach_sub_", list(FLOAT), list(BRAIN)), (128, 18), (128, 18)),
        (("lerp_", FLOAT, FLOAT), (1, 12), (1, 12)),
        (("lerp_", FLOAT, BRAIN), (2, 18), (2, 18)),
        (("foreach_lerp_", list(FLOAT), list(FLOAT)), (3, 12), (3, 12)),
        (("mul_", BRAIN), (1, 4), (1, 4)),
        (("mul_", BRAIN, FLOAT[0, 0]), (3, 20), (2, 12)),
        (("foreach_mul_", list(FLOAT)), (2, 8), (2, 8)),
        (("foreach_mul_", list(FLOAT), FLOAT[0, 0]), (64, 8), (64, 8)),
        (("fused_adamw_", *[list(FLOAT)] * 4), (128, 28), (128, 28)),
        (("fused_adamw_", [FLOAT], [BRAIN], [FLOAT], [FLOAT]), (2, 26), (2, 26)),
        (("fused_adamw_", [BRAIN], [BRAIN], [FLOAT], [FLOAT]), (5, 46), (5, 46)),
    ],
)
def test_launches_and_bytes_for_each_element(call, on_a2, on_950):
    found = [cost(chip, *call) for chip in (A2, A950)]
    assert [(each.launches, round(each.bytes_moved / N)) for each in found] == [on_a2, on_950]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (WIDE[:, :100], "Slice"),
        (WIDE[:, 3], "Slice"),
        (WIDE[:, :100:2], "StridedSlice"),
        (WIDE[:, :100].T, "Slice Transpose"),
        (tensor(2, 8, 4, 128)[..., :32].transpose(1, 2), "Slice Transpose"),
        (tensor(2, 8, 4, 128)[..., :64].transpose(1, 2), "AsStrided"),
        (tensor(100).unfold(0, 10, 2), "AsStrided"),
        (WIDE.T.expand(3, 256, 64), "Transpose BroadcastTo"),
        (MASK.expand(3, 64, 128), "Cast BroadcastTo Cast"),
        (WIDE.double().T, "Transpose*"),
    ],
)
def test_how_a_source_is_packed(source, expected):
    assert kernels(A2, "copy_", tensor(*source.shape, dtype=source.dtype), source) == expected


def test_a2_scatters_irregular_views_on_the_ai_cpu():
    cache = tensor(4, 512, 64)
    targets = cache[:, :100, :16], cache[:, :100, :32], cache[:, :100], cache[..., ::2], cache[:, :100].mT
    assert [kernels(A2, "fill_", each).endswith("*") for each in targets] == [True, False, False, False, True]
    assert {kernels(A950, "fill_", each) for each in targets} == {"Fill ViewCopy"}
    slow, quick = (cost(A2, "fill_", each).modelled_us(A2) for each in targets[:2])
    assert slow > quick


def test_a2_has_kernels_for_two_transposed_views_with_gaps():
    pairs, triples = tensor(4, 3, 64)[:, :2].mT, tensor(4, 4, 64)[:, :3].mT
    matrix, too_large = (tensor(1 << 17).as_strided((1, 64, 2 * n), (1, 1, 80)) for n in (8, 512))
    on_ai_cpu = [kernels(A2, "fill_", each).endswith("*") for each in (pairs, triples, matrix, too_large)]
    assert on_ai_cpu == [False, True, False, True]


def test_the_950_packs_many_short_rows_before_it_joins_them():
    joined = [kernels(A950, "cat", list(tensor(rows, 32).chunk(2, 1)), 1) for rows in (64, 1 << 16)]
    assert joined == ["ConcatD", "Slice Slice ConcatD"]


def test_what_torch_npu_refuses():
    eight_bit = FLOAT.to(torch.float8_e5m2)
    assert [cost(chip, "copy_", eight_bit, FLOAT).supported for chip in (A2, A950)] == [False, True]
    assert not cost(A2, "roll", FLOAT.double()).supported
    assert not cost(A2, "masked_fill", FLOAT.byte(), MASK).supported
    assert not cost(A2, "zero_", tensor(*[2] * 9)).supported


def test_an_empty_call_is_free():
    assert cost(A2, "copy_", BRAIN[:0].T, FLOAT[:0].T).modelled_us(A2) == 0


def test_promotion_is_pytorchs():
    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    for first, second in itertools.product(names, repeat=2):
        expected = torch.promote_types(getattr(torch, first), getattr(torch, second))
        assert getattr(torch, costs.promoted(first, second)) == expected
