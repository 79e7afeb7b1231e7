"""The real torch_npu on the stand-in runtime. It reads its set-up once, so each test is a process."""

import subprocess
import sys

import pytest
import torch

import stand_in
from ascend_kernels._runtime.npu import has_kernels
from stand_in.toolkit import ROOT

TORCH_NPU = stand_in.find_torch_npu()
A2 = {"soc": "Ascend910B2", "cores": 48, "arch": 2201}
A3 = {"soc": "Ascend910_9372", "cores": 40, "arch": 2201}
UNLISTED_950 = {"soc": "Ascend950PR_95zz", "cores": 7, "arch": 3510}
PYTEST = "import pytest, sys; sys.exit(pytest.main(['-qxs', '-p', 'no:cacheprovider', *sys.argv[1:]]))"

pytestmark = pytest.mark.torch_npu


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stand_in")
    stand_in.build(directory, TORCH_NPU)

    def run(*arguments, machine=A2, status=0, **variables):
        process = subprocess.run(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=stand_in.environment(directory, TORCH_NPU, **machine) | variables,
            capture_output=True,
            text=True,
            timeout=300,  # A deadlock fails here.
        )
        output = process.stdout + process.stderr
        assert process.returncode == status, output
        return output

    return run


@pytest.mark.parametrize(
    ("queue", "machine", "imports"),
    [
        ("0", UNLISTED_950, "torch_npu, ascend_kernels"),
        ("1", A2, "ascend_kernels, torch_npu"),
        ("2", A3, "torch, torch_npu, ascend_kernels"),
    ],
    ids=["no queue", "queue 1", "queue 2"],
)
def test_scenarios(python, queue, machine, imports):
    # torch_npu cannot capture in mode 2, and older releases begin a capture with a built-in operator.
    selection = ["-k", "not graph"] if queue == "2" or torch.__version__ < "2.13" else []
    python(
        *[
            "-c",
            f"import {imports}; {PYTEST}",
            "tests/npu/drop_in_scenarios.py",
            "tests/optim/npu_scenarios.py",
            "tests/npu/scenarios.py",
            *selection,
        ],
        machine=machine,
        TASK_QUEUE_ENABLE=queue,
        TORCH_DEVICE_BACKEND_AUTOLOAD="0",
    )


def test_the_op_suite_runs_on_an_npu(python):
    files = [f"tests/ops/test_{name}.py" for name in ("errors", "known_faults", "lazy_bits", "lists")]
    output = python("-c", PYTEST, "--device", "npu", "-rp", *files)
    assert "[npu" in output
    assert "Ascend910B2" not in output


@pytest.mark.slow
@pytest.mark.skipif(
    torch.__version__ < "2.13", reason="older releases begin a capture with a built-in operator"
)
def test_torch_npus_compile_back_ends(python):
    assert "2 passed" in python("-c", PYTEST, "tests/npu/compile_scenarios.py")


def test_selftest_passes_without_any_built_in_operator(python):
    output = python("-m", "ascend_kernels", "selftest", STAND_IN_NO_OPERATORS="1")
    assert "PASSED on npu" in output
    assert "Ascend910B2 (dav-2201), 48 vector cores" in output
    assert "PROBLEM" not in output


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (
            A2 | {"arch": None},
            "CPU-only build of ascend-kernels; reinstall with ASCEND_KERNELS_SOC=Ascend910B2",
        ),
        (A2 | {"arch": 3510}, "built for dav-3510, but npu:0 is an Ascend910B2 (dav-2201)"),
        (A2 | {"soc": "Ascend310P3"}, "not on Ascend310P3"),
    ],
    ids=["CPU-only build", "another chip's build", "unsupported chip"],
)
def test_an_unusable_build_is_reported_and_refuses_npu_tensors(python, machine, message):
    if machine["arch"] is None and has_kernels():
        pytest.skip("this package was built with CANN")
    program = (
        "import torch, ascend_kernels, ascend_kernels._cli as cli\n"
        "assert cli.main(['info']) == 1\n"
        "ascend_kernels.roll(torch.ones(3).npu(), 1)"
    )
    lines = [
        line for line in python("-c", program, machine=machine, status=1).splitlines() if message in line
    ]
    assert any(line.startswith("PROBLEM: npu:0") for line in lines)
    assert any("Error: " in line and "roll: " in line for line in lines)


def test_every_launch_fails_after_a_failed_registration(python):
    program = (
        "import pytest, torch, ascend_kernels\n"
        "for _ in range(3):\n"
        "    with pytest.raises(RuntimeError, match='ascend_kernels_roll'):\n"
        "        ascend_kernels.roll(torch.ones(3).npu(), 1)"
    )
    python("-c", program, TASK_QUEUE_ENABLE="0", STAND_IN_FAIL_REGISTRATION="1")


def test_info_explains_a_torch_npu_without_cann(python):
    output = python(
        "-m", "ascend_kernels", "info", status=1, LD_LIBRARY_PATH="", TORCH_DEVICE_BACKEND_AUTOLOAD="0"
    )
    assert "PROBLEM: torch_npu does not import" in output
    assert "set_env.sh" in output
