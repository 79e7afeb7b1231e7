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
    table = [row[33:].split() for row in capsys.readouterr().out.split("\n\n")[1].splitlines()[1:]]
    first, last, memory = ([float(row[column]) for row in table] for column in range(3))
    assert all(after < before - 1 for before, after in zip(first, last, strict=True))
    assert last[0] == pytest.approx(last[1], abs=1e-3)
    assert last[2] != last[3]
    assert memory == pytest.approx([3 * memory[3]] * 2 + [memory[3]] * 2, rel=0.01)


def test_every_loss_matches_pytorch(demo):
    ours, theirs = (
        demo["train"](ops, demo["MasterWeights"], torch.arange(200) * 7 % 50, 5, "cpu")[0]
        for ops in (ak, demo["PYTORCH"])
    )
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-3)


def test_a_step_uses_all_five_kernels(demo):
    with ak.simulate("Ascend910B2") as run:
        demo["train"](ak, demo["MasterWeights"], torch.arange(200) % 50, 1, "cpu")
    assert {launch.kernel for launch in run.launches} == {
        "assign",
        "assign_sub",
        "cast",
        "masked_fill",
        "roll",
    }
