"""Targets on the chips. Counts and the cost model are deterministic, so nothing here is timed."""

import functools
import statistics

import pytest
import torch
from torch.utils._pytree import tree_map

import ascend_kernels as ak
from ascend_kernels._runtime.estimate import estimate
from ascend_kernels._tiling.plan import DenseTiling
from counted import CHIPS, estimated, estimated_row, simulated_row
from layouts import layouts
from workloads import CLIFFS, DENSE, OPTIMISER, TRAINING, WORKLOADS, Workload, at_scale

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
    call("rotate_half", ak.roll, lambda: [blank(4, 12, 1024, 64, dtype=bf16)], 32, -1),
    call("short_row_max", ak.assign_sub, lambda: [blank(500000, 10, dtype=f16), blank(500000, 1, dtype=f16)]),
    call("int64_alpha", ak.assign_sub, lambda: [blank(10**6, dtype=torch.int64) for _ in range(2)], alpha=3),
]

ROWS = {row.name: row for row in WORKLOADS + DENSE + CLIFFS + TRAINING + RELATIVES}

# The most that each row may take, as its sustained time over the floor, on A2 and on the 950. The
# targets are 1.1 from 32 MiB up and for the dense rows, and 1.25 for the other workloads.
BOUNDS = {
    "swin_early": (1.08, 1.07),
    "swin_late": (1.17, 1.13),
    "label_shift": (0.97, 1.01),
    "mamba_state": (1.49, 1.25),
    "flat_roll": (1.01, 1.01),
    "causal_mask": (1.1, 1.1),
    "padding_mask": (1.03, 1.03),
    "moe_groups": (1.03, 1.01),
    "dropped_tokens": (1.06, 1.02),
    "embedding_rows": (1.07, 1.1),
    "plain_copy": (1.02, 1.02),
    "master_weights": (1.01, 1.01),
    "transposed_cast": (1.06, 1.07),
    "kv_cache": (1.04, 1.05),
    "logits_cast": (1.02, 1.02),
    "plain_sub": (1.01, 1.01),
    "sgd_step": (1.02, 1.02),
    "row_max": (1.03, 1.04),
    "model_sync": (1.1, 1.06),
    "model_step": (1.04, 1.04),
    "assign_64k": (0.45, 0.55),
    "cast_64k": (0.51, 0.62),
    "assign_sub_64k": (0.56, 0.72),
    "masked_fill_64k": (0.58, 0.63),
    "assign_1m": (0.91, 0.91),
    "cast_1m": (0.96, 1.01),
    "assign_sub_1m": (0.97, 1.02),
    "masked_fill_1m": (1.01, 0.95),
    "zero_alternate": (4.54, 5.28),
    "zero_channel": (6.14, 7.08),
    "zero_column": (2.39, 2.79),
    "rope_assign": (4.6, 5.22),
    "rope_sub": (4.16, 4.7),
    "upsample": (8.58, 9.68),
    "rows_of_2": (2.56, 3.0),
    "rows_of_8": (1.92, 1.95),
    "stack_columns": (10.51, 12.39),
    "permuted_roll": (2.05, 2.08),
    "from_float64": (3.14, 4.13),
    "to_float8": (2.73, 1.14),
    "moving_average": (1.02, 1.02),
    "stochastic_cast": (1.2, 1.25),
    "swin_base": (1.04, 1.06),
    "swin_tiny_windows": (1.17, 1.2),
    "video_swin": (1.08, 1.05),
    "long_labels": (1.03, 1.03),
    "odd_causal_mask": (1.23, 1.19),
    "long_causal_mask": (1.08, 1.05),
    "odd_padding_mask": (1.28, 1.25),
    "narrow_rows": (1.17, 1.19),
    "wide_transpose": (1.4, 1.61),
    "half_transpose": (1.31, 1.32),
    "kv_heads": (1.04, 1.06),
    "odd_row_max": (1.05, 1.05),
    "vit_row_max": (1.23, 1.17),
    "bf16_step": (1.05, 1.06),
    "rotate_half": (1.2, 1.14),
    "short_row_max": (1.43, 1.15),
    "int64_alpha": (1.69, 1.09),
}

BOTH = pytest.mark.parametrize("chip", CHIPS, ids=["A2", "950"])


def bound(name, chip):
    return BOUNDS[name][CHIPS.index(chip)]


@BOTH
@pytest.mark.parametrize("name", ROWS)
def test_each_row_keeps_its_bound(name, chip):
    row = ROWS[name]
    if row in WORKLOADS:
        with torch.device("meta"):
            operands = row.operands()
        operands = tree_map(lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype), operands)
        outcome = simulated_row(row, chip, operands)
    else:
        outcome = estimated_row(row, chip)
    [launch] = outcome.launches
    assert outcome.over_floor <= bound(name, chip)
    assert launch.sustained_us > outcome.minimum_bytes / chip.hbm_bytes_per_us
    # rope_sub reads through the gaps of its destination.
    assert outcome.traffic <= (1.34 if name == "rope_sub" else 1.1)
    if row in CLIFFS:
        elements = launch.bytes_written / 4  # or more
        assert max(core.copies for core in launch.per_core) * launch.cores < elements / 10


@BOTH
@pytest.mark.parametrize("name", ["plain_copy", "plain_sub", "sgd_step", "moe_groups", "kv_cache", "row_max"])
def test_a_row_without_double_buffering_breaks_its_bound(name, chip):
    outcome = estimated_row(ROWS[name], chip)
    [plan] = outcome.plans
    if isinstance(plan.tiling, DenseTiling):
        tiling = plan.tiling._replace(buffers=1)
    else:
        single = [access._replace(buffers=min(access.buffers, 1)) for access in plan.tiling.accesses]
        tiling = plan.tiling._replace(accesses=tuple(single))
    spoilt = outcome._replace(launches=[estimate(plan._replace(tiling=tiling), chip)])
    assert spoilt.over_floor > bound(name, chip)


