"""The two variables, in new processes. These tests need the package to be installed, as `make test` does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import _ascend_autoload as autoload
import stand_in
from ascend_kernels._cli import main
from stand_in import dry
from torch_integration.test_distributed import torchrun

ON = {autoload.ENABLE: "1", autoload.ROUNDING_SEED: "3"}
# Its steps are too small for rounding to nearest.
TRAIN = """
p = torch.ones(4096, dtype=torch.bfloat16, requires_grad=True)
p.grad = torch.ones_like(p)
torch._fused_adamw_(
    [p.detach()], [p.grad], [p.grad * 0], [p.grad * 0], [], [torch.tensor(1.0)],
    lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
)
assert 0.8e-3 < 1 - p.float().mean() < 1.2e-3
"""


@pytest.fixture(autouse=True)
def _unset(monkeypatch):
    for name in ON:
        monkeypatch.delenv(name, raising=False)


def python(program, variables, status=0):
    process = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stderr


def test_without_the_switch_nothing_of_the_package_is_imported():
    program = "import sys, torch; assert not [name for name in sys.modules if 'ascend_kernels' in name]"
    assert "has no effect without ASCEND_KERNELS_ENABLE=1" in python(program, {autoload.ROUNDING_SEED: "0"})


@pytest.mark.parametrize(
    ("start", "variables"),
    [
        ("import torch", ON | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}),
        (f"import os; os.environ.update({ON}); import torch", {}),
        ("import ascend_kernels as ak, torch; assert ak.is_enabled(); ak.enable(['roll'])", ON),
    ],
    ids=["by the startup file", "by the entry point", "a program that imports us and calls enable"],
)
def test_the_switch_comes_on_and_says_so(start, variables):
    log = python(start + TRAIN, variables)
    assert log.count("tensors by ASCEND_KERNELS_ENABLE, and the rounding seed is 3") == 1
    assert log.count("rounded its first bfloat16 step") == 1


def test_the_workers_of_torchrun_round_under_ddp_and_fsdp2(monkeypatch):
    for name, value in ON.items():
        monkeypatch.setenv(name, value)
    assert torchrun(Path(__file__).with_name("unedited_training.py")).count("passed") == 2


@pytest.mark.torch_npu
@pytest.mark.skipif(not stand_in.find_torch_npu(), reason="needs the torch_npu that `make test` installs")
@pytest.mark.skipif(torch.version.cuda is not None, reason="torch_npu refuses a CUDA build of torch")
@pytest.mark.parametrize(
    ("imports", "variables"),
    [
        ("torch_npu, torch", {}),
        pytest.param("torch", {}, marks=pytest.mark.slow),
        pytest.param("ascend_kernels, torch", {}, marks=pytest.mark.slow),
        pytest.param("torch, torch_npu", {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}, marks=pytest.mark.slow),
    ],
    ids=["torch_npu first", "torch first", "us first", "torch_npu later"],
)
def test_npu_tensors_are_served_in_any_order_of_imports(imports, variables):
    program = (
        f"import sys, {imports}\n"
        "assert not torch.npu.is_initialized()\n"
        "torch.empty(4, 8, 64, device='npu').transpose(0, 1).half()\n"
        "assert sys.modules['ascend_kernels'].stats()['copy_'].served == 1"
    )
    assert "enabled for npu tensors" in python(program + TRAIN, dry.environment() | ON | variables)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1", True), (" True", True), ("ON", True), ("0", False), ("", False), ("false", False)],
)
def test_the_usual_words_for_yes_and_no(monkeypatch, text, expected):
    monkeypatch.setenv(autoload.ENABLE, text)
    assert autoload.is_requested() == expected


@pytest.mark.parametrize("text", ["0.5", "seed", "1e3"])
def test_a_bad_seed_is_named(monkeypatch, text):
    monkeypatch.setenv(autoload.ROUNDING_SEED, text)
    with pytest.raises(SystemExit, match=f"ROUNDING_SEED must be an integer, but is '{text}'"):
        autoload.rounding_seed()


def test_a_bad_value_stops_the_program_with_one_line():
    log = python("import torch", {autoload.ENABLE: "maybe"}, status=1)
    assert log == "ascend_kernels: ASCEND_KERNELS_ENABLE must be 1 or 0, but is 'maybe'\n"


def test_info_shows_the_variables(monkeypatch, capsys):
    monkeypatch.setenv(autoload.ROUNDING_SEED, "3")
    assert main(["info"]) == 1
    assert "PROBLEM: ASCEND_KERNELS_ROUNDING_SEED has no effect" in capsys.readouterr().out
    monkeypatch.setenv(autoload.ENABLE, "1")
    main(["info"])
    assert "on (ASCEND_KERNELS_ENABLE=1, ASCEND_KERNELS_ROUNDING_SEED=3)" in capsys.readouterr().out
