"""Which calls are served, and what `stats` and the profiler say of them."""

import threading

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._drop_in import bitsandbytes_ops, choice
from ascend_kernels._drop_in.hooks import HOOKS
from ascend_kernels._runtime.extension import native
from ascend_kernels._tiling import chips
from drop_in.outcomes import EVERY_OP, LIST_OPS, enabled, served
from torch_integration.calls import assert_equal, random


def outcomes(name):
    record = ak.stats()[name]
    return record.passed | ({"served": record.served} if record.served else {})


X = random(64, 128)
LONG = torch.zeros(1 << 23, dtype=torch.int8)
PERMUTED = random(4, 16, 2, 64).transpose(1, 2)

CHOICES = {
    "a contiguous cast": ("copy_", lambda: X.half(), "saves no launch or pass"),
    "one transpose": ("copy_", lambda: X.T.contiguous(), "saves no launch or pass"),
    "a permuted cast": ("copy_", lambda: PERMUTED.half(), "served"),
    "float to integer": ("copy_", lambda: PERMUTED.int(), "the result could differ"),
    "to another device": ("copy_", lambda: PERMUTED.to("meta"), "on another device"),
    "a contiguous fill": ("fill_", lambda: torch.empty(9).fill_(1), "saves no launch or pass"),
    "a slice": ("zero_", lambda: torch.empty(64, 128)[:, :64].zero_(), "served"),
    "every other element": ("fill_", lambda: LONG[::2].fill_(0), "gaps in the destination"),
    "runs of 31 bytes": ("zero_", lambda: LONG.view(-1, 64)[:, :31].zero_(), "gaps in the destination"),
    "runs of 32 bytes": ("zero_", lambda: LONG.view(-1, 64)[:5000, :32].zero_(), "served"),
    "a few short runs": ("fill_", lambda: LONG[:512:2].fill_(0), "served"),
    "parts in short runs": (
        "cat",
        lambda: torch.cat([LONG.view(-1, 2, 2).mT] * 2, 2),
        "gaps in the destination",
    ),
    "short runs, and no launch saved": (
        "cat",
        lambda: torch.cat([X.view(-1, 2).T, X[0, :2, None]], 1),
        "gaps in the destination",
    ),
    "contiguous parts": ("cat", lambda: torch.cat([X, X]), "saves no launch or pass"),
    "permuted parts": ("cat", lambda: torch.cat([PERMUTED, PERMUTED], -1), "served"),
    "one launch for either": ("sub_", lambda: LONG[:4096].sub_(1), "served"),
    "an update of every other": ("sub_", lambda: LONG[::2].sub_(1), "gaps in the destination"),
    "float64": ("sub_", lambda: torch.empty(3, dtype=torch.float64).sub_(1), "unsupported"),
}


@pytest.mark.parametrize("chip", ["a2", "950"])
@pytest.mark.parametrize(("name", "call", "expected"), CHOICES.values(), ids=CHOICES)
def test_the_choice_on_a_chip(chip, name, call, expected):
    with enabled(chip) as launches:
        call()
    assert outcomes(name) == {expected: 1}
    assert len(launches) == (expected == "served")


@pytest.mark.parametrize(
    ("name", "shape", "call", "expected"),
    [
        ("copy_", (1024, 512), lambda x: x.T.contiguous(), "saves no launch or pass"),
        ("copy_", (3,), lambda x: x * 2, "saves no launch or pass"),
        ("roll", (4, 64, 32), lambda x: x.roll(1, 0), "served"),
        ("roll", (4, 64, 32), lambda x: x.mT.roll(1, 0), "served"),
        ("sub_", (4, 64, 64), lambda x: x.clone()[..., ::2].sub_(1), "served"),
    ],
)
def test_the_choice_on_the_cpu(name, shape, call, expected):
    x = random(*shape)
    with enabled():
        actual = call(x)
    assert outcomes(name)[expected] == 1
    assert_equal(actual, call(x))


@pytest.mark.parametrize("chip", [None, "a2"])
def test_a_named_op_is_served_wherever_it_is_supported(chip):
    short = LONG[:64]
    with enabled(chip, ["copy_", "sub_"]):
        X.half(), X.int(), short[::2].sub_(1), short.fill_(1)
    assert served() == {"copy_": 2, "sub_": 1}
    assert outcomes("fill_") == {}