@pytest.fixture(scope="module")
def from_models():
    return [estimated(layout.call, chip) for layout in layouts() for chip in CHIPS]


def test_layouts_from_real_models_are_near_the_floor(from_models):
    tenths = statistics.quantiles([outcome.over_floor for outcome in from_models], n=10)
    assert tenths[4] <= 1.1
    assert tenths[8] <= 1.55


def test_a_launch_of_over_10_us_has_all_the_cores(from_models):
    for outcome in [*from_models, *(estimated_row(row, chip) for row in ROWS.values() for chip in CHIPS)]:
        [launch] = outcome.launches
        assert launch.sustained_us <= 10 or launch.cores == outcome.chip.cores, outcome.plans


def test_a_usual_launch_fits_the_instruction_cache_and_the_quick_copy_of_arguments(from_models):
    assert max(outcome.launches[0].code_bytes for outcome in from_models) <= 16 << 10
    assert max(outcome.launches[0].argument_bytes for outcome in from_models) <= 1024


@BOTH
def test_only_what_is_just_read_by_a_launch_too_large_for_l2_bypasses_it(chip):
    def bypassing(op, megabytes):
        tensors = [torch.empty(megabytes << 20, dtype=torch.uint8, device="meta").view(f32) for _ in range(2)]
        return estimated(lambda: op(*tensors), chip).plans[0].tiling.bypass_l2

    assert bypassing(ak.assign, 32) == bypassing(ak.assign_sub, 32) == 0
    assert bypassing(ak.assign, 256) == bypassing(ak.assign_sub, 256) == 0b10


@BOTH
@pytest.mark.parametrize("dtype", [f32, torch.int64], ids=["dense", "strided"])
def test_a_small_launch_ends_on_no_scrap_of_a_tile(chip, dtype):
    for length in range(1000, 300000, 7919):
        x = torch.empty(length, dtype=f16, device="meta")
        [plan] = estimated(functools.partial(ak.cast, x, dtype), chip).plans
        granules, longer_cores, granule = plan.tiling.split
        longest_share = min(length, (granules + bool(longer_cores)) * granule)
        assert (longest_share - 1) % plan.tile[0] + 1 >= min(longest_share, plan.tile[0] // 3), length


@BOTH
@pytest.mark.parametrize(
    ("kind", "most"),
    list(zip(OPTIMISER, [(1.1, 1.1), (1.15, 1.3), (1.1, 1.1)], strict=True)),
    ids=["fp32", "bf16", "clip"],
)
def test_the_optimiser_is_near_the_floor_for_a_whole_model(kind, most, chip):
    outcome = estimated_row(at_scale(kind, 1), chip)
    assert 0.95 < outcome.over_floor <= most[chip.all_lanes]
    assert len(outcome.launches) <= 4


def block_casts(count):
    """For each: the call, and the most time over the floor on A2 and on the 950."""

    def meta(length, dtype=f32):
        return torch.empty(length, dtype=dtype, device="meta")

    packed, codes, code = meta(count // 2, torch.uint8), meta(count, torch.uint8), meta(256)
    scales, few_scales, x, wide = meta(count // 64), meta(count // 256), meta(count, bf16), meta(count)
    yield lambda: ak.dequantize_4bit(packed, scales, 64, "nf4", [count], bf16), 1.7, 1.2
    yield lambda: ak.quantize_4bit(x, 64, "nf4", torch.uint8), 3.5, 3.5
    yield lambda: ak.dequantize_blockwise(codes, few_scales, code, 256, f32), 1.2, 1.2
    yield lambda: ak.quantize_blockwise(wide, code, 256), 7, 7


@BOTH
@pytest.mark.parametrize("count", [16_000_000, 18944 * 3584, 1 << 29])
def test_the_block_casts_are_near_the_floor(count, chip):
    for call, on_a2, on_950 in block_casts(count):
        outcome = estimated(call, chip)
        assert len(outcome.launches) == 1
        assert 0.95 < outcome.over_floor <= (on_950 if chip.all_lanes else on_a2), outcome.plans


@BOTH
@pytest.mark.parametrize(("width", "layers"), [(384, 8), (512, 12), (768, 10)], ids=["30M", "60M", "100M"])
def test_the_bfloat16_step_of_a_small_model_is_near_the_floor(width, layers, chip):
    layer = [(width, width)] * 4 + [(4 * width, width)] * 2 + [(width,)] * 2
    shapes = [(40000, width), *layer * layers]
    lists = [[torch.empty(shape, dtype=bf16, device="meta") for shape in shapes] for _ in range(4)]
    steps = [torch.empty((), device="meta") for _ in shapes]
    outcome = estimated(lambda: ak.foreach_adamw(*lists, steps, lr=1e-3, rounding_seed=0), chip)
    assert 0.95 < outcome.over_floor <= 1.4


def test_a_small_tensor_starts_few_cores():
    with ak.simulate("Ascend910B2") as run:
        ak.roll(blank(64), 1, 0)
        ak.roll(blank(16384), 1, 0)
    assert [launch.cores for launch in run.launches] == [1, 8]


@BOTH
@pytest.mark.parametrize("members", [2, 16, 17])
def test_a_short_list_passes_few_arguments(chip, members):
    refs, values = [blank(100) for _ in range(members)], [torch.randn(100) for _ in range(members)]
    with ak.simulate(chip) as run:
        ak.foreach_assign_sub(refs, values)
    [launch] = run.launches
    assert (launch.argument_bytes <= 512) == (members <= 16)
    assert torch.equal(torch.stack(refs), -torch.stack(values))
