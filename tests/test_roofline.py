"""Targets on the chips. Counts and the cost model are deterministic, so nothing here is timed."""

import pytest
import torch

import ascend_kernels as ak
from counted import BEYOND_TARGET, count
from workloads import WORKLOADS, Workload, resnet50_shapes

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


def blank(*shape, dtype=f32):
    return torch.zeros(shape, dtype=dtype)


def call(name, op, operands, *args, **kwargs):
    return Workload(name, operands, lambda *tensors: op(*tensors, *args, **kwargs), None, op is not ak.assign)


# The workloads' kinds of call, at other shapes.
RELATIVES = [
    call("swin_base", ak.roll, lambda: [blank(8, 96, 96, 128, dtype=bf16)], (-6, -6), (1, 2)),
    call("swin_tiny_windows", ak.roll, lambda: [blank(64, 7, 7, 768, dtype=f16)], (3, 3), (1, 2)),
    call("video_swin", ak.roll, lambda: [blank(2, 16, 56, 56, 96, dtype=f16)], (-4, -3, -3), (1, 2, 3)),
    call("long_labels", ak.roll, lambda: [blank(5, 300001, dtype=torch.int64)], -1, 1, fill=-100),
    call(
        "odd_causal_mask",
        ak.masked_fill,
        lambda: [blank(3, 14, 333, 333, dtype=f16), blank(333, 333, dtype=torch.bool)],
        -1.0,
    ),
    call(
        "long_causal_mask",
        ak.masked_fill,
        lambda: [blank(1, 4, 2048, 2048, dtype=bf16), blank(2048, 2048, dtype=torch.bool)],
        -1.0,
    ),
    call(
        "odd_padding_mask",
        ak.masked_fill_,
        lambda: [blank(5, 12, 197, 197), blank(5, 1, 1, 197, dtype=torch.bool)],
        -1.0,
    ),
    call(
        "narrow_rows",
        ak.masked_fill_,
        lambda: [blank(9001, 768, dtype=bf16), blank(9001, 1, dtype=torch.bool)],
        0,
    ),
    call("wide_transpose", ak.assign, lambda: [blank(768, 3001, dtype=bf16), blank(3001, 768).T]),
    call("half_transpose", ak.assign, lambda: [blank(3080, 1024, dtype=f16), blank(1024, 3080, dtype=f16).T]),
    call(
        "kv_heads",
        ak.assign,
        lambda: [blank(8, 32, 1024, 128, dtype=f16)[:, :, :300], blank(8, 32, 300, 128, dtype=f16)],
    ),
    call("odd_row_max", ak.assign_sub, lambda: [blank(123, 50257), blank(123, 1)]),
    call("vit_row_max", ak.assign_sub, lambda: [blank(20000, 197), blank(20000, 1)]),
    call(
        "bf16_step",
        ak.assign_sub,
        lambda: [blank(5000001, dtype=bf16), blank(5000001, dtype=bf16)],
        alpha=0.1,
    ),
]


@pytest.mark.parametrize("workload", WORKLOADS + RELATIVES, ids=lambda workload: workload.name)
def test_launches_traffic_balance_and_roofline(workload):
    for counts in count(workload):
        assert counts.launches == (3 if workload.name.startswith("model_") else 1)
        assert counts.traffic <= 1.10
        if counts.minimum_bytes >= 8 << 20:
            assert counts.balance <= 1.15
            assert counts.over_floor <= 2


@pytest.mark.parametrize("workload", BEYOND_TARGET, ids=lambda workload: workload.name)
def test_calls_that_miss_the_roofline_still_take_one_pass(workload):
    for counts in count(workload):
        assert (counts.launches, counts.traffic <= 1.10, counts.balance <= 1.15) == (1, True, True)


def test_the_model_is_resnet50():
    shapes = resnet50_shapes()
    assert (len(shapes), sum(torch.Size(shape).numel() for shape in shapes)) == (161, 25_557_032)


def test_a_small_tensor_starts_few_cores():
    with ak.simulate("Ascend910B2") as run:
        ak.roll(blank(64), 1, 0)
        ak.roll(blank(16384), 1, 0)
    assert [launch.cores for launch in run.launches] == [1, 8]
