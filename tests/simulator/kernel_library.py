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
INCLUDED = [CSRC, CSRC / "ascendc", CSRC.parent / "ascend_kernels"]
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
OPTIONS = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]
# As in cmake/host.cmake. The faulty kernels are never timed, and compile sooner without.
PROXY = ["-O1", "-fno-exceptions", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]
PROXY += ["-fsanitize-coverage=trace-pc", "-include", "sim/proxy_prelude.h"]


@functools.cache
def _directory():
    return tempfile.TemporaryDirectory()


def _compile(name, *arguments):
    path = Path(_directory().name, name)
    folders = [f"-I{folder}" for folder in INCLUDED]
    subprocess.run([*COMPILER, *OPTIONS, *folders, *arguments, "-o", path], check=True)
    return path


@functools.cache
def _hooks():
    return _compile("proxy.o", "-O1", "-fno-optimize-sibling-calls", "-c", CSRC / "sim" / "proxy.cpp")


@functools.cache
def _library(source, arch):
    options = ["-shared", f"-D__NPU_ARCH__={arch}", *([] if source.startswith("faulty") else PROXY)]
    return ctypes.CDLL(str(_compile(f"{source}.{arch}.so", *options, HERE / source, _hooks())))


def launch(source, kernel, chip, arguments, *, written=(), cores=1):
    """Run `kernel` and return its record. It gets each tensor's address, and may write those in `written`.

    With no tensor among its arguments it is only timed, and any numbers will do for addresses.
    """
    function = ctypes.cast(_library(source, chip.arch)[kernel], ctypes.c_void_p).value
    simulation = Simulation(chip)
    simulation.declare([(a, any(a is w for w in written)) for a in arguments if torch.is_tensor(a)])
    numbers = [a.data_ptr() if torch.is_tensor(a) else int(a) for a in arguments]
    simulation.target.run_external(kernel, function, cores, numbers)
    return simulation.record(kernel, kernel, 0)
