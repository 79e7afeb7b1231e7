"""Report the back ends, devices and versions, and what is wrong with the set-up."""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
from dataclasses import dataclass, field
from pathlib import Path

import torch

import _ascend_autoload as autoload
from ascend_kernels import _C, __version__
from ascend_kernels._compat import releases
from ascend_kernels._runtime import extension, npu

_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_RT_VISIBLE_DEVICES", "ASCEND_LAUNCH_BLOCKING", "TASK_QUEUE_ENABLE")


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    expects_npu: bool = False

    def __str__(self) -> str:
        lines = [f"{name:<18} {value}" for name, value in self.facts.items()]
        return "\n".join([*lines, *(f"PROBLEM: {problem}" for problem in self.problems)])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if it finds a problem."


def main(args: argparse.Namespace) -> int:
    found = examine()
    print(found)
    if not found.problems:
        print(
            "No problem found." if releases.is_tested() else "Run `python -m ascend_kernels selftest` next."
        )
    return 1 if found.problems else 0


def examine() -> Findings:
    found = Findings()
    found.facts = {
        "ascend-kernels": f"{__version__} ({Path(__file__).parents[1]})",
        "back ends": "npu, cpu, simulate" if npu.has_kernels() else "cpu, simulate (built without CANN)",
        "native module": "loaded"
        if extension.native
        else f"absent, so calls take longer: {extension.why_missing}",
        "host": f"{platform.platform()}, {torch.get_num_threads()} threads, {_C.INSTRUCTION_SET} vectors",
        "Python": platform.python_version(),
        "torch": _torch_version(),
        "torch_npu": _version("torch_npu"),
        "switch": _switch_variables(),
        **{name: os.environ[name] for name in _VARIABLES if name in os.environ},
    }
    found.problems += [
        f"with this torch, do not rely on {each}: {cause}" for each, cause in releases.MISSING.items()
    ]
    if os.environ.get(autoload.ROUNDING_SEED) and not os.environ.get(autoload.ENABLE):
        found.problems.append(f"{autoload.ROUNDING_SEED} has no effect without {autoload.ENABLE}=1")
    if autoload.is_requested() and not importlib.metadata.entry_points(name="ascend_kernels"):
        found.problems.append(
            f"{autoload.ENABLE} reaches only programs that import the package; install it with pip"
        )
    if importlib.util.find_spec("torch_npu"):
        found.expects_npu = True
        _examine_torch_npu(found)
    elif npu.has_kernels() or "ASCEND_HOME_PATH" in os.environ or Path("/dev/davinci_manager").exists():
        found.expects_npu = True
        found.problems.append(missing_torch_npu())
    return found


def _switch_variables() -> str:
    settings = [
        f"{name}={os.environ[name]}" if name in os.environ else f"{name} is not set"
        for name in (autoload.ENABLE, autoload.ROUNDING_SEED)
    ]
    return f"{'on' if autoload.is_requested() else 'off'} ({', '.join(settings)})"


def _torch_version() -> str:
    if releases.is_tested():
        return torch.__version__
    newest = ".".join(map(str, releases.NEWEST_TESTED))
    return f"{torch.__version__}, newer than any that was tested ({newest}), so a compiled write costs a copy"


def missing_torch_npu() -> str:
    return f"torch_npu is missing; install its release for torch {_release(torch.__version__)}"


def _examine_torch_npu(found: Findings) -> None:
    if _release(found.facts["torch_npu"]) != _release(torch.__version__):
        found.problems.append("torch and torch_npu are of different releases; install a matching pair")
    try:
        import torch_npu
    except Exception as error:  # The import raises several types, depending on what is missing.
        found.problems.append(
            f"torch_npu does not import ({first_line(error)}); "
            "it needs torch's CPU build, and CANN's set_env.sh to be sourced"
        )
        return
    found.facts["CANN"] = torch_npu.npu.utils.get_cann_version() or "unknown"
    count = torch_npu.npu.device_count()
    if count == 0:
        found.problems.append("no NPU is visible; check `npu-smi info`, and a container's device mounts")
    for index in range(count):
        try:
            found.facts[f"npu:{index}"] = torch_npu.npu.get_device_name(index)
            chip = npu.backend_for(index).chip
        except RuntimeError as error:
            found.problems.append(f"npu:{index}: {first_line(error)}")
        else:
            found.facts[f"npu:{index}"] += (
                f" (dav-{chip.arch}), {chip.cores} vector cores, {chip.buffer_bytes} B of buffer each"
            )


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])
