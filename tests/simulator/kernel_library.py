"""Compiles a file of test kernels against our Ascend C, and runs them on the package's own simulator."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch

from ascend_kernels._runtime.simulate import Simulation

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
INCLUDED = [CSRC, CSRC / "cpu", CSRC.parent / "ascend_kernels"]


@functools.cache
def _library(source, arch):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    options = ["-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"{source}.{arch}.so")
        paths = [*(f"-I{folder}" for folder in INCLUDED), HERE / source, "-o", path]
        subprocess.run([*compiler, *options, f"-D__NPU_ARCH__={arch}", *paths], check=True)
        return ctypes.CDLL(str(path))


def launch(source, kernel, chip, arguments, *, written=(), cores=1):
    """Run `kernel` and return its record. It gets each tensor's address, and may write those in `written`."""
    function = ctypes.cast(_library(source, chip.arch)[kernel], ctypes.c_void_p).value
    simulation = Simulation(chip)
    simulation.declare([(a, any(a is w for w in written)) for a in arguments if torch.is_tensor(a)])
    numbers = [a.data_ptr() if torch.is_tensor(a) else int(a) for a in arguments]
    simulation.target.run_external(kernel, function, cores, numbers)
    return simulation.record(kernel, 0)
