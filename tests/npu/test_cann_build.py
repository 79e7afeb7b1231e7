"""Toolkit and SoC detection, and the command line that CANN's compiler gets."""

import json
import os
import re

import pytest

from stand_in.toolkit import LIBRARY, ROOT, build_kernel_library, make_toolkit, write_script


class Host:
    """A machine on which `npu-smi` fails until it is given a device."""

    def __init__(self, directory):
        self.directory = directory
        self.library = directory / LIBRARY
        write_script(directory / "bin" / "npu-smi", "exit 1")

    def add_device(self, row):
        table = f"| npu-smi 25.2.0 |\n| NPU   Name | Health |\n{row} | OK |\n| 0 | 0000:C1:00.0 |"
        write_script(self.directory / "bin" / "npu-smi", f"echo '{table}'")

    def build(self, machine=None, **variables):
        path = f"{self.directory / 'bin'}:{os.environ['PATH']}"
        return build_kernel_library(self.directory, {"PATH": path, **variables}, machine)

    def compile(self, **options):
        status, output = self.build(**options)
        assert status == 0, output
        return json.loads(self.library.read_text())


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.fixture
def cann(tmp_path):
    return make_toolkit(tmp_path / "my cann")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_command_line(host, tmp_path, machine):
    cann = make_toolkit(tmp_path / "my cann", machine)
    call = host.compile(
        machine=machine, ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="a2", ASCFLAGS="-g -DX='a b'"
    )
    assert call["arguments"] == [
        *["-shared", "-fPIC", "-std=c++17", "-O3", "-DNDEBUG", "--npu-arch=dav-2201", "-DAK_NPU_ARCH=2201"],
        *["-DAK_DYNAMIC_UB=nullptr", "-mllvm", "-cce-aicore-jump-expand=true"],
        *[f"-I{ROOT}/ascend_kernels", f"-I{ROOT}/csrc", f"-I{cann}/include", "-g", "-DX=a b"],
        *[f"{ROOT}/csrc/npu/kernel_library.asc", "-o", LIBRARY],
    ]


def test_the_950_gets_long_jumps(host, cann):
    arguments = host.compile(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="950")["arguments"]
    assert arguments[arguments.index("-mllvm") + 1] == "-cce-aicore-jump-expand=true"


@pytest.mark.parametrize(
    ("soc", "file", "too_old", "oldest"),
    [
        ("a2", "compiler/version.info", "8.3.RC1", "8.5"),
        ("950", "share/info/asc-devkit/version.info", "8.5.0", "9.0"),
    ],
)
def test_a_release_that_is_too_old_is_named(host, cann, soc, file, too_old, oldest):
    (cann / file).parent.mkdir(parents=True)
    (cann / file).write_text(f"Version={too_old}\nversion_dir=cann\n")
    status, output = host.build(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC=soc)
    assert status != 0
    assert re.search(f"{soc} needs CANN {oldest} or later, .* says {too_old[:3]}", " ".join(output.split()))
    for release, dynamic_ub in ((f"{oldest}.0-beta.1", "nullptr"), ("10.0.0", "0")):
        (cann / file).write_text(f"Version={release}\n")
        call = host.compile(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC=soc)
        assert f"-DAK_DYNAMIC_UB={dynamic_ub}" in call["arguments"]


@pytest.mark.parametrize(
    ("soc", "arch"),
    [
        ("A3", 2201),
        ("Atlas A2", 2201),
        ("Ascend910B4-1", 2201),
        ("ascend910_9382", 2201),
        ("950", 3510),
        ("Ascend950PR_9579", 3510),
    ],
)
def test_a_named_soc_wins_over_the_detected_one(host, cann, soc, arch):
    host.add_device("| 0     310P3")
    assert (
        f"--npu-arch=dav-{arch}" in host.compile(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC=soc)["arguments"]
    )


@pytest.mark.parametrize(
    ("row", "arch"),
    [
        ("| 4     910B3", 2201),
        ("| 0     A2G3", 2201),
        ("| 1     A2G4-1", 2201),
        ("| 0     Ascend910", 2201),
        ("| 0      | Ascend950PR", 3510),
    ],
)
def test_the_soc_is_detected(host, cann, row, arch):
    host.add_device(row)
    assert f"--npu-arch=dav-{arch}" in host.compile(ASCEND_HOME_PATH=cann)["arguments"]


@pytest.mark.parametrize("place", ["cann", "ascend-toolkit/latest"])
def test_cann_is_found_without_its_variable(host, tmp_path, place):
    cann = make_toolkit(tmp_path / "Ascend" / place)
    assert host.compile(ASCEND_KERNELS_SOC="a2")["home"] == str(cann)


def test_without_cann_the_cpu_package_is_built_and_says_so(host):
    status, output = host.build()
    assert status == 0
    assert "building the CPU package, because CANN was not found" in output
    assert not host.library.exists()


def test_a_rebuild_follows_the_variables(host, cann):
    host.compile(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="a2")
    assert "--npu-arch=dav-3510" in host.compile(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="950")["arguments"]
    status, output = host.build(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="950", ASCEND_KERNELS_BUILD="CPU")
    assert status == 0, output
    assert not host.library.exists()


@pytest.mark.parametrize(
    ("variables", "cause", "cure"),
    [
        (
            {"ASCEND_KERNELS_BUILD": "npu", "ASCEND_HOME_PATH": ""},
            "ASCEND_HOME_PATH is not set",
            "set_env.sh",
        ),
        ({"ASCEND_KERNELS_SOC": "a2", "ASCEND_HOME_PATH": ""}, "ASCEND_HOME_PATH is not set", "set_env.sh"),
        ({"ASCEND_HOME_PATH": "/nonexistent"}, "/nonexistent has no bisheng", "install the CANN toolkit"),
        ({}, "lists no device", "set ASCEND_KERNELS_SOC"),
        ({"ASCEND_KERNELS_SOC": "Ascend310P3"}, "'Ascend310P3' is not supported", "a2, a3 or 950"),
        ({"ASCEND_KERNELS_SOC": "A200"}, "'A200' is not supported", "a2, a3 or 950"),
        ({"ASCEND_KERNELS_BUILD": "gpu"}, "'gpu'", "auto, cpu or npu"),
    ],
)
def test_an_impossible_build_stops_with_the_cause_and_the_cure(host, cann, variables, cause, cure):
    status, output = host.build(**{"ASCEND_HOME_PATH": cann, **variables})
    assert status != 0
    assert cause in " ".join(output.split())
    assert cure in " ".join(output.split())


def test_a_compiler_error_fails_the_build(host, cann):
    write_script(next(cann.rglob("bisheng")), "echo 'error: no such instruction' >&2; exit 1")
    status, output = host.build(ASCEND_HOME_PATH=cann, ASCEND_KERNELS_SOC="a2")
    assert status != 0
    assert "no such instruction" in output
