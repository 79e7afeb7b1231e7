"""`make bench` as it runs on an NPU host. The times here mean nothing."""

import json
import sys

import run


def test_each_time_stands_beside_the_modelled_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["run", "optimiser", "plain_sub", "--rounds=1", f"--output={tmp_path}"])
    run.main()
    rows = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    assert [row["name"] for row in rows] == ["plain_sub", "adamw_fp32", "adamw_bf16", "clip_gradients"]
    output = capsys.readouterr().out
    for row in rows:
        measured, modelled = row["seconds"]["ours"], row["modelled_seconds"]["ours"]
        assert modelled > row["bytes"] / 2e12
        assert f"{modelled * 1e6:.1f} {f'({measured / modelled:.2f})':>7}" in output
