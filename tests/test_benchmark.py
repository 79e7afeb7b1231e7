"""The benchmark runs, and notices a wrong result. No time is asserted."""

import json
import sys

import pytest
import torch

import caches
import census
import host_cost
import run
import timing
from workloads import KINDS, Workload, qwen_shapes, resized, resnet50_shapes, tensors_in


def test_it_saves_each_sides_own_time_in_a_report_and_a_chart(tmp_path, monkeypatch, capsys):
    def clock(call, repeats):
        """2 ms for a call that reaches our op, and 7 ms for any other."""
        with torch.profiler.profile() as profile:
            call()
        return 2e-3 if any("ascend_kernels" in event.name for event in profile.events()) else 7e-3

    monkeypatch.setattr(timing, "wall_seconds", clock)
    arguments = ["label_shift", "--size=reference", "--rounds=1", "--scaling", f"--output={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["run", *arguments])
    run.main()
    (row,) = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    assert (row["name"], row["bytes"], row["ratio"]) == ("label_shift", 2 * 64 * 4096 * 8, 3.5)
    assert "2000.0     7000.0   3.50     2.1" in capsys.readouterr().out
    assert all(text in (tmp_path / "benchmark.svg").read_text() for text in ("label_shift", "3.50"))


@pytest.mark.parametrize(
    ("shapes", "model"),
    [
        (qwen_shapes, census.MODELS["Qwen2.5-0.5B"]),
        (resnet50_shapes, census.Model("ResNetForImageClassification", {"num_labels": 1000}, None)),
    ],
    ids=["Qwen2.5-0.5B", "ResNet-50"],
)
def test_a_list_of_shapes_is_the_real_models(shapes, model):
    assert sorted(shapes()) == sorted(tuple(each.shape) for each in model.build_empty("meta").parameters())


def test_a_row_whose_results_differ_is_not_timed():
    wrong = Workload("wrong", lambda: [torch.arange(9.0)], lambda x: x.roll(1), lambda x: x.roll(2))
    with pytest.raises(AssertionError, match="not equal"):
        run.require_agreement(wrong, "cpu")


def test_quantisers_may_differ_in_a_few_codes_but_not_in_many():
    def with_wrong_codes(count):
        def twin(codes):
            return codes + (torch.arange(1000) < count)

        return Workload(
            "codes", lambda: [torch.zeros(1000, dtype=torch.uint8)], torch.clone, twin, exact=False
        )

    assert run.require_agreement(with_wrong_codes(5), "cpu")[1] == 2000
    with pytest.raises(AssertionError, match="not equal"):
        run.require_agreement(with_wrong_codes(15), "cpu")


@pytest.mark.parametrize("working_set", [1 << 20, 100 << 20])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_kind_takes_the_size_asked_for(kind, working_set):
    with torch.device("meta"):
        operands = resized(kind, working_set).operands()
        distinct = {id(tensor): tensor.nbytes for tensor in tensors_in([operands, kind.twin(*operands)])}
    assert sum(distinct.values()) == pytest.approx(working_set, rel=0.25)


def test_the_sizes_follow_the_caches_that_the_threads_use(tmp_path, monkeypatch):
    for cpu in range(4):
        for level, size, sharers in (2, "512K", cpu), (3, "15360K", "0-3"):
            cache = tmp_path / f"cpu{cpu}/cache/index{level}"
            cache.mkdir(parents=True)
            for name, value in {"level": level, "size": size, "shared_cpu_list": sharers}.items():
                (cache / name).write_text(f"{value}\n")
    monkeypatch.setattr(caches, "_CPUS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    assert caches.working_sets(2) == {"l2": 512 << 10, "llc": 4 << 20, "memory": 32 << 20}


def test_the_host_cost_has_a_time_for_every_side_and_repeats_no_new_shape():
    rows = host_cost.report_calls(host_cost.rows("cpu", 1), "cpu", 1)
    assert {row["op"] for row in rows} == {*host_cost.OPS, *host_cost.LISTS}
    assert all({"built-in", "torch.ops", "ak"} <= row["microseconds"].keys() for row in rows)
    new = next(row for row in host_cost.rows("cpu", 2) if row.case == "new dense shape")
    shapes = [x.shape for _ in range(12) for x, _, _ in new.operands()]
    assert len(set(shapes)) == len(shapes)
