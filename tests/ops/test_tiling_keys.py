import itertools
import re
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _C
from ascend_kernels._tiling import assign, assign_sub, cast, chips, dtypes, masked_fill, planner, roll
from ascend_kernels._tiling.job import View
from targets import A2, ASCEND_950
from tensors import ALL, BASE, FLOATS, INTEGERS, ONE_OF_EACH_WIDTH, make

MEANINGS = {
    "assign": assign.KEYS,
    "assign_sub": assign_sub.KEYS,
    "cast": cast.KEYS,
    "masked_fill": masked_fill.KEYS,
    "roll": roll.KEYS,
}

# ops-math's example of each class, for int32 on 64 cores with 256 KiB of buffer.
ROLL_CLASSES = {
    50000: ((1247, 9), (3, 1), (0, 1)),
    50001: ((2, 3, 4), (1, 2), (0, 1)),
    10000: ((48974125,), (12578,), (0,)),
    20000: ((7, 5, 9, 17, 21, 34, 41), (2, 3, 4), (1, 3, 5)),
    30000: ((17, 64), (3,), (0,)),
    30001: ((33, 54, 71), (2, 1, 4), (0, 1, 2)),
    40000: ((48, 4, 48, 384), (-6,), (0,)),
}
SMALLER = {10000: (48974,), 20000: (2, 5, 2, 5, 2, 34, 41), 40000: (8, 4, 48, 384)}


def _calls():
    for dtype in ONE_OF_EACH_WIDTH:
        yield "assign", make((9,), dtype), make((9,), dtype, seed=1)
        yield "assign", make((9,), dtype), make((1,), dtype, seed=1)
    for dtype in FLOATS + INTEGERS:
        yield "assign_sub", torch.arange(9).to(dtype), 2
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
    assert reached == {
        kernel: {key for own, keys, _ in _C.ENTRIES.values() if own == kernel for key in keys}
        for kernel in MEANINGS
    }
    reached["roll"].add(roll.EMPTY_KEY)
    assert reached == {kernel: set(keys) for kernel, keys in MEANINGS.items()}


def test_every_step_is_reached_by_some_plan():
    steps = Path(__file__).parents[2].joinpath("ascend_kernels/common/steps.h").read_text()
    jobs = []
    for chip, source, dtype in itertools.product(
        [A2.chip, ASCEND_950.chip], dtypes.CASTABLE, dtypes.CASTABLE
    ):
        x, y = (View((64, 64), (64, 1), name, dtypes.WIDTH[name]) for name in (source, dtype))
        jobs.append(cast.job(x, y, chip))
    for dtype in ("int32", "float32"):
        y = View((64, 64), (64, 1), dtype, 4)
        jobs += [
            assign_sub.job(y, y._replace(strides=each), True, ASCEND_950.chip)
            for each in [(1, 64), (1, 0), (0, 1)]
        ]
    z = View((64, 4), (4, 1), "complex64", 8)
    jobs += [
        assign.job(z, z._replace(conjugate=c, negate=n), ASCEND_950.chip) for c, n in [(0, 1), (1, 0), (1, 1)]
    ]
    jobs.append(masked_fill.job(z, z._replace(dtype="bool", width=1), None, z, True, ASCEND_950.chip))
    jobs.append(roll.job(z, z, [0, 1], True, A2.chip))
    reached = {step.op for job in jobs for step in planner.plan(job, A2.chip).tiling.steps}
    assert reached == set(re.findall(r"\bX\(([A-Z]\w+)", steps))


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


@pytest.mark.parametrize("key", ROLL_CLASSES)
def test_the_classes_of_roll(key):
    shape, shifts, dims = ROLL_CLASSES[key]
    x = View(shape, torch.empty(shape, device="meta").stride(), "int32", 4)
    totals = [dict(zip(dims, shifts, strict=True)).get(dim, 0) for dim in range(len(shape))]
    chip = chips.of_device("Ascend950", 64)._replace(buffer_bytes=256 << 10)
    assert roll.job(x, x, totals, False, chip).key == key


def test_an_empty_call_launches_nothing():
    x = torch.zeros(3, 0)
    with A2.active() as run:
        ak.roll(x, 1, 0)
        ak.assign(x, 1)
        ak.cast(x, torch.half)
    assert run.launches == []


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("key", 5, "no tiling key 5"),
        ("members", 2**32, "'members' cannot hold"),
        ("block_dim", 0, "'block_dim'"),
    ],
)
def test_the_binding_refuses_a_plan_that_no_kernel_could_run(field, value, message):
    x = View((100,), (1,), "float32", 4)
    plan = planner.plan(assign.job(x, x, A2.chip), A2.chip)
    with pytest.raises(ValueError, match=message):
        _C.Plan(plan._replace(**{field: value}))
