"""What a survey reports of CPU, meta and fake tensors. tests/npu/dry_survey_scenarios.py has an NPU's."""

import contextlib
import inspect
import re

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import ascend_kernels as ak
from ascend_kernels import _cli
from drop_in.outcomes import enabled, served
from torch_integration.calls import assert_equal, random

ELEMENTS = 4 * 16 * 2 * 64


def heads(**options):
    return torch.empty(4, 16, 2, 64, **options).transpose(1, 2)


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


@pytest.mark.parametrize(
    "tensors",
    [contextlib.nullcontext, lambda: torch.device("meta"), FakeTensorMode, torch.inference_mode],
    ids=["cpu", "meta", "fake", "inference"],
)
def test_a_permuted_cast(tensors):
    with tensors():
        x = heads()
        with ak.survey("Ascend910B2") as report:
            for _ in range(3):
                line = next_line()
                x.to(torch.bfloat16)
            x.contiguous().neg()
    assert (report.launches_saved, report.bytes_saved, report.our_launches) == (6, 3 * 12 * ELEMENTS, 3)
    assert (report.step_launches, report.step_bytes) == (11, (3 * 18 + 8 + 8) * ELEMENTS)
    cast, copy = report.calls
    assert (cast.op, cast.inside, cast.file, cast.line, cast.calls) == ("copy_", "to", __file__, line, 3)
    assert cast.layout.endswith("float32[4, 2, 16, 64] strides [2048, 64, 128, 1]")
    assert (copy.served, copy.passed, copy.launches) == (False, "saves no launch or pass", 1)


def test_the_printed_report():
    x = heads()
    with ak.survey("a2") as report:
        line = next_line()
        x.half()
    caveat, verdict, _, _, _, row = str(report).splitlines()
    assert caveat.startswith("These are a CPU's calls, seen on cpu tensors. An NPU's differ")
    assert (
        verdict
        == "On Ascend910B2, ak.enable() would save 2 of 3 launches (66.7%) and 98.3 kB of 147.5 kB (66.7%)."
    )
    assert row.split()[:5] == ["2", "98.3", "kB", "1", "to"]
    assert row.endswith(f"test_report.py:{line}")


def test_it_says_when_there_is_almost_nothing_to_gain():
    with ak.survey() as report:
        assert "nothing: no operator ran" in str(report)
        torch.nn.Linear(8, 8)(random(4, 8)).sum().backward()
    assert "would save almost nothing: 0 of" in str(report)


def test_a_long_report_is_cut_short():
    x = heads()
    with ak.survey() as report:
        exec("x.half()\n" * 40, {"x": x})
    assert len(report.calls) == 40
    assert len(str(report).splitlines()) == 11
    assert str(report).split()[-7:] == ["70", "3.4", "MB", "35", "and", "35", "more"]


def test_the_chip_matters():
    x, saved = torch.empty(2, 8, 8, 64, dtype=torch.half), []
    for chip in ("a2", "a3", "950"):
        with ak.survey(chip) as report:
            x.roll((1, 1), (1, 2))
        saved.append(report.launches_saved)
    assert saved == [5, 5, 0]
    with pytest.raises(ValueError, match="unknown chip 'H100'"):
        ak.survey("H100")


def test_backward_is_charged_to_the_forward_line():
    x = random(512, 128).requires_grad_()
    with ak.survey() as report:
        line = next_line()
        left = x[:, :64]
        left.sum().backward()
    assert [(row.inside, row.line, row.backward) for row in report.calls if row.served] == [
        ("slice_backward", line, True)
    ]


def test_it_launches_none_of_our_kernels_and_restores_the_drop_in():
    x = random(8, 4)
    expected = x.roll(1, 1)
    with enabled("a2") as launches:
        with contextlib.suppress(KeyError), ak.survey() as report, ak.enable("roll", "cpu"):
            assert_equal(x.roll(1, 1), expected)
            raise KeyError
        assert (launches, report.our_launches) == ([], 1)
        x.roll(1, 1)
    assert served() == {"roll": 1}


def test_a_7b_sized_tensor_and_sizes_that_depend_on_data():
    with ak.survey() as report, FakeTensorMode(shape_env=ShapeEnv()):
        x = torch.empty(1 << 17, 1 << 16).T.half()
        x[x[:, 0] > 0].float()
        x.roll(x[0, 0].long().item())
    assert report.bytes_saved == 12 << 33
    assert "3 calls have sizes that depend on data" in str(report)


def test_the_report_says_that_it_leaves_bitsandbytes_out():
    from bitsandbytes import functional

    packed, state = functional.quantize_4bit(torch.randn(8, 64))
    with ak.survey() as report:
        functional.dequantize_4bit(packed, state)
    assert "1 calls of bitsandbytes' ops count as one launch each" in str(report)


