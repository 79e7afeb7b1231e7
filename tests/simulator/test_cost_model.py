"""The cost model gives the errors that the docs publish, and responds to what it says it does."""

import csv
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _C
from ascend_kernels._runtime.estimate import estimate, floor_us, plain_launch_us
from ascend_kernels._runtime.simulate import Simulation
from ascend_kernels._tiling import chips
from simulator import cost_model_check as check
from simulator.kernel_library import launch

A2 = chips.find("Ascend910B2")
BOTH = pytest.mark.parametrize("chip", [A2, chips.find("Ascend950PR_9579")], ids=["A2", "950"])


@pytest.fixture(scope="module")
def comparisons():
    return [*check.built_ins(), *check.samples()]


def test_the_model_keeps_the_times_behind_its_published_errors(comparisons):
    with open(Path(__file__).with_name("modelled_times.csv")) as file:
        recorded = {row["case"]: row for row in csv.DictReader(file)}
    for each in comparisons:
        published = float(recorded[each.case][each.chip])
        # Compilers differ a little in their basic blocks, and add 0 is nothing else.
        tolerance = 0.15 if each.case.startswith("add 0") else 0.04
        assert each.modelled_us == pytest.approx(published, rel=tolerance), each


@pytest.mark.parametrize("chip", ["A2", "950"])
def test_the_error_on_elementwise_built_ins(comparisons, chip):
    def errors(*kinds):
        return check.summary(each for each in comparisons if each.chip == chip and each.kind in kinds)

    assert errors(check.SAME_SHAPE, check.BROADCAST)[1] <= 0.10
    assert abs(errors(check.SAME_SHAPE, check.LARGE)[2]) <= 0.25


def maximum(chip, elements, **spoilt):
    record = check.elementwise(chip, "maximum", "float32", f"{elements} {elements}", **spoilt)
    return record, record.sustained_us / floor_us(chip, 12 * elements)


@BOTH
def test_one_buffer_or_more_scalar_work_breaks_the_bound_that_a_good_kernel_meets(chip):
    good, ratio = maximum(chip, 1 << 23)
    assert ratio <= 1.05
    assert maximum(chip, 1 << 23, buffers=1)[1] > 1.05
    busy, ratio = maximum(chip, 1 << 23, idle_steps=2000)
    assert ratio > 1.05
    assert busy.scalar_instructions > good.scalar_instructions + 2000


@BOTH
@pytest.mark.parametrize("elements", [1 << 18, 1 << 22, 1 << 27])
def test_a_built_in_is_costed_as_a_good_dense_kernel(chip, elements):
    record, _ = maximum(chip, elements)
    assert plain_launch_us(chip, 12 * elements) == pytest.approx(record.sustained_us, rel=0.1)


def test_arguments_cost_time():
    def start_us(words):
        return launch("sound_kernels.cpp", "copy_bytes", A2, [512, 0, 1024, 0, 32] + [0] * words).modelled_us

    assert start_us(300) > start_us(0) + 2


def zeros(*shape, dtype=torch.half):
    return torch.zeros(shape, dtype=dtype)


CALLS = {
    "tiny": lambda: ak.assign(zeros(5), zeros(5)),
    "fill": lambda: ak.assign(zeros(1 << 22), 1),
    "cast": lambda: ak.cast(zeros(1 << 22), torch.float),
    "transpose": lambda: ak.assign(zeros(1000, 2048), zeros(2048, 1000).T),
    "broadcast": lambda: ak.masked_fill(zeros(16, 300, 700), zeros(300, 700, dtype=torch.bool), 1),
    "in_place": lambda: ak.assign_sub(zeros(3000, 1000), zeros(3000, 1)),
    "roll": lambda: ak.roll(zeros(16, 56, 56, 96), (3, 3), (1, 2)),
    "past_l2": lambda: ak.dequantize_4bit(
        zeros(1 << 22, 1, dtype=torch.uint8),
        zeros(1 << 17, dtype=torch.float),
        64,
        "nf4",
        [1 << 23],
        torch.half,
    ),
    "list": lambda: ak.foreach_assign(*[[zeros(9000 * n) for n in range(1, 30)] for _ in range(2)]),
}


