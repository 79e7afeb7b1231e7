"""What we rely on from PyTorch's private APIs. After a torch upgrade, look here first."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

import ascend_kernels as ak
from ascend_kernels._compat import internals
from torch_integration.calls import EVERY_OVERLOAD, MASK, assert_equal, random


def test_private_apis_are_used_in_one_file():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]")
    sources = Path(ak.__file__).parent.rglob("*.py")
    # The documented `torch._foreach_` functions are private in name only.
    texts = {source.name: source.read_text().replace("torch._foreach_", "") for source in sources}
    assert [name for name, text in texts.items() if private.search(text)] == ["internals.py"]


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
    torch.autograd.graph.increment_version([frozen, normal])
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


def test_a_missing_private_name_costs_a_feature_and_not_the_import():
    script = """if True:
        import torch
        del torch._C._dynamo.eval_frame.set_code_exec_strategy, torch._C._autograd._get_sequence_nr
        del torch._C._profiler._RecordFunctionFast
        del torch._functorch.vmap.unwrap_batched, torch._functorch.pyfunctorch.VmapInterpreter
        del torch._subclasses.functional_tensor.FunctionalTensorMode, torch._ops.OperatorBase.py_impl
        del torch.utils._contextlib.context_decorator
        import ascend_kernels as ak
        x = torch.arange(3.0, requires_grad=True)
        ak.roll(x, [1]).backward(x.detach())
        assert ak.assign_sub(x.grad, 1).tolist() == [0, 1, -1]
    """
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "do not rely on torch.compile" in process.stderr
