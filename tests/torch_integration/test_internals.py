"""What we rely on from PyTorch's private APIs. After a torch upgrade, look here first."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

import ascend_kernels as ak
from ascend_kernels._compat import internals, releases
from ascend_kernels._torch import inductor
from ascend_kernels._torch.import_hook import after_import
from torch_integration import private_names
from torch_integration.calls import EVERY_OVERLOAD, MASK, assert_equal, random


def test_private_apis_are_used_in_one_file():
    assert list(private_names.by_file(Path(ak.__file__).parent)) == ["_compat/internals.py"]


@pytest.mark.parametrize(
    "line",
    [
        "torch._C.anything()",
        "from torch._inductor import ir",
        "import torch._dynamo",
        "from torch.autograd import forward_ad; level = forward_ad._current_level",
        "base = tensor._base",
        "getattr(tensor, '_local_tensor')",
        "key = 'FuncTorchBatched'",
        "file = join(root, '_sharding_prop.py')",
    ],
)
def test_each_kind_of_private_use_is_found_even_beside_a_file_of_the_same_name(tmp_path, line):
    for folder, text in {"a": "", "b": line, "c": "torch._foreach_add_(x._replace())"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.py").write_text(text)
    assert list(private_names.by_file(tmp_path)) == ["b/same.py"]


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


def test_a_tangent_is_seen():
    assert not internals.has_tangent(random(2))
    with forward_ad.dual_level():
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


def run_script(script, **variables):
    """Warnings are errors, since they too are a change in how a program runs."""
    command = [sys.executable, "-W", "error::UserWarning", "-c", f"if True:{script}"]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_a_missing_private_name_costs_a_feature_and_not_the_import():
    output = run_script("""
        import pytest, torch
        del torch._C._dynamo.eval_frame.set_code_exec_strategy, torch._C._autograd._get_sequence_nr
        del torch._subclasses.functional_tensor.FunctionalTensorMode, torch._ops.OperatorBase.py_impl
        del torch.utils._contextlib.context_decorator
        import ascend_kernels as ak, ascend_kernels._cli as cli
        x = torch.arange(3.0, requires_grad=True)
        ak.roll(x, 1).backward(x.detach())
        assert ak.assign_sub(x.grad, 1).tolist() == [0, 1, -1]
        with pytest.warns(UserWarning, match="do not rely on torch.compile"):
            ak.assign(torch.empty(3, device="meta"), 1)
        assert cli.main(["info"]) == 1
    """)
    assert "PROBLEM: with this torch, do not rely on torch.compile" in output


def test_a_callback_that_fails_does_not_fail_the_users_import(tmp_path, monkeypatch):
    (tmp_path / "a_users_module.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(releases, "MISSING", {})
    ran = []
    after_import("a_users_module", "the first", lambda: len(1, 2))
    after_import("a_users_module", "the second", lambda: ran.append(True))
    assert importlib.import_module("a_users_module").VALUE == 1
    assert ran and list(releases.MISSING) == ["the first"]


@pytest.mark.parametrize(("newest", "is_hooked"), [((2, 0), False), ((999, 0), True)])
def test_inductor_is_left_alone_on_an_untested_release(monkeypatch, newest, is_hooked):
    monkeypatch.setattr(releases, "NEWEST_TESTED", newest)
    monkeypatch.setattr(internals, "INDUCTOR_LOWERING", "sys")  # which is imported already
    ran = []
    inductor._when_inductor_loads(lambda: ran.append(True))
    assert bool(ran) == is_hooked


@pytest.mark.slow
@pytest.mark.parametrize("change", ["releases.NEWEST_TESTED = (2, 0)", "internals.register_lowering = None"])
def test_a_compiled_write_is_right_without_inductors_internals(change):
    run_script(f"""
        import sys, torch, ascend_kernels as ak
        from ascend_kernels._compat import internals, releases
        {change}
        from torch._inductor.utils import run_and_get_code
        def step(x, y):
            ak.foreach_assign_sub([x[1], x[2]], [y[0], y[1]])
        x, y = torch.ones(3, 2), torch.arange(4.0).view(2, 2)
        with torch._inductor.config.patch({{"cpp.vec_isa_ok": False, "fx_graph_cache": False}}):
            _, (code,) = run_and_get_code(torch.compile(step, fullgraph=True), x, y)
        assert x.tolist() == [[1, 1], [1, 0], [-1, -2]]
        assert "= torch.ops._functional_ascend_kernels.foreach_assign_sub" in code
    """)


@pytest.mark.parametrize("native", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_a_call_while_python_exits(native):
    script = """
        import atexit
        atexit.register(lambda: print(ak.assign_sub(ak.roll(torch.arange(3), 1), 1).tolist()))
        import torch, ascend_kernels as ak
    """
    assert run_script(script, ASCEND_KERNELS_NATIVE=native) == "[1, -1, 0]\n"
