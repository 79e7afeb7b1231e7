"""What we rely on from PyTorch's private APIs. After a torch upgrade, look here first."""

import collections
import re
import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

import ascend_kernels as ak
from ascend_kernels._torch import eager, internals
from torch_integration.calls import EVERY_OVERLOAD, MASK, assert_equal, each, random


def test_private_apis_are_used_in_one_file():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]")
    sources = Path(internals.__file__).parent.glob("*.py")
    assert [source.name for source in sources if private.search(source.read_text())] == ["internals.py"]


@each(EVERY_OVERLOAD)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_an_ordinary_call_is_never_redispatched(call, context):
    x, y = random(3, 4), random(3, 4, seed=2)
    calls = collections.Counter()

    def count(frame, event, argument):
        if event == "call":
            calls[frame.f_code.co_filename, frame.f_code.co_name] += 1

    with context():
        sys.setprofile(count)
        try:
            call(ak, x, y)
        finally:
            sys.setprofile(None)
    assert calls[eager.__file__, "kernel"] == 1 or context is torch.inference_mode
    assert not [name for _, name in calls if name == "redispatch"]


def test_choosing_an_overload_reads_no_tensor(monkeypatch):
    printed = []
    monkeypatch.setattr(torch.Tensor, "__repr__", lambda self, **_: printed.append(self) or "")
    for call in EVERY_OVERLOAD.values():
        call(torch.ops.ascend_kernels, random(3, 4), random(3, 4))
    assert not printed


def test_a_value_on_meta_is_not_taken_for_a_number():
    x = torch.empty(3, 4, device="meta")
    assert torch.ops.ascend_kernels.masked_fill(x, x > 0, x[0, 0]).is_meta


def test_symbolic_tracing_passes_through_the_replaced_entries():
    def function(x, mask, value):
        return torch.ops.ascend_kernels.masked_fill(torch.ops.ascend_kernels.roll(x, 1, 0), mask, value)

    x, traced = random(3, 4), torch.fx.symbolic_trace(function)
    assert_equal(traced(x, MASK, 2), x.roll(1, 0).masked_fill(MASK, 2))


@pytest.mark.parametrize("any_requires_grad", [internals.any_requires_grad, internals._any_requires_grad])
def test_any_requires_grad_looks_into_lists(any_requires_grad):
    plain, tracked = random(2), random(2).requires_grad_()
    assert any_requires_grad([plain], [plain, tracked])
    assert not any_requires_grad([plain], plain, 1.5)


def test_forward_mode_shows_in_the_current_level():
    assert forward_ad._current_level < 0
    with forward_ad.dual_level():
        assert forward_ad._current_level == 0
        assert internals.has_tangent(forward_ad.make_dual(random(2), random(2)))
        assert not internals.has_tangent(random(2))


def test_increment_versions_passes_over_inference_tensors():
    with torch.inference_mode():
        frozen = random(2)
    normal = random(2)
    internals.increment_versions([frozen, normal])
    assert normal._version == 1


def test_calls_leave_the_thread_as_they_found_it():
    def state():
        included, excluded = (
            torch._C._dispatch_tls_local_include_set,
            torch._C._dispatch_tls_local_exclude_set,
        )
        allowed = torch._C._functorch.get_single_level_autograd_function_allowed
        return str(included()), str(excluded()), torch.is_grad_enabled(), allowed()

    before = state()
    with pytest.raises(RuntimeError):
        torch.func.grad(lambda x: ak.masked_fill(x, MASK.t(), 1).sum())(random(3, 4))
    with pytest.raises(RuntimeError):
        torch.vmap(lambda x: ak.masked_fill_(x, MASK.t(), 1))(random(2, 3, 4))
    assert state() == before
