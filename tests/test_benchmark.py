"""The benchmark runs, and notices a wrong result. No time is asserted."""

import json
import sys

import pytest
import torch

import run
from workloads import Workload


def test_it_saves_a_report_and_a_chart(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "argv", ["run", "label_shift", "--rounds=1", "--scaling", f"--output={tmp_path}"]
    )
    run.main()
    (row,) = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    assert (row["name"], row["bytes"]) == ("label_shift", 2 * 64 * 4096 * 8)
    assert row["ratio"] == row["seconds"]["twin"] / row["seconds"]["ours"]
    assert f"{row['ratio']:.2f}" in capsys.readouterr().out
    assert "label_shift" in (tmp_path / "benchmark.svg").read_text()


def test_a_row_whose_results_differ_is_not_timed():
    wrong = Workload("wrong", lambda: [torch.arange(9.0)], lambda x: x.roll(1), lambda x: x.roll(2))
    with pytest.raises(AssertionError, match="not equal"):
        run.require_agreement(wrong, "cpu")
