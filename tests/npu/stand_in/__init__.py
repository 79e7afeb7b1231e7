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

from npu.stand_in.toolkit import HERE, ROOT, build_kernel_library, environment_without_cann, make_toolkit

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


def acl_headers(torch_npu):
    return torch_npu / "include" / "third_party" / "acl" / "inc"


def _stubs(torch_npu):
    """C++ for every other CANN symbol that torch_npu binds at load. Each aborts, naming itself."""
    listing = subprocess.check_output(["nm", "-Du", torch_npu / "lib" / "libtorch_npu.so"], text=True)
    bound = set(re.findall(r" U ((?:acl|rt[A-Z]|Msprof|Hccl)\w+)$", listing, re.MULTILINE))
    bodies = {name: f'fputs("the stand-in lacks {name}\\n", stderr); abort();' for name in bound}
    bodies |= dict.fromkeys(IGNORED_CALLS.split(), "return 0;")
    return "#include <cstdio>\n#include <cstdlib>\n" + "".join(
        f'extern "C" __attribute__((weak)) int {name}() {{ {body} }}\n' for name, body in bodies.items()
    )


def build(directory, torch_npu, free_launches=False):
    """Fill `directory` with the runtime's libraries, and a kernel library for each architecture.

    With `free_launches`, our kernels and the built-ins all return at once, which leaves the host's share.
    """

    def link(name, *arguments):
        subprocess.run([*CXX, *arguments, "-o", directory / f"lib{name}.so"], check=True)

    headers = ["-isystem", acl_headers(torch_npu), *(f"-I{ROOT / d}" for d in ("csrc", "ascend_kernels"))]
    runtime = [f"-L{directory}", "-Wl,--no-as-needed", "-lascendcl"]
    simulator = [HERE / "launch.cpp", ROOT / "build" / "cmake" / "libak_host.a", "-fopenmp"]
    operators = HERE / "op_api.cpp"
    if free_launches:
        simulator, operators = [HERE / "free_launch.cpp"], HERE / "free_op_api.cpp"
    (directory / "stubs.cpp").write_text(_stubs(torch_npu))
    link("ascendcl", *headers, HERE / "runtime.cpp", directory / "stubs.cpp", *simulator)
    link("opapi", *headers, operators, *runtime)
    for name in EMPTY_LIBRARIES:
        link(name, *runtime)

    # The real CMake code and the real launch file, with only the compiler replaced.
    cann = make_toolkit(directory / "cann")
    (cann / "include").symlink_to(acl_headers(torch_npu))
    command = json.dumps([*CXX, f"-iquote{HERE}", f"-I{ROOT}/csrc/cpu", *runtime])
    for soc, arch in (("a2", "2201"), ("950", "3510")):
        variables = {"ASCEND_HOME_PATH": cann, "ASCEND_KERNELS_SOC": soc, "STAND_IN_COMPILE": command}
        status, output = build_kernel_library(directory / arch, variables)
        assert status == 0, output


def environment(directory, torch_npu, *, soc, cores, arch):
    """The variables for a process that sees two `soc` devices, and kernels built for `arch` (or none)."""
    return environment_without_cann() | {
        "STAND_IN_SOC": soc,
        "STAND_IN_CORES": str(cores),
        "LD_LIBRARY_PATH": f"{directory}:{directory / str(arch)}",
        "PYTHONPATH": os.pathsep.join([*map(os.path.abspath, sys.path), str(torch_npu.parent)]),
    }