def simulated(monkeypatch, chip, name):
    plans, run_launch = [], Simulation.launch
    monkeypatch.setattr(
        Simulation, "launch", lambda self, *args: plans.append(args[0].plan) or run_launch(self, *args)
    )
    with ak.simulate(chip) as run:
        CALLS[name]()
    return plans[0], run.launches[0]


# With two cores and a small L2, each core's run is long enough to be extrapolated, and overflows L2.
@pytest.mark.parametrize("cores", [48, 2])
@pytest.mark.parametrize("name", CALLS)
def test_the_estimate_agrees_with_the_simulation(monkeypatch, name, cores):
    chip = A2._replace(
        cores=cores, l2_bytes=cores << 21, hbm_bytes_per_us=cores * 37500, tile_bytes=cores << 10
    )
    plan, record = simulated(monkeypatch, chip, name)
    quick = estimate(plan, chip)
    for field in "kernel", "entry", "tiling_key", "cores", "argument_bytes", "bytes_written":
        assert getattr(quick, field) == getattr(record, field)
    for field in "bytes_read", "modelled_us", "sustained_us":
        assert getattr(quick, field) == pytest.approx(getattr(record, field), rel=0.1), field
    assert quick.scalar_instructions == pytest.approx(record.per_core[0].scalar_instructions, rel=0.25)


@BOTH
@pytest.mark.parametrize("name", CALLS)
def test_a_record_is_consistent(monkeypatch, chip, name):
    _, record = simulated(monkeypatch, chip, name)
    assert record.argument_bytes <= _C.ENTRIES[record.entry][2]
    assert 0 < record.code_bytes <= 4 * record.scalar_instructions
    assert record.sustained_us > record.modelled_us > record.launch_us
    assert record.sustained_us > (record.bytes_read + record.bytes_written) / chip.hbm_bytes_per_us
    assert simulated(monkeypatch, chip, name)[1] == record


def add(buffers):
    x, y = torch.arange(64 * 1024).remainder(1000).half(), torch.ones(64 * 1024).half()
    z = torch.empty_like(x)
    arguments = [x, y, z, 16, 4096, 4096, buffers, False, False]
    record = launch("sound_kernels.cpp", "add", A2, arguments, written=[z], cores=3)
    assert z.equal(x + y)
    return record


def test_work_is_counted_for_each_core():
    record = add(buffers=1)
    assert (record.bytes_read, record.bytes_written) == (4 * 64 * 1024, 2 * 64 * 1024)
    assert [core[:4] for core in record.per_core] == [(n * 16384, n * 8192, 3 * n, n) for n in (6, 5, 5)]
    assert record.modelled_us == record.launch_us + record.per_core[0].elapsed_us


def test_pipes_overlap_only_as_far_as_the_queues_allow():
    single, double = add(buffers=1).per_core[0], add(buffers=2).per_core[0]
    assert single.elapsed_us >= single.load_us + single.vector_us
    assert double.load_us < double.elapsed_us < 0.75 * single.elapsed_us


def test_alignment_is_judged_within_the_allocation():
    """The device aligns allocations to a line, wherever the host's happen to lie."""

    def load_us(x):
        y = torch.empty(2048, dtype=torch.uint8)
        record = launch("sound_kernels.cpp", "copy_bytes", A2, [x, 0, y, 0, 2048], written=[y])
        return record.per_core[0].load_us

    storage = torch.zeros(4096, dtype=torch.uint8)
    moved = torch.from_numpy(storage.numpy()[32:])
    assert load_us(storage) == load_us(moved) == load_us(storage[512:]) < load_us(storage[32:])
