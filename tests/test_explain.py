"""`explain` prints what a launch really does, for any ordinary way of writing its arguments."""

import re
import shlex
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _cli
from ascend_kernels._cli import explain
from ascend_kernels._runtime.simulate import Simulation
from ascend_kernels._tiling import planner


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = _cli.main(["explain", *shlex.split(line)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def rows(run):
    def rows(line):
        status, out, err = run(line)
        assert (status, err) == (0, "")
        return dict(re.findall(r"^  ([\w-]+) +(.*)", out, re.M))

    return rows


def numbers(text):
    return [float(found.replace(",", "")) for found in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def half(*shape):
    return torch.ones(shape, dtype=torch.half)


def mask(*shape):
    return torch.ones(shape, dtype=torch.bool)


# The command, the same call in Python, and the least bytes that it must read and write.
CALLS = [
    ("assign 300x500", lambda: ak.assign(half(300, 500), half(300, 500)), 300_000, 300_000),
    ("assign 300x500 500", lambda: ak.assign(half(300, 500), half(500)), 1000, 300_000),
    ("assign 300x500 --value 2", lambda: ak.assign(half(300, 500), 2), 0, 300_000),
    ("assign 9000 --dtype int8,fp16", lambda: ak.assign(half(9000).char(), half(9000)), 18_000, 9000),
    (
        "assign 30x50 --strides 64,1 1,30",
        lambda: ak.assign(half(30, 64)[:, :50], half(50, 30).t()),
        3000,
        3000,
    ),
    (
        "assign_lerp 90000 --dtype fp32,bf16 --weight 0.01",
        lambda: ak.assign_lerp(torch.ones(90000), half(90000).bfloat16(), 0.01),
        540_000,
        360_000,
    ),
    (
        "assign_sub 90000 --dtype bf16,fp32 --alpha -1e-3",
        lambda: ak.assign_sub(half(90000).bfloat16(), torch.ones(90000), alpha=-1e-3),
        540_000,
        180_000,
    ),
    ("cast 5000 --to int64", lambda: ak.cast(half(5000), torch.long), 10_000, 40_000),
    ("cast 5000 --strides 3 --to fp32", lambda: ak.cast(half(15000)[::3], torch.float), 10_000, 20_000),
    (
        "masked_fill 4x8x64 4x1x64 --value -inf --invert",
        lambda: ak.masked_fill(half(4, 8, 64), mask(4, 1, 64), -torch.inf, invert=True),
        4096 + 256,
        4096,
    ),
    ("masked_fill_ 700 700 '()'", lambda: ak.masked_fill_(half(700), mask(700), half()), 2102, 1400),
    (
        "roll 9x70x33 --shifts -3,4 --dims 1,2",
        lambda: ak.roll(half(9, 70, 33), (-3, 4), (1, 2)),
        41580,
        41580,
    ),
    ("roll 10x900 --shifts 5", lambda: ak.roll(half(10, 900), 5), 18_000, 18_000),
    (
        "roll 10x900 --shifts -1,-2 --dims 0,-2 --fill 0",
        lambda: ak.roll(half(10, 900), (-1, -2), (0, -2), fill=0),
        12_600,
        18_000,
    ),
    (
        "foreach_assign_sub 10 30x40 --alpha 2",
        lambda: ak.foreach_assign_sub([half(10), half(30, 40)], [half(10), half(30, 40)], alpha=2),
        4840,
        2420,
    ),
    (
        "quantize_4bit 30x64 --blocksize 64 --quant-type NF4 --quant-storage uint8",
        lambda: ak.quantize_4bit(half(30, 64), 64, "nf4", torch.uint8),
        3840,
        960 + 120,
    ),
    (
        "dequantize_4bit 30x64 --blocksize 64 --quant-type fp4 --to bf16",
        lambda: ak.dequantize_4bit(half(960).byte(), torch.ones(30), 64, "fp4", (30, 64), torch.bfloat16),
        960 + 120,
        3840,
    ),
    (
        "dequantize_blockwise 1000 --blocksize 256 --to fp32",
        lambda: ak.dequantize_blockwise(
            half(1000).byte(), torch.ones(4), torch.ones(256), 256, torch.float32
        ),
        1000 + 16 + 1024,
        4000,
    ),
    ("foreach_assign 7 9", lambda: ak.foreach_assign([half(7), half(9)], [half(7), half(9)]), 32, 32),
]


@pytest.mark.parametrize("chip", ["Ascend910B3", "Ascend950PR_9579"])
@pytest.mark.parametrize(("line", "call", "read", "written"), CALLS, ids=[call[0] for call in CALLS])
def test_it_prints_the_launch_that_the_call_makes(rows, monkeypatch, chip, line, call, read, written):
    shown = rows(f"{line} --chip {chip}")
    plans, launch = [], Simulation.launch
    monkeypatch.setattr(
        Simulation, "launch", lambda self, *args: plans.append(args[0].plan) or launch(self, *args)
    )
    with ak.simulate(chip) as simulation:
        call()
    [plan], [record] = plans, simulation.launches

    assert shown["kernel"].split(",")[0] == record.kernel
    assert re.match(rf"{record.tiling_key}: \w", shown["key"])
    assert numbers(shown["cores"])[0] == record.cores
    assert numbers(shown["tiles"]) == [*plan.tile, *plan.sizes]
    assert numbers(shown["buffer"])[0] == plan.ub_bytes
    assert shown["entry"].startswith(f"{record.entry}; {record.argument_bytes:,} B of arguments")
    assert numbers(shown["time"])[::2] == [round(record.modelled_us, 1), round(record.sustained_us, 1)]
    assert numbers(shown["ours"]) == [
        1,
        record.bytes_read + record.bytes_written,
        round(record.sustained_us, 1),
    ]
    if "quantize" in line:
        assert shown["built-in"] == "torch_npu does not support this call"
    else:
        assert "lerp" in line or numbers(shown["built-in"])[1] >= written
    for row, counted, least in ("read", record.bytes_read, read), ("written", record.bytes_written, written):
        ratio = [round(counted / least, 2)] if least else []
        assert numbers(shown[row]) == [counted, *ratio, least]


def test_a_list_too_long_for_one_launch_shows_each(run):
    _, out, _ = run("foreach_assign " + " ".join(["16"] * 200))
    assert re.findall(r"^launch (\d) of 2$", out, re.M) == ["1", "2"]
    assert sum(map(int, re.findall(r"on (\d+) list members", out))) == 200


@pytest.mark.parametrize("line", ["roll 0x4 --shifts 1", "assign 3x0", "foreach_assign 0"])
def test_an_empty_tensor_launches_nothing(run, line):
    status, out, _ = run(line)
    assert status == 0
    assert out.endswith("nothing is launched\n")


@pytest.mark.parametrize(
    "line",
    [
        "roll 6,40 --shifts=-1,2 --dims 0,1 --dtype bfloat16",
        "roll '(6, 40)' --shifts -1 2 --dims 0 1 --dtype torch.bfloat16",
        "roll '[6, 40,]' --shifts '(-1, 2)' --dims -2,-1 --dtype BF16",
        "roll 'torch.Size([6, 40])' --shifts -1 --dims 0 --shifts 2 --dims 1 --dtype bf16",
        "Roll '6 \N{MULTIPLICATION SIGN} 40' --shifts -1,2 --dims 0,1 --dtype bf16 --chip 910b2",
        "--dtype bf16 roll '6 40' --strides 40,1 --shifts -1,2 --dims 0,1",
    ],
)
def test_other_spellings_mean_the_same(rows, line):
    assert rows(line) == rows("roll 6x40 --shifts -1,2 --dims 0,1 --dtype bf16")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("flip 4", "invalid choice: 'flip'"),
        ("assign", "required: SHAPE"),
        ("assign 4xx4", "'4xx4' is not a list of integers"),
        ("assign 4.5", "'4.5' is not a list of integers"),
        ("assign 4x-4", "has a negative entry"),
        (f"assign 0x{2**64}", "does not fit in 64 bits"),
        ("assign 4 --dtype fp17", "unknown dtype 'fp17'; the known ones are float16"),
        ("assign 4 --dtype zeros", "unknown dtype 'zeros'"),
        ("assign 4 --chip 310P", "unknown chip '310P'; the known ones are Ascend910B1"),
        ("assign 4 --value x", "'x' is not a number"),
        ("assign 4 4 --value 1", "2 shapes for ref;"),
        ("assign 4 --shifts 1", "assign takes no --shifts"),
        ("assign 4x4 5", "does not broadcast"),
        ("assign 4x4 --strides 1", "ref has 2 dimensions and 1 strides"),
        ("assign 4 --strides 1 1 1", "3 lists of strides"),
        ("assign 4 --strides 0", "more than one element of ref"),
        ("assign_sub 4 --dtype bool", "not supported"),
        ("quantize_blockwise 4", "quantize_blockwise needs --blocksize"),
        ("quantize_blockwise 4 --blocksize 0", "blocksize must be from 1 to 4096"),
        ("cast 4", "cast needs --to"),
        ("cast 4 --dtype fp16,int8 --to int8", "too many dtypes"),
        ("masked_fill 4 --value 1e9", "overflow"),
        ("roll 4", "roll needs --shifts"),
        ("roll 4 4 --shifts 1", "2 shapes for x;"),
        ("roll 4 --shifts 1 --dims 3 --fill 0", "Dimension out of range"),
        (f"assign {2**40} --value 1e9", "overflow"),
        (f"assign {2**62}x4", "ref is larger than any address space"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, line, cause):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert cause in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("roll 100000x100000x1000 --shifts 1 --dims 1", 2 * 10**13),
        (f"cast 2 --strides {2**40} --to int8", 2),
        ("masked_fill 1x60000 60000x1", 7_200_000_000),
        (f"assign {2**25 + 1} --strides 2", 2**26 + 2),
    ],
)
def test_a_call_too_large_to_run_is_estimated(run, rows, line, written):
    assert " on an estimated Ascend910B2" in run(line)[1]
    shown = rows(line)
    assert numbers(shown["written"]) == [written, 1, written]
    assert numbers(shown["ours"])[2] > written / 1.8e6


def test_an_estimate_tells_the_same_story(rows, monkeypatch):
    line = "masked_fill 8x4x128x128 8x1x128x128"
    simulated = rows(line)
    monkeypatch.setattr(explain, "MAX_SIMULATED_BYTES", 0)
    estimated = rows(line)
    for row in "entry", "tiles", "written", "floor", "built-in":
        assert estimated[row] == simulated[row]
    assert numbers(estimated["ours"]) == pytest.approx(numbers(simulated["ours"]), rel=0.1)


@pytest.mark.parametrize(
    ("line", "launches"),
    [
        ("cast 64x64 --to fp32", 1),
        ("assign 64x64 --strides 64,1 1,64 --dtype bf16,fp32", 2),
        ("masked_fill 64x64 --invert", 3),
        ("roll 64x64 --shifts -1 --dims 1 --fill 0 --dtype int64", 5),
        ("roll 8x56x56x96 --shifts 3,3 --dims 1,2 --chip 950", 1),
    ],
)
def test_it_counts_the_launches_of_the_built_in(rows, line, launches):
    assert numbers(rows(line)["built-in"])[0] == launches


def test_a_kernel_fault_is_not_blamed_on_the_arguments(run, monkeypatch):
    plan = planner.plan

    def oversized(*args):
        sound = plan(*args)
        return sound._replace(tiling=sound.tiling._replace(tile_count=192 << 10))

    monkeypatch.setattr(planner, "plan", oversized)
    with pytest.raises(ak.KernelFault, match="resource-limit"):
        run("roll 12347 --shifts 77 --chip 910B4-1")


def test_the_documented_example_has_the_rows_that_are_printed(rows):
    page = (Path(__file__).parents[1] / "docs/simulator.md").read_text()
    line, output = re.search(r"\$ python -m ascend_kernels explain (.*?)\n(.*?)```", page, re.S).groups()
    assert re.findall(r"^  ([\w-]+)", output, re.M) == list(rows(line))
