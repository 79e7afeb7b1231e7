"""examples/train_language_model.py, which is `make demo`."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak

DEMO = str(Path(__file__).parents[2] / "examples" / "train_language_model.py")


@pytest.fixture
def demo():
    threads = torch.get_num_threads()
    yield runpy.run_path(DEMO)
    torch.set_num_threads(threads)


def test_the_loss_falls_and_matches_pytorch(demo, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [DEMO, "--steps=20"])
    demo["main"]()
    table = capsys.readouterr().out.split("\n\n")[-2].splitlines()[1:]
    _, ours, theirs = zip(*(map(float, row.split()) for row in table), strict=True)
    assert ours[-1] < ours[0] - 1
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_a_step_uses_all_five_kernels(demo):
    with ak.simulate("Ascend910B2") as run:
        demo["train"]("", ak, torch.arange(200) % 50, 1, "cpu")
    assert {launch.kernel for launch in run.launches} == {
        "assign",
        "assign_sub",
        "cast",
        "masked_fill",
        "roll",
    }
