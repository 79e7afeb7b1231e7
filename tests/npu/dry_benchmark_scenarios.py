"""`make bench` as it runs on an NPU host. The times here mean nothing."""

import json
import sys

import run
from stand_in import dry


def test_each_time_stands_beside_the_modelled_one(tmp_path, monkeypatch, capsys):
    arguments = ["optimiser", "plain_sub", "block_casts", "--rounds=1", f"--output={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["run", *arguments])
    run.main()
    rows = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    assert [row["name"] for row in rows] == [
        *("plain_sub", "adamw_fp32", "adamw_bf16", "clip_gradients", "adamw_8bit"),
        *("quantize_4bit", "dequantize_4bit", "quantize_blockwise", "dequantize_blockwise"),
    ]
    output = capsys.readouterr().out
    for row in rows:
        measured, modelled = row["seconds"]["ours"], row["modelled_seconds"]["ours"]
        assert modelled > row["bytes"] / 2e12
        assert f"{modelled * 1e6:.1f} {f'({measured / modelled:.2f})':>7}" in output


def test_a_block_casts_twin_is_the_generic_form():
    for workload in run.BLOCK_CASTS:
        operands = run.operands_on("npu", workload)
        with dry.log() as ours:
            workload.ours(*operands)
        with dry.log() as twin:
            workload.twin(*operands)
        assert ([launch.kernel for launch in ours.ours], len(ours)) == ([workload.name], 1)
        assert len(twin.built_ins) > 2 and not twin.ours
