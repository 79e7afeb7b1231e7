"""The native module: what never enters Python, what it still checks, and life without it."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ascend_kernels as ak
from ascend_kernels._runtime import extension
from torch_integration import twins
from torch_integration.calls import DIFFERENTIABLE, EVERY_OVERLOAD, MASK, assert_equal, each, random

PACKAGE = Path(ak.__file__).parent
ROOT = Path(__file__).parents[2]

needs_native = pytest.mark.skipif(extension.native is None, reason=extension.why_missing)


@contextlib.contextmanager
def python_calls():
    """Collect the package's functions that run, apart from the typed wrappers."""
    seen = []

    def note(frame, event, _):
        file = Path(frame.f_code.co_filename)
        if event == "call" and file.is_relative_to(PACKAGE) and file.name != "_api.py":
            seen.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)


def test_the_module_is_loaded_unless_it_is_switched_off():
    assert (extension.native is None) == (os.environ.get("ASCEND_KERNELS_NATIVE") == "0"), (
        extension.why_missing
    )


@needs_native
@each(EVERY_OVERLOAD)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_repeated_call_never_enters_python(call, context):
    with context():
        call(ak, random(3, 4), random(3, 4))
        x, y, expected = random(3, 4, seed=3), random(3, 4, seed=2), random(3, 4, seed=3)
        with python_calls() as seen:
            result = call(ak, x, y)
        assert_equal((result, x), (call(twins, expected, y), expected))
    assert not seen


@needs_native
def test_nor_does_a_call_with_strings_a_shape_or_two_results():
    def round_trip(x):
        packed, absmax = ak.quantize_4bit(x, 64, "nf4", torch.uint8)
        return ak.dequantize_4bit(packed, absmax, 64, "nf4", x.shape, x.dtype)

    first = round_trip(random(3, 64))
    with python_calls() as seen:
        again = round_trip(random(3, 64) * 2)
    assert_equal(again, first * 2)
    assert not seen


@needs_native
@pytest.mark.parametrize(
    "name", [name for name in DIFFERENTIABLE if "number" in name or name[:4] in ("cast", "roll")]
)
def test_nor_does_its_backward(name):
    def gradient(ops):
        x = random(3, 4).requires_grad_()
        result = DIFFERENTIABLE[name](ops, x, torch.tensor(1.5))
        return torch.autograd.grad(result, x, random(*result.shape, seed=4).to(result.dtype))

    gradient(ak)
    with python_calls() as seen:
        ours = gradient(ak)
    assert_equal(ours, gradient(twins))
    assert not seen


@needs_native
def test_a_new_number_or_new_addresses_need_no_new_plan():
    def step(ops, alpha):
        written = [random(size + 1, seed=size) for size in range(200)]
        written.append(written[7])
        return ops.foreach_assign_sub(written, [each + 1 for each in written], alpha=alpha)

    step(ak, 0.5)
    with python_calls() as seen:
        ours = step(ak, 2**-7)
    assert_equal(ours, step(twins, 2**-7))
    assert "prepare" not in seen and 0 < len(seen) < 50


@each({name: call for name, call in EVERY_OVERLOAD.items() if "assign" in name})
def test_a_repeated_write_bumps_the_version_once_for_each_member(call):
    x, y = random(3, 4), random(3, 4, seed=2)
    call(ak, x, y)
    once = x._version
    call(ak, x, y)
    assert x._version == 2 * once > 0 == y._version


ELEMENTWISE = {
    "assign": lambda ops, x, y, mask: ops.assign(x, y.double()),
    "assign a number": lambda ops, x, y, mask: ops.assign(x, 2.5),
    "assign a 0-d tensor": lambda ops, x, y, mask: ops.assign(x, y.sum()),
    "assign_sub": lambda ops, x, y, mask: ops.assign_sub(x, y, alpha=0.5),
    "cast": lambda ops, x, y, mask: ops.cast(x, torch.bfloat16),
    "masked_fill": lambda ops, x, y, mask: ops.masked_fill(x, mask, 3),
    "masked_fill_": lambda ops, x, y, mask: ops.masked_fill_(x, mask, y.sum()),
}


@each(ELEMENTWISE)
def test_one_dense_shape_after_another(call):
    layouts = [
        *(lambda t, size=size: t[: size * 6].view(size, 6) for size in (5, 1, 40_000, 7)),
        *(lambda t, size=size: t[: size * 6].view(size, 3, 2).permute(2, 0, 1) for size in (5, 1, 9)),
        lambda t: t[:1],
        lambda t: t.as_strided((1, 4), (77, 1)),
        lambda t: t[:24:2],
    ]

    def outcome(ops, layout):
        x, y = random(240_000), random(240_000, seed=2)
        result = call(ops, layout(x), layout(y), layout(y > 0))
        return result, x

    for layout in layouts:
        ours = outcome(ak, layout)
        assert_equal(ours, outcome(twins, layout))
        with ak.simulate("950"):  # which is always Python's work
            assert ours[0].numel() > 1000 or ours[0].stride() == outcome(ak, layout)[0].stride()


@needs_native
def test_a_new_dense_shape_is_only_tiled():
    ak.assign_sub(random(3, 101), random(3, 101))
    x, y = random(2, 5, 103), random(2, 5, 103)
    with python_calls() as seen:
        ak.assign_sub(x, y)
    assert "_plan" in seen and "_check" not in seen


