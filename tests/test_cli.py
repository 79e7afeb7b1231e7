"""`python -m ascend_kernels info` and `selftest`, without an NPU."""

import importlib.util
import itertools
import subprocess
import sys

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _C
from ascend_kernels._cases.case import Case
from ascend_kernels._cli import main, selftest
from ascend_kernels._compat import internals, releases
from ascend_kernels._runtime import npu
from ascend_kernels._runtime.simulate import Simulation
from ascend_kernels._tiling.steps import STEPS

without_ascend = pytest.mark.skipif(
    npu.has_kernels() or importlib.util.find_spec("torch_npu") is not None, reason="this is an Ascend host"
)


@without_ascend
def test_selftest_passes_on_the_cpu():
    output = subprocess.check_output([sys.executable, "-m", "ascend_kernels", "selftest"], text=True)
    assert "cpu, simulate (built without CANN)" in output
    assert torch.__version__ in output
    assert output.endswith("PASSED on cpu\n")


FLOAT8_ENTRIES = {entry for entry in _C.ENTRIES if entry.endswith(("e4m3", "e5m2"))}
STEPS_OF_THE_950 = {
    *("I8ToI16", "U8ToU16", "HalfToBf16", "Bf16ToHalf", "I8ToI32", "U8ToU32", "I16ToI32", "U16ToU32"),
    *("CastFromE4m3", "CastFromE5m2", "CastToE4m3", "CastToE5m2", "U16ToU8", "U32ToU8"),
}
STEPS_OF_A2 = {
    "E4m3ToFloat",
    "FloatToE4m3",
    "FloatToE5m2",
    "HalfToI8",
    "HalfToI16",
    "ClearHighHalf",
    "AbsHalf",
}


@pytest.mark.parametrize(
    ("chip", "unused_entries", "unused_keys", "unused_steps"),
    [
        ("Ascend910B2", FLOAT8_ENTRIES, {("cast", 3)}, STEPS_OF_THE_950),
        ("Ascend950PR_9579", set(), set(), STEPS_OF_A2),
    ],
    ids=["a2", "950"],
)
def test_selftest_reaches_every_entry_key_and_step(
    monkeypatch, chip, unused_entries, unused_keys, unused_steps
):
    plans, launch = [], Simulation.launch
    monkeypatch.setattr(
        Simulation,
        "launch",
        lambda self, prepared, *rest: (plans.append(prepared.plan), launch(self, prepared, *rest)),
    )
    with ak.simulate(chip) as run:
        assert main(["selftest", "--device", "cpu"]) == 0

    for each in run.launches:
        # Kernels that encode blocks have more to do than any other. They get half of the instruction cache.
        most = 8 << 10 if each.entry.startswith(("quantize_", "adamw_8bit")) else 4 << 10
        assert "_dense_" not in each.entry or 0 < each.code_bytes <= most, each.entry
    assert set(_C.ENTRIES) - {plan.entry for plan in plans} == unused_entries
    keys = {(kernel, key) for kernel, keys, _ in _C.ENTRIES.values() for key in keys}
    assert {(plan.kernel.name, plan.key) for plan in plans} == keys - unused_keys
    programs = [[step.op for step in getattr(plan.tiling, "steps", ())] for plan in plans]
    routes = [[step.name for step in getattr(plan.tiling, "route", ())] for plan in plans]
    assert set(STEPS) - set().union(*programs, *routes) == unused_steps
    # GatherMask, which LowHalf uses, leaves A2's vector mask empty for whatever follows.
    assert any(("LowHalf", "Transpose") in itertools.pairwise(program) for program in programs)
    assert any(getattr(plan.tiling, "bypass_l2", 0) for plan in plans)


def stray_write(x):
    x.as_strided((1,), (1,), 0).add_(1)
    return x


def crash(x):
    raise RuntimeError("the device\nis lost")


@pytest.mark.parametrize(
    ("kernel", "report"),
    [
        (lambda x: x.clamp(max=3), "the result differs in 1 of 4 elements; element 3 is 3.0, not 4.0"),
        (lambda x: x.double(), "the result is torch.float64 [4], not torch.float32 [4]"),
        (stray_write, "the memory of argument 0 differs in 1 of 5 elements"),
        (crash, "RuntimeError: the device is lost"),
    ],
)
def test_selftest_reports_a_faulty_kernel(monkeypatch, capsys, kernel, report):
    case = Case("the case", (torch.arange(5.0)[1:],), kernel, torch.clone)
    monkeypatch.setattr(selftest, "_groups", lambda: {"faulty": lambda: [case]})
    assert main(["selftest", "--device", "cpu"]) == 1
    assert f"0 of 1 cases pass\n    the case: {report}" in capsys.readouterr().out


@without_ascend
@pytest.mark.parametrize(
    ("version", "is_newer"), [("2.7.1", False), ("2.14.9+cpu", False), ("2.15.0.dev1", True), ("3.0.0", True)]
)
def test_info_says_when_torch_is_newer_than_any_tested(monkeypatch, capsys, version, is_newer):
    monkeypatch.setattr(releases, "NEWEST_TESTED", (2, 14))
    monkeypatch.setattr(torch, "__version__", version)
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert ("newer than any that was tested" in output) == is_newer
    assert ("No problem found" in output) != is_newer


def test_selftest_notices_a_torch_on_which_transforms_fail(monkeypatch, capsys):
    features = {name: cases for name, cases in selftest._groups().items() if "PyTorch" in name}
    monkeypatch.setattr(selftest, "_groups", lambda: features)
    monkeypatch.setattr(internals, "record", lambda function, *args: function.apply(*args))
    assert main(["selftest", "--device", "cpu"]) == 1
    assert "2 of 3 cases pass\n    torch.func.vjp: RuntimeError" in capsys.readouterr().out


@without_ascend
def test_cann_without_torch_npu_is_a_problem(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    assert main(["info"]) == 1
    assert "PROBLEM: torch_npu is missing" in capsys.readouterr().out
    assert main(["selftest"]) == 1  # A pass on the CPU would mislead.
    assert "cannot use device 'npu'" in capsys.readouterr().out


@without_ascend
def test_selftest_on_an_npu_without_torch_npu_names_the_cure(capsys):
    assert main(["selftest", "--device", "NPU:1"]) == 1
    assert "torch_npu is missing; install its release for torch 2." in capsys.readouterr().out
