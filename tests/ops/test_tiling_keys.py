import itertools
import math
import re
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ascend_kernels as ak
from adamw_reference import as_lists, coded_member, member
from ascend_kernels import _C
from ascend_kernels._tiling import (
    adamw,
    assign,
    assign_lerp,
    assign_mul,
    assign_sub,
    cast,
    chips,
    masked_fill,
    planner,
    roll,
    steps,
)
from ascend_kernels._tiling.job import View
from targets import A2, ASCEND_950
from tensors import ALL, BASE, FLOATS, INTEGERS, ONE_OF_EACH_WIDTH, make

MEANINGS = {
    "assign": assign.KEYS,
    "adamw": adamw.KERNEL.keys,
    "adamw_8bit": adamw.KERNEL.keys,
    "assign_lerp": assign_lerp.KERNEL.keys,
    "assign_mul": assign_mul.KERNEL.keys,
    "assign_sub": assign_sub.KEYS,
    "cast": cast.KEYS,
    "masked_fill": masked_fill.KEYS,
    "roll": roll.KEYS,
}

# An example of each class, for int32 on 64 cores with 256 KiB of buffer.
ROLL_CLASSES = {
    50000: ((1247, 9), (3, 1), (0, 1)),
    50001: ((200, 3, 4), (1, 2), (0, 1)),
    10000: ((48974125,), (12578,), (0,)),
    20000: ((7, 5, 9, 17, 21, 34, 41), (2, 3, 4), (1, 3, 5)),
    30000: ((17, 64), (3,), (0,)),
    30001: ((33, 54, 271), (2, 1, 4), (0, 1, 2)),
    40000: ((48, 4, 48, 384), (-6,), (0,)),
}
SMALLER = {10000: (48974,), 20000: (4, 5, 4, 5, 2, 34, 41), 40000: (8, 4, 48, 384)}


def _calls():
    for dtype in ONE_OF_EACH_WIDTH:
        yield "assign", make((9,), dtype), make((9,), dtype, seed=1)
        yield "assign", make((9,), dtype), make((1,), dtype, seed=1)
    for dtype in FLOATS + INTEGERS:
        yield "assign_sub", torch.arange(9).to(dtype), 2
    for dtype in FLOATS:
        yield "assign_lerp", torch.arange(9).to(dtype), torch.ones(9), 0.5
        yield "assign_mul", torch.arange(9).to(dtype), 0.5
    for source, dtype in itertools.product(ALL[:-3], repeat=2):
        yield "cast", torch.arange(9).to(source), dtype
    for dtype in ALL:
        yield "masked_fill", make((9,), dtype), make((9,), torch.bool), 1
    for key, (shape, shifts, dims) in ROLL_CLASSES.items():
        yield "roll", make(SMALLER.get(key, shape), torch.int32), shifts, dims


def test_every_key_is_reached():
    reached = {kernel: set() for kernel in MEANINGS}
    for target, (op, *args) in itertools.product([A2, ASCEND_950], _calls()):
        target.check(op, *args)
        with target.active() as run:
            getattr(ak, op)(*args)
        (launch,) = run.launches
        reached[launch.kernel].add(launch.tiling_key)
    for target, dtype in itertools.product([A2, ASCEND_950], FLOATS):
        with target.active() as run:
            ak.foreach_adamw(*as_lists([member((9,), (dtype,) * 3)]), lr=0.5)
            ak.foreach_adamw_8bit(*as_lists([coded_member((9,), dtype)]), lr=0.5)
        for launch in run.launches:
            reached[launch.kernel].add(launch.tiling_key)
    assert reached == {
        kernel: {key for own, keys, _ in _C.ENTRIES.values() if own == kernel for key in keys}
        for kernel in MEANINGS
    }
    reached["roll"].add(roll.EMPTY_KEY)
    assert reached == {kernel: set(keys) for kernel, keys in MEANINGS.items()}


def test_the_table_of_steps_is_the_kernels():
    header = Path(__file__).parents[2].joinpath("ascend_kernels/common/steps.h").read_text()
    common, wide = (
        set(re.findall(r"\bX\(([A-Z]\w+)", part)) for part in header.split("#define AK_WIDE_STEPS")
    )
    assert {name for name, step in steps.STEPS.items() if not step.wide} == common
    assert {name for name, step in steps.STEPS.items() if step.wide} == wide


