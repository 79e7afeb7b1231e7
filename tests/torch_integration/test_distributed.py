"""DTensor, DDP and FSDP2, on two gloo processes on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent
# In torch 2.7, FSDP2 over gloo does not match one process even on PyTorch's own ops.
FSDP_WORKS_ON_GLOO = torch.__version__ >= "2.8"


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path]),
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    }
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *launcher, f"--master-port={port}", *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_on_two_ranks(tmp_path):
    """One test for all the checks, because starting the processes is most of their cost."""
    torchrun(HERE / "two_ranks.py", tmp_path)
    for rank in range(2):
        report = json.loads((tmp_path / f"{rank}.json").read_text())
        assert "ddp_adamw_trains_like_one_process" in report
        assert ("fsdp2_trains_like_one_process" in report) == FSDP_WORKS_ON_GLOO
        failures = [f"{name} on rank {rank}:\n{trace}" for name, trace in report.items() if trace]
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)


def test_the_example_runs_under_torchrun():
    strategy = "fsdp" if FSDP_WORKS_ON_GLOO else "ddp"
    example = HERE.parents[1] / "examples" / "train_distributed.py"
    output = torchrun(example, "--steps=10", f"--strategy={strategy}")
    first, last = map(float, re.findall(r"loss (\S+)", output))
    assert f"{strategy.upper()} on 2 processes, over gloo" in output
    assert last < first - 1
    assert float(output.split()[-1]) < 1e-4
