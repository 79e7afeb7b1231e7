"""Deferred execution gives what running each call in order would, for programs that no kernel yet issues."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


@pytest.mark.slow
def test_random_programs(tmp_path):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    options = ["-std=c++17", "-Og", "-ffp-contract=off", "-DAK_ISA=baseline"]
    options += [f"-I{CSRC}", f"-I{CSRC.parent}/ascend_kernels"]
    sources = [CSRC / f"cpu/{name}.cpp" for name in ("deferred", "evaluator", "fusion")]
    sources += CSRC.glob("cpu/per_isa/*.cpp")
    program = tmp_path / "random_programs"
    subprocess.run([*compiler, *options, HERE / "random_programs.cpp", *sources, "-o", program], check=True)
    result = subprocess.run([program, "1000"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