def test_the_keys_are_those_of_ops_math():
    def key(op, *args):
        with A2.active() as run:
            op(*args)
        return run.launches[0].tiling_key

    one, mask = torch.ones(4), torch.ones(4, dtype=torch.bool)
    by_width = [torch.int8, torch.half, torch.float, torch.long]
    assert [key(ak.assign, one.to(d, copy=True), one.to(d)) for d in by_width] == [1, 2, 4, 8]
    assert [key(ak.assign, one.to(d, copy=True), 3) for d in by_width] == [11, 12, 14, 18]
    # fp16, bf16, fp32, int8, uint8, int16, int32, int64, bool
    assert [key(ak.assign_sub, one.to(d, copy=True), 1) for d in BASE[:-1]] == [
        101,
        102,
        103,
        104,
        107,
        108,
        105,
        106,
    ]
    assert [key(ak.masked_fill, one.to(d), mask, 1) for d in BASE] == [1, 27, 0, 2, 4, 6, 3, 9, 12]
    assert {key(ak.cast, one.to(a), b) for a, b in itertools.product(BASE, repeat=2)} <= set(range(1, 9))


def _roll_plan(shape, shifts, dims):
    x = View(shape, torch.empty(shape, device="meta").stride(), "int32", 4)
    totals = [dict(zip(dims, shifts, strict=True)).get(dim, 0) for dim in range(len(shape))]
    chip = chips.of_device("Ascend950", 64)._replace(buffer_bytes=256 << 10)
    return planner.plan(roll.job(x, x, totals, False, chip), chip)


@pytest.mark.parametrize("key", ROLL_CLASSES)
def test_the_classes_of_roll(key):
    assert _roll_plan(*ROLL_CLASSES[key]).key == key


@given(
    st.lists(st.tuples(st.sampled_from([2, 3, 8, 33, 256, 5000]), st.integers(0, 1)), min_size=2, max_size=4)
)
def test_a_roll_key_names_what_its_plan_does(dims):
    shape, shifts = zip(*dims, (70, 1), strict=True)
    plan = _roll_plan(shape[::-1], shifts[::-1], range(len(shape)))
    gathers = any(step.op == "Gather" for step in getattr(plan.tiling, "steps", ()))
    assert gathers == (plan.key in (50000, 50001))
    row = (
        math.prod(size for size, _ in itertools.takewhile(lambda dim: not dim[1], dims))
        if not shifts[0]
        else shape[0]
    )
    assert (math.prod(plan.tile) < row) == (plan.key == 40000)


def test_keys_select_dense_entries_with_few_arguments():
    def entry(op, *args):
        with A2.active() as run:
            op(*args)
        assert run.launches[0].argument_bytes <= 128
        return run.launches[0].entry

    x, mask = torch.ones(2, 8, 4).transpose(0, 1), torch.ones(9, dtype=torch.bool)
    entries = [entry(ak.cast, x.to(a), b) for a, b in itertools.permutations(FLOATS, 2)]
    entries += [
        entry(ak.assign_sub, x.to(a, copy=True), x.to(b)) for a, b in itertools.product(FLOATS, repeat=2)
    ]
    entries += [entry(ak.masked_fill_, make((9,), dtype), mask, 1) for dtype in ONE_OF_EACH_WIDTH]
    entries += [entry(ak.assign, x.clone(), x), entry(ak.assign, x, 1), entry(ak.roll, torch.ones(9), 1)]
    assert len(set(entries)) == len(entries)


def test_an_empty_call_launches_nothing():
    x = torch.zeros(3, 0)
    with A2.active() as run:
        ak.roll(x, 1, 0)
        ak.assign(x, 1)
        ak.cast(x, torch.half)
    assert run.launches == []


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda plan: plan._replace(key=5), "no tiling key 5"),
        (lambda plan: plan._replace(block_dim=0), "'block_dim'"),
        (
            lambda plan: plan._replace(tiling=plan.tiling._replace(tile_count=2**32)),
            "'tile_count' cannot hold",
        ),
        (lambda plan: plan._replace(entry="assign_strided"), "'steps' cannot hold"),
        (lambda plan: plan._replace(entry="assign_twice"), "no entry 'assign_twice'"),
    ],
)
def test_the_binding_refuses_a_plan_that_no_kernel_could_run(spoil, message):
    x = View((100,), (1,), "float32", 4)
    plan = planner.plan(assign.job(x, x._replace(negate=True), A2.chip), A2.chip)
    with pytest.raises(ValueError, match=message):
        _C.Plan(spoil(plan))
