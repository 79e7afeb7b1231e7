"""The real torch_npu on the dry runtime. It takes seconds to start, so all scenarios share one process."""

from pathlib import Path

import pytest

import stand_in
from stand_in import dry

pytestmark = pytest.mark.torch_npu


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_scenarios(marks):
    files = sorted(Path(__file__).parent.glob("dry_*_scenarios.py"))
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", marks, *files]
    process = dry.run(*arguments, cwd=stand_in.ROOT, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stdout + process.stderr
