"""`python -m ascend_kernels info` and `selftest`, without an NPU."""

import importlib.util
import subprocess
import sys

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels import _C
from ascend_kernels._cli import main, selftest, selftest_cases
from ascend_kernels._runtime import npu

without_ascend = pytest.mark.skipif(
    npu.has_kernels() or importlib.util.find_spec("torch_npu") is not None, reason="this is an Ascend host"
)


@without_ascend
def test_selftest_passes_on_the_cpu():
    output = subprocess.check_output([sys.executable, "-m", "ascend_kernels", "selftest"], text=True)
    assert "cpu, simulate (built without CANN)" in output
    assert torch.__version__ in output
    assert output.endswith("PASSED on cpu\n")


@pytest.mark.parametrize("chip", ["Ascend910B2", "Ascend950PR_9579"])
def test_selftest_reaches_every_tiling_key(chip):
    with ak.simulate(chip) as run:
        assert main(["selftest", "--device", "cpu"]) == 0
    reached = {(launch.kernel, launch.tiling_key) for launch in run.launches}
    assert reached == {(kernel, key) for kernel, keys, _ in _C.ENTRIES.values() for key in keys}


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
    case = selftest_cases.Case("the case", (torch.arange(5.0)[1:],), kernel, torch.clone)
    monkeypatch.setattr(selftest, "CASES", {"faulty": lambda: [case]})
    assert main(["selftest", "--device", "cpu"]) == 1
    assert f"0 of 1 cases pass\n    the case: {report}" in capsys.readouterr().out


@without_ascend
def test_cann_without_torch_npu_is_a_problem(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    assert main(["info"]) == 1
    assert "PROBLEM: torch_npu is missing" in capsys.readouterr().out
    assert main(["selftest"]) == 1  # A pass on the CPU would mislead.
    assert "cannot use device 'npu'" in capsys.readouterr().out
