"""The dry runtime: the stand-in with every launch logged, and nothing computed or stored.

The real torch_npu runs a full-size training step on it in seconds, and makes the calls that it would make on
a chip. Every value reads back as zero, except that `x.all()` is true.

`run` starts Python on it. In that process, `log` tells what a block of code launched.
"""

import contextlib
import ctypes
import hashlib
import importlib.metadata
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch

import stand_in
from ascend_kernels import _C
from ascend_kernels._tiling import chips
from ascend_kernels._tiling.job import View

HERE = Path(__file__).parent

# torch_npu picks some paths by CANN's release, so each of its own releases is told the one it was made for.
OLDER_CANN = {
    "8.5.0": ["2.7.1.post2", "2.8.0.post2", "2.9.0"],
    "9.0.0": ["2.7.1.post4", "2.8.0.post4", "2.9.0.post2"],
}
NEWEST_CANN = "9.1.0"

IGNORED_CALLS = """
    aclDestroyTensor aclDestroyTensorList aclDestroyScalar aclDestroyScalarList aclDestroyIntArray
    aclDestroyBoolArray aclDestroyFloatArray aclrtMemset aclrtMemsetAsync aclSetCompileopt
    aclCreateTensorDesc aclDestroyTensorDesc aclCreateDataBuffer aclDestroyDataBuffer aclSetTensorDescName
    aclSetTensorFormat aclSetTensorPlaceMent aclSetTensorShape aclopCreateAttr aclopDestroyAttr
    aclopSetAttrBool aclopSetAttrDataType aclopSetAttrFloat aclopSetAttrInt aclopSetAttrString
    aclopSetAttrListBool aclopSetAttrListFloat aclopSetAttrListInt aclopSetAttrListListInt
"""

# By their numbers in aclDataType.
DTYPES = {
    0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16", 8: "uint32",
    9: "int64", 10: "uint64", 11: "float64", 12: "bool", 16: "complex64", 17: "complex128", 27: "bfloat16",
    33: "complex32", 35: "float8_e5m2", 36: "float8_e4m3fn",
}  # fmt: skip


def release(torch_npu):
    (distribution,) = importlib.metadata.distributions(name="torch_npu", path=[str(torch_npu.parent)])
    return distribution.version


def _build(directory, torch_npu):
    library = (torch_npu / "lib" / "libtorch_npu.so").read_bytes()
    names = sorted({name.decode() for name in re.findall(rb"(acl[A-Za-z]\w+)GetWorkspaceSize\0", library)})
    operators = directory / "names.cpp"
    operators.write_text('#include "dry.h"\n' + "".join(f"DRY_OPERATOR({name})\n" for name in names))
    sources = [HERE / "device.cpp", HERE / "operators.cpp", operators, f"-iquote{HERE}"]
    stand_in.build_runtime(directory, torch_npu, sources, stand_in.IGNORED_CALLS + IGNORED_CALLS)
    for name in ("opapi", "ascend_kernels_npu"):
        (directory / f"lib{name}.so").symlink_to("libascendcl.so")


def _built(torch_npu):
    """The folder of the libraries. They are built once for each state of their sources."""
    sources = [*HERE.parent.rglob("*"), *(stand_in.ROOT / "ascend_kernels" / "common").iterdir()]
    sources += (stand_in.ROOT / "csrc").glob("*.h")
    text = b"".join(path.read_bytes() for path in sorted(sources) if path.suffix in (".py", ".h", ".cpp"))
    directory = stand_in.ROOT / "build" / "dry" / f"{release(torch_npu)}-{hashlib.sha1(text).hexdigest()[:8]}"
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            (fresh := Path(scratch, "libraries")).mkdir()
            _build(fresh, torch_npu)
            with contextlib.suppress(OSError):  # Another process was quicker.
                fresh.rename(directory)
    return directory


def environment(chip="a2"):
    """The variables for a process that sees two devices of this SoC or family."""
    if reason := stand_in.why_unusable():
        raise SystemExit(reason)
    torch_npu, found = stand_in.find_torch_npu(), chips.find(chip)
    cann = next((name for name, users in OLDER_CANN.items() if release(torch_npu) in users), NEWEST_CANN)
    variables = stand_in.environment(
        _built(torch_npu), torch_npu, soc=found.name, cores=found.cores, arch=None, cann=cann
    )
    return variables | {"STAND_IN_ARCH": str(found.arch)}


def run(*arguments, chip="a2", **options):
    """Run `python ARGUMENTS` on the dry runtime. `options` go to `subprocess.run`."""
    return subprocess.run([sys.executable, *arguments], env=environment(chip), **options)


class BuiltInCall(NamedTuple):
    name: str  # such as aclnnInplaceCopy
    # In order: a `View` for a tensor, a float for a scalar, a list for a list. Plain C values are left out.
    operands: list

    @property
    def views(self):
        """The tensors among the operands, with each list spread out."""
        groups = (each if isinstance(each, list) else [each] for each in self.operands)
        return [each for group in groups for each in group if isinstance(each, View)]


class OurLaunch(NamedTuple):
    kernel: str
    entry: str
    cores: int


@dataclass
class Log:
    built_ins: list[BuiltInCall] = field(default_factory=list)
    ours: list[OurLaunch] = field(default_factory=list)

    def __len__(self):
        return len(self.built_ins) + len(self.ours)


def _decode(record):
    if "shape" in record:
        dtype = DTYPES.get(record["dtype"], "uint8")
        return View(tuple(record["shape"]), tuple(record["strides"]), dtype, getattr(torch, dtype).itemsize)
    if "kernel" in record:
        return OurLaunch(record["kernel"], list(_C.ENTRIES)[record["entry"]], record["cores"])
    return float(record["number"]) if "number" in record else BuiltInCall(**record)


@contextlib.contextmanager
def log():
    """Yield a `Log` of what all threads launch in the block. It is filled when the block ends."""
    runtime, filled = ctypes.CDLL("libascendcl.so"), Log()
    runtime.dry_close_log.restype = ctypes.c_char_p
    torch.npu.synchronize()
    runtime.dry_open_log()
    try:
        yield filled
    finally:
        torch.npu.synchronize()
        for line in runtime.dry_close_log().splitlines():
            record = json.loads(line, object_hook=_decode)
            (filled.ours if isinstance(record, OurLaunch) else filled.built_ins).append(record)
