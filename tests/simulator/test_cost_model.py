"""The cost model gives the errors that the docs publish, and responds to what it says it does."""

import runpy

import pytest
import torch

from ascend_kernels._tiling import chips
from simulator.kernel_library import CSRC, launch

ROOT = CSRC.parent
CHECK = runpy.run_path(str(ROOT / "benchmarks" / "cost_model_check.py"))
A2 = chips.find("Ascend910B2")


@pytest.mark.parametrize("case", CHECK["CASES"], ids=lambda case: case[0].split(":")[0])
def test_the_published_error_is_current(case):
    assert CHECK["row"](*case) in (ROOT / "docs" / "cost-model.md").read_text().splitlines()


def add(buffers):
    x, y = torch.arange(64 * 1024).remainder(1000).half(), torch.ones(64 * 1024).half()
    z = torch.empty_like(x)
    arguments = [x, y, z, 16, 4096, 4096, buffers, False, False]
    record = launch("sound_kernels.cpp", "add", A2, arguments, written=[z], cores=3)
    assert z.equal(x + y)
    return record


def test_work_is_counted_for_each_core():
    record = add(buffers=1)
    assert (record.bytes_read, record.bytes_written) == (4 * 64 * 1024, 2 * 64 * 1024)
    assert [core[:4] for core in record.per_core] == [(n * 16384, n * 8192, 3 * n, n) for n in (6, 5, 5)]
    assert record.modelled_us == record.launch_us + record.per_core[0].elapsed_us


def test_pipes_overlap_only_as_far_as_the_queues_allow():
    single, double = add(buffers=1).per_core[0], add(buffers=2).per_core[0]
    assert single.elapsed_us >= single.load_us + single.vector_us
    assert double.load_us < double.elapsed_us < 0.75 * single.elapsed_us


def test_alignment_is_judged_within_the_allocation():
    """The device aligns allocations to a line, wherever the host's happen to lie."""

    def load_us(x):
        y = torch.empty(2048, dtype=torch.uint8)
        record = launch("sound_kernels.cpp", "copy_bytes", A2, [x, 0, y, 0, 2048], written=[y])
        return record.per_core[0].load_us

    storage = torch.zeros(4096, dtype=torch.uint8)
    moved = torch.from_numpy(storage.numpy()[32:])
    assert load_us(storage) == load_us(moved) == load_us(storage[512:]) < load_us(storage[32:])
