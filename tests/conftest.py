import os
import tempfile

# Test processes share few cores, on which idle workers that spin would starve the rest.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import pytest
import torch
from hypothesis import HealthCheck, settings

import stand_in
from ascend_kernels._compat import releases
from targets import A2, ASCEND_950, CPU, NPU

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# This suite is what makes a release a tested one, so it takes the private fast paths on any.
releases.NEWEST_TESTED = (999, 0)

# Two on any machine: enough to cross a core boundary, and test processes do not crowd each other out.
torch.set_num_threads(2)


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "npu"],
        default="cpu",
        type=str.lower,
        help="cpu: the cpu back end and both simulated chips. npu: a real chip.",
    )


def pytest_configure(config):
    # Inductor's cache would not notice a change in our ops since the last run.
    cache = tempfile.TemporaryDirectory(prefix="inductor-")
    config.add_cleanup(cache.cleanup)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache.name
    if config.getoption("device") == "npu" and not (hasattr(torch, "npu") and torch.npu.is_available()):
        raise pytest.UsageError("--device npu: no NPU is available; see `python -m ascend_kernels info`")


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch_npu") and (reason := stand_in.why_unusable()):
        if os.environ.get("CI"):
            pytest.fail(f"{reason}. To leave these tests out, pass -m 'not torch_npu'", pytrace=False)
        pytest.skip(reason)


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        on_chip = metafunc.config.getoption("device") == "npu"
        metafunc.parametrize("target", [NPU] if on_chip else [CPU, A2, ASCEND_950], ids=str)