def test_the_hosts_own_tensors_are_left_out():
    with ak.survey() as report:
        heads(device="meta").half(), torch.empty(4, 64)[:, :32].zero_()
    assert (report.launches_saved, report.step_launches) == (2, 3)


def test_a_dtensor_counts_as_its_local_shard():
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=8)
    try:
        x = DTensor.from_local(heads(), init_device_mesh("cpu", (8,)), [Shard(0)], run_check=False)
        with ak.survey() as report:
            x.half()
    finally:
        torch.distributed.destroy_process_group()
    assert (report.step_launches, report.bytes_saved) == (3, 12 * ELEMENTS)


def shift_labels(x, y, mask):
    x.roll(-1, 0)[-1] = -100


def fill_the_middle(x, y, mask):
    x.roll(-1, 1)[:, 5] = -100


def use_the_inverse_twice(x, y, mask):
    inverse = ~mask
    x.masked_fill(inverse, 0), inverse.sum()


ADVICE = {
    "inverse": (lambda x, y, mask: x.masked_fill(~mask, 0), ("ak.masked_fill(invert=True)", 1)),
    "roll": (shift_labels, ("ak.roll(fill=)", 1)),
    "widening": (lambda x, y, mask: x.sub_(y.float()), ("ak.assign_sub", 1)),
    "two copies": (lambda x, y, mask: x.T.contiguous().half(), ("ak.assign", 1)),
    "to integers": (lambda x, y, mask: x.T.int(), ("ak.cast", 2)),
    "loop": (lambda x, y, mask: [a.copy_(b) for a, b in zip(x, y, strict=True)], ("ak.foreach_assign", 7)),
    "list": (lambda x, y, mask: torch._foreach_sub_(list(x), list(y)), ("ak.foreach_assign_sub", 15)),
    "not the edge": (fill_the_middle, None),
    "still needed": (use_the_inverse_twice, None),
    "two roundings": (lambda x, y, mask: x.half().bfloat16(), None),
    "one destination": (lambda x, y, mask: [x[0].sub_(row) for row in x[1:]], None),
}


@pytest.mark.parametrize(("step", "expected"), ADVICE.values(), ids=ADVICE)
def test_advice_on_direct_calls(step, expected):
    operands = random(8, 64), random(8, 64).bfloat16(), random(8, 64) > 0
    with ak.survey() as report:
        step(*operands)
    assert [(each.use, each.launches_saved) for each in report.advice] == ([expected] if expected else [])
    assert ("Direct calls would save on top" in str(report)) == bool(expected)


@pytest.mark.parametrize("clips", [False, True])
def test_it_tells_users_of_pytorchs_adamw_about_ours(clips):
    params = [torch.nn.Parameter(random(10, 10, seed=seed)) for seed in range(20)]
    optimizer = torch.optim.AdamW(params, fused=True)
    with ak.survey() as report:
        for _ in range(2):
            sum(each.sum() for each in params).backward()
            if clips:
                torch.nn.utils.clip_grad_norm_(params, 1.0, foreach=True)
            optimizer.step(lambda: params[0].exp())
    advice = report.optimiser
    assert (advice.steps, advice.launches - advice.launches_saved) == (2, 2 * 2)
    assert (advice.clipping_launches, advice.launches) == (40 * clips, 2 * 41 + 40 * clips)
    assert advice.bytes_saved == pytest.approx(2 * 2000 * 8 * clips, abs=1000)
    assert (advice.memory, advice.memory_in_bf16) == (32000, 16000)
    assert ("ak.optim.AdamW(max_grad_norm=) in place of" in str(report)) == clips
    assert "would then take 16.0 kB in place of 32.0 kB" in str(report)


@pytest.mark.parametrize(
    "make",
    [torch.optim.SGD, torch.optim.Adam, ak.optim.AdamW, lambda each: torch.optim.AdamW(each, amsgrad=True)],
)
def test_it_says_nothing_of_another_optimiser(make):
    param = torch.nn.Parameter(random(10))
    param.grad = random(10)
    with ak.survey() as report:
        make([param]).step()
    assert report.optimiser is None
    assert not report.as_dict()["failures"]


def test_a_built_in_has_the_price_that_explain_gives(capsys):
    _cli.main(["explain", "assign", "256x128", "--dtype", "fp16,fp32", "--strides", "128,1", "1,256"])
    ours, theirs = map(
        float, re.findall(r"(?m)^  (?:ours|built-in) .* ([0-9.]+) us sustained", capsys.readouterr().out)
    )
    with ak.survey() as report:
        torch.empty(256, 128, dtype=torch.half).copy_(torch.empty(128, 256).T)
    assert report.modelled_us_saved == pytest.approx(theirs - ours, abs=0.1)