def test_the_choice_is_made_once_for_a_layout(monkeypatch):
    x, asked = random(3, 7, 2, 96).transpose(1, 2)[..., :48], []
    rule = choice._reason_on_chip
    monkeypatch.setattr(choice, "_reason_on_chip", lambda *args: asked.append(args) or rule(*args))
    with enabled("a3"):
        for _ in range(3):
            x.bfloat16()
    assert (served(), len(asked)) == ({"copy_": 3}, 1)


@pytest.mark.parametrize("chip", ["a2", "950"])
@pytest.mark.parametrize("run", [1, 8, 16, 64, 1024])
def test_no_destination_that_the_rule_serves_is_modelled_as_slower(chip, run):
    wide = torch.empty((1 << 22) // run, 2 * run, dtype=torch.bfloat16, device="meta")
    x, y, mask = wide[:, :run], wide[:, :run].float(), wide[:, :run] > 0
    with ak.survey(chip) as report:
        x.copy_(y), x.fill_(1), x.zero_(), x.sub_(y), x.masked_fill_(mask, 1)
    assert [row.served for row in report.calls] == [run >= 16] * 5
    assert min(row.modelled_us_saved for row in report.calls) >= 0


def test_long_lists_of_ever_new_sizes_grow_no_cache():
    hook, chip, x = HOOKS[torch.ops.aten.cat.default], chips.find("a2"), torch.empty(99, 8, device="meta")
    for length in range(1, 40):
        choice.reason_to_pass(hook, chip, hook.describe([x[:length]] * 1000), True)
    assert choice.reason_to_pass.cache_info().currsize < 20


@pytest.mark.skipif(not native, reason="needs the native module")
def test_the_cpu_passes_cat_on_without_looking_at_its_parts():
    before = native.cached_bytes()
    with enabled():
        for length in range(1, 9):
            torch.cat([X[:length, :3]] * 100)
    assert (outcomes("cat"), native.cached_bytes()) == ({"saves no launch or pass": 8}, before)


def test_stats_count_every_thread_until_reset():
    threads = [threading.Thread(target=lambda: [X.roll(1) for _ in range(50)]) for _ in range(3)]
    X.roll(1)
    with enabled():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        X.half()
    X.roll(1)
    before = ak.stats(reset=True)
    assert list(before) == [*EVERY_OP, *LIST_OPS, *bitsandbytes_ops.NAMES]
    assert (before["roll"].served, before["roll"].passed) == (150, {})
    assert (before["copy_"].served, before["copy_"].passed) == (0, {"saves no launch or pass": 1})
    assert set(map(repr, ak.stats().values())) == {"Stats(served=0, passed={})"}


@pytest.mark.parametrize("chip", [None, "a2"])
def test_the_profiler_names_served_calls(chip):
    with enabled(chip), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(3):
            X.roll(1), X.half()
    ours = [event for event in profile.events() if event.name.startswith("ascend_kernels")]
    assert [(event.cpu_parent.name, event.name) for event in ours] == [
        ("aten::roll", "ascend_kernels::roll")
    ] * 3


def test_is_enabled():
    assert not ak.is_enabled()
    with ak.enable("roll", "cpu"):
        assert ak.is_enabled()
        with ak.enable([], "cpu"):
            assert not ak.is_enabled()
    assert not ak.is_enabled()


@pytest.mark.parametrize(
    "decorator", [lambda: ak.enable(device="cpu"), lambda: ak.enable], ids=["called", "bare"]
)
def test_enable_as_a_decorator(decorator):
    @decorator()
    def step(depth):
        """Its own words."""
        assert ak.is_enabled()
        if not depth:
            raise KeyError
        with pytest.raises(KeyError):
            step(depth - 1)
        return ak.is_enabled()

    assert not ak.is_enabled()
    assert (step(1), step(1), step.__doc__) == (True, True, "Its own words.")
    assert not ak.is_enabled()


def test_decorating_a_generator_and_decorating_while_enabled():
    with enabled():

        @ak.disable()
        def states():
            yield ak.is_enabled()
            yield ak.is_enabled()

        assert [(inside, ak.is_enabled()) for inside in states()] == [(False, True)] * 2
