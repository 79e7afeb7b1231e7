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

ROOT = Path(__file__).resolve().parent
CMAKE = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))


class CMakeBuild(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("ascend_kernels._C")).resolve().parent
        if self.inplace:
            self.run_cmake(ROOT / "build" / "cmake", package)
        else:
            # A wheel must not inherit the cached choices of an earlier build.
            with tempfile.TemporaryDirectory() as tree:
                self.run_cmake(Path(tree), package)

    def run_cmake(self, tree: Path, package: Path) -> None:
        # The interpreter's directory holds ninja when its environment is not activated.
        ninja = shutil.which("ninja") or shutil.which("ninja", path=Path(sys.executable).parent)
        options = [
            *(["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"] if ninja else []),
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
        for arguments in (
            ["-S", ROOT, "-B", tree, *options],
            ["--build", tree, "--parallel", jobs],
            ["--install", tree, "--prefix", package],
        ):
            if subprocess.run([CMAKE, *arguments]).returncode:
                raise SystemExit("ascend-kernels: the build failed; CMake gives the cause above")


setup(ext_modules=[Extension("ascend_kernels._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
