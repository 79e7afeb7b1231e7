"""Builds a stand-in for CANN, on which the unmodified torch_npu wheel runs our kernels in the simulator.

It tests our side of the launch. It says nothing about CANN's compiler or about a chip.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import torch

from stand_in.toolkit import HERE, ROOT, build_kernel_library, environment_without_cann, make_toolkit

CXX = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]

# torch_npu links these too. They only have to exist.
EMPTY_LIBRARIES = ["hccl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel"]

# Calls that succeed and have no effect.
IGNORED_CALLS = """
    aclInit aclFinalize aclAppLog aclrtResetDevice aclrtDestroyStream aclrtDestroyStreamForce aclrtResetEvent
    aclrtSetDeviceSatMode aclrtSetOpExecuteTimeOut aclrtSetStreamFailureMode aclrtSetStreamOverflowSwitch
    aclrtSetStreamAttribute aclrtCtxSetSysParamOpt aclrtSetSysParamOpt aclmdlRICaptureThreadExchangeMode
    aclrtUseStreamResInCurrentThread aclrtUnuseStreamResInCurrentThread
"""


def find_torch_npu():
    """The torch_npu package: the installed one, else the one that `make test` keeps off the import path."""
    spec = importlib.util.find_spec("torch_npu")
    path = Path(spec.origin).parent if spec else Path(sys.prefix, "torch-npu", "torch_npu")
    return path if path.is_dir() else None


def why_unusable():
    """Say why torch_npu cannot run on a stand-in here, or return None."""
    if find_torch_npu() is None:
        return "this needs the torch_npu wheel, which `make test` installs"
    if torch.version.cuda is not None:
        return "torch_npu refuses a CUDA build of torch; CONTRIBUTING.md says how to get the CPU build"
    return None


def acl_headers(torch_npu):
    return torch_npu / "include" / "third_party" / "acl" / "inc"


def _stubs(torch_npu, ignored_calls):
    """C++ for every other CANN symbol that torch_npu binds at load. Each aborts, naming itself."""
    libraries = [*torch_npu.glob("_C.*.so"), torch_npu / "lib" / "libtorch_npu.so"]
    listing = subprocess.check_output(["nm", "-Du", *libraries], text=True)
    bound = set(re.findall(r" U ((?:acl|rt[A-Z]|Msprof|Hccl)\w+)$", listing, re.MULTILINE))
    bodies = {name: f'fputs("the stand-in lacks {name}\\n", stderr); abort();' for name in bound}
    bodies |= dict.fromkeys(ignored_calls.split(), "return 0;")
    return "#include <cstdio>\n#include <cstdlib>\n" + "".join(
        f'extern "C" __attribute__((weak)) int {name}() {{ {body} }}\n' for name, body in bodies.items()
    )


def link(directory, name, torch_npu, *arguments):
    headers = ["-isystem", acl_headers(torch_npu), *(f"-I{ROOT / d}" for d in ("csrc", "ascend_kernels"))]
    subprocess.run([*CXX, *headers, *arguments, "-o", directory / f"lib{name}.so"], check=True)


def build_runtime(directory, torch_npu, device, ignored_calls=IGNORED_CALLS):
    """Build the libraries that torch_npu links, with the sources in `device`. Returns the linker flags."""
    (directory / "stubs.cpp").write_text(_stubs(torch_npu, ignored_calls))
    link(directory, "ascendcl", torch_npu, HERE / "runtime.cpp", directory / "stubs.cpp", *device)
    runtime = [f"-L{directory}", "-Wl,--no-as-needed", "-lascendcl"]
    for name in EMPTY_LIBRARIES:
        link(directory, name, torch_npu, *runtime)
    return runtime


def build(directory, torch_npu):
    """Fill `directory` with the runtime's libraries, and a kernel library for each architecture."""
    simulator = [HERE / "launch.cpp", ROOT / "build" / "cmake" / "libak_host.a", "-fopenmp"]
    runtime = build_runtime(directory, torch_npu, [HERE / "memory.cpp", *simulator])
    link(directory, "opapi", torch_npu, HERE / "op_api.cpp", *runtime)

    # The real CMake code and the real launch file, with only the compiler replaced.
    cann = make_toolkit(directory / "cann")
    (cann / "include").symlink_to(acl_headers(torch_npu))
    command = json.dumps([*CXX, f"-iquote{HERE}", f"-I{ROOT}/csrc/ascendc", *runtime])
    for soc, arch in (("a2", "2201"), ("950", "3510")):
        variables = {"ASCEND_HOME_PATH": cann, "ASCEND_KERNELS_SOC": soc, "STAND_IN_COMPILE": command}
        status, output = build_kernel_library(directory / arch, variables)
        assert status == 0, output


def environment(directory, torch_npu, *, soc, cores, arch, cann="8.5.0"):
    """The variables for a process that sees two `soc` devices, and kernels built for `arch` (or none)."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("ASCEND_KERNELS_")}
    return (
        environment_without_cann()
        | ours
        | {
            "STAND_IN_SOC": soc,
            "STAND_IN_CANN": cann,
            "STAND_IN_CORES": str(cores),
            "LD_LIBRARY_PATH": f"{directory}:{directory / str(arch)}",
            "PYTHONPATH": os.pathsep.join([*map(os.path.abspath, sys.path), str(torch_npu.parent)]),
        }
    )
