"""Drives CMake. The metadata is in pyproject.toml, and the build options are in CMakeLists.txt."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cmake
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
CMAKE = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))

DESCRIBE_TORCH = """
import torch
print(f"-DAK_TORCH_DIR={torch.__path__[0]}")
print(f"-DAK_TORCH_BUILD={torch.__version__} {torch.version.git_version}")
print(f"-DAK_TORCH_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
"""


def torch_options() -> list[str]:
    """Describe the torch that is already installed, if any. None is ever downloaded for the build."""
    if os.environ.get("ASCEND_KERNELS_NATIVE") == "0":
        return []
    # pip hides the installed packages from a build by environment variables, which -E ignores.
    for flags in ([], ["-E"]):
        found = subprocess.run(
            [sys.executable, *flags, "-c", DESCRIBE_TORCH],
            # torch_npu would need CANN, and an earlier install of this package may be broken.
            env=os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "ASCEND_KERNELS_ENABLE": "0"},
            capture_output=True,
            text=True,
        )
        if found.returncode == 0:
            return found.stdout.splitlines()[-3:]
    return []


def run_cmake(*arguments: str | Path) -> bool:
    return subprocess.run([CMAKE, *arguments]).returncode == 0


class BuildWithStartupFile(build_py):
    """Puts ascend_kernels.pth at the top of the wheel, for which setuptools has no setting."""

    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from `build_lib`.
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        shutil.copy(ROOT / "python" / "ascend_kernels.pth", top)


class CMakeBuild(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("ascend_kernels._C")).resolve().parent
        if self.inplace:
            self.build_in(ROOT / "build" / "cmake", package)
        else:
            # A wheel must not inherit the cached choices of an earlier build.
            with tempfile.TemporaryDirectory() as tree:
                self.build_in(Path(tree), package)

    def build_in(self, tree: Path, package: Path) -> None:
        # The interpreter's directory holds ninja when its environment is not activated.
        ninja = shutil.which("ninja") or shutil.which("ninja", path=Path(sys.executable).parent)
        torch = torch_options()
        options = [
            *(["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"] if ninja else []),
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            *(torch or ["-DAK_TORCH_DIR="]),
            "-DAK_NATIVE_BACKWARD=ON",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
        build = ["--build", tree, "--parallel", jobs]
        install = ["--install", tree, "--prefix", package]
        failed = SystemExit("ascend-kernels: the build failed; CMake gives the cause above")

        if not run_cmake("-S", ROOT, "-B", tree, *options):
            raise failed
        # The package works without the native module, so a torch whose headers defeat it stops nothing.
        with_native = [*build, "--target", "_native", "all"]
        native = bool(torch) and run_cmake(*with_native)
        if torch and not native:
            if "-DAK_WERROR=ON" in options:
                raise failed
            print("ascend-kernels: trying the native module again, without its C++ backward", flush=True)
            native = run_cmake("-S", ROOT, "-B", tree, "-DAK_NATIVE_BACKWARD=OFF") and run_cmake(*with_native)
        if not ((native or run_cmake(*build)) and run_cmake(*install)):
            raise failed
        if native and run_cmake(*install, "--component", "native"):
            return
        for stale in (*package.glob("_native.*.so"), *package.glob("_native.torch")):
            stale.unlink()
        print("ascend-kernels: built without the native module; see `python -m ascend_kernels info`")


setup(
    ext_modules=[Extension("ascend_kernels._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "build_py": BuildWithStartupFile},
)