HOOKED = {
    "roll": lambda x, y: x.roll(1, 1),
    "sub_": lambda x, y: x.sub_(2).sub_(y, alpha=4),
    "masked_fill": lambda x, y: x.masked_fill(MASK, 2),
    "copy_": lambda x, y: x.t().copy_(y.t().half()),
    "fill_": lambda x, y: x[1:].fill_(3),
    "zero_": lambda x, y: x[:, 1].zero_(),
    "cat": lambda x, y: torch.cat([x[:, 1:], y, x], -1),
}


@needs_native
@pytest.mark.parametrize("name", HOOKED)
@pytest.mark.parametrize("named", [True, False])
def test_a_repeated_call_of_the_drop_in_never_enters_python(name, named):
    def outcome(seed):
        x = random(3, 4, seed=seed)
        return HOOKED[name](x, random(3, 4, seed=seed + 1)), x

    with ak.enable([name] if named else None, "cpu"):
        ak.stats(reset=True)
        outcome(0)
        first = ak.stats(reset=True)[name]
        with python_calls() as seen:
            ours = outcome(2)
        assert ak.stats()[name] == first
    assert first.served if named else first.served or first.passed
    assert_equal(ours, outcome(2))
    assert not seen


def test_a_saved_mask_is_guarded_and_released():
    for _ in range(2):
        mask, x = MASK.clone(), random(3, 4).requires_grad_()
        loss = ak.masked_fill(x, mask, 1).sum()
        loss.backward(retain_graph=True)
        mask.logical_not_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        loss = ak.masked_fill(x, mask, 1).sum()
        loss.backward()
        with pytest.raises(RuntimeError, match="a second time"):
            loss.backward()


def test_compiled_autograd_tells_recorded_calls_apart():
    def gradient(ops, shift, context):
        x = random(3, 4).requires_grad_()
        result = ops.cast(ops.masked_fill_(ops.roll(x, shift, 1), MASK.roll(shift, 0), 2), torch.float64)
        loss = (result * random(3, 4, seed=5)).sum()
        with context:
            loss.backward()
        return x.grad

    for shift in (1, 2, 1):
        compiler = torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True))
        assert_equal(gradient(ak, shift, compiler), gradient(twins, shift, contextlib.nullcontext()))


@needs_native
def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    x, kept = torch.zeros(25_000), torch.zeros(3, 5)
    ak.assign(kept, 1)
    for length in range(len(x)):
        ak.assign(x[:length], length)
        if length % 1000 == 0:
            with python_calls() as seen:
                ak.assign(kept, 1)
            assert not seen
    assert 0 < extension.native.cached_bytes() <= 8 << 20
    assert_equal(x[:-1], torch.full((len(x) - 1,), len(x) - 1.0))


@needs_native
def test_long_lists_that_come_back_do_not_evict_one_another():
    # Many dims make the keys long, so that short lists will do. The cache stays larger, so this is a process.
    program = """
import sys, torch, ascend_kernels as ak
from ascend_kernels._runtime.extension import native

def lists(size):
    return [list(torch.zeros(2500, size, *[1] * 40).unbind()) for _ in range(2)]

steps = [lists(size) for size in (1, 2, 3)]
for _ in range(3):
    seen = []
    sys.setprofile(lambda frame, *_: seen.append(frame.f_code.co_name == "prepare"))
    for each in steps:
        torch.ops.ascend_kernels.foreach_assign(*each)
    sys.setprofile(None)
assert not any(seen) and 8 << 20 < native.cached_bytes() < 32 << 20
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@needs_native
def test_a_failure_while_planning_reaches_the_caller_and_is_not_cached(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = torch.arange(7919.0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ascend_kernels._tiling.planner.plan", interrupt)
        ak.roll(x, 4441)
    assert_equal(ak.roll(x, 4441), x.roll(4441))


def run_python(*arguments, **variables):
    process = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@needs_native
def test_everything_works_without_the_module():
    files = [
        "ops/test_errors.py",
        "ops/test_repeats.py",
        "torch_integration/test_autograd.py",
        "torch_integration/test_registration.py",
        "torch_integration/test_drop_in.py",
        "drop_in/test_same_outcome.py",
        "torch_integration/test_compile.py::test_forward_and_backward_with_dynamic_shapes[aot_eager]",
        "torch_integration/test_compiled_writes.py::test_cloned_sources_in_a_list",
    ]
    selection = "not Ascend and not opcheck and not gradcheck and not 950 and not swin and not op_infos"
    selection += " and not names_are_kept"  # No torch hands a named tensor to a Python kernel.
    if torch.__version__ < "2.8":  # It cannot hand a number past int64 to a Python kernel.
        selection += " and not huge_wrapped_number and not nothing_that_the_built_in_refuses"
    run_python(
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        "-k",
        selection,
        *(f"tests/{file}" for file in files),
        ASCEND_KERNELS_NATIVE="0",
    )


@needs_native
@pytest.mark.parametrize(
    ("stamp", "cause"), [("2.0.0 abc", "built for another torch (2.0.0)"), (None, "the build found no torch")]
)
def test_info_says_why_the_module_is_absent(tmp_path, stamp, cause):
    copy = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    (copy / "_native.torch").write_text(stamp) if stamp else (copy / "_native.torch").unlink()
    program = """if True:
        import sys, pytest, torch, ascend_kernels as ak, ascend_kernels._cli as cli
        assert ak.roll(torch.arange(3), 1).tolist() == [2, 0, 1]
        assert "ascend_kernels._native" not in sys.modules
        cli.main(["info"])
        with pytest.warns(UserWarning, match="without the native module"):
            ak.enable()
    """
    output = run_python("-c", program, PYTHONPATH=str(tmp_path))
    assert cause in output and "pip install --force-reinstall" in output
