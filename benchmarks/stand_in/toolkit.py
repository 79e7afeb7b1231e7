"""A stand-in for the CANN toolkit, and our CMake code for it on its own, without the host build."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import cmake

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LIBRARY = "libascend_kernels_npu.so"


def write_script(path, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


def make_toolkit(home, machine=None):
    compiler = home / f"{machine or platform.machine()}-linux" / "ccec_compiler" / "bin" / "bisheng"
    write_script(compiler, f'exec {shlex.join([sys.executable, "-S", str(HERE / "bisheng.py")])} "$@"')
    return home


def environment_without_cann():
    return {name: value for name, value in os.environ.items() if not name.startswith("ASC")}


def build_kernel_library(directory, variables, machine=None):
    """Configure, build and install into `directory`. Returns the last step's status, and all the output."""
    project = directory / "project"
    project.mkdir(parents=True, exist_ok=True)
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.24)\nproject(kernels NONE)\n"
        f"set(CMAKE_HOST_SYSTEM_PROCESSOR {machine or platform.machine()})\n"
        f'include("{ROOT}/cmake/cann.cmake")\n'
    )
    output = ""
    for arguments in (
        ["-S", ".", "-B", "tree", f"-DAK_CANN_ROOTS={directory / 'Ascend'}"],
        ["--build", "tree"],
        ["--install", "tree", "--prefix", directory],
    ):
        step = subprocess.run(
            [Path(cmake.CMAKE_BIN_DIR, "cmake"), *arguments],
            cwd=project,
            env=environment_without_cann() | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
        )
        output += step.stdout + step.stderr
        if step.returncode:
            break
    return step.returncode, output
