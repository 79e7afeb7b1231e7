"""The compiler's settings for tests."""

import contextlib
from unittest import mock

import pytest
import torch


@contextlib.contextmanager
def quick_compiler():
    """Inductor without the C++ optimiser and vector headers, which take most of its time."""
    from torch._inductor import cpp_builder

    run = cpp_builder.run_compile_cmd

    def run_unoptimised(command, *args, **kwargs):
        return run(command.replace(" -O3 ", " -O0 "), *args, **kwargs)

    # A cached graph would skip the rules that are under test.
    settings = {"cpp.vec_isa_ok": False, "compile_threads": 1, "fx_graph_cache": False}
    with (
        mock.patch.object(cpp_builder, "run_compile_cmd", run_unoptimised),
        torch._inductor.config.patch(settings),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


@contextlib.contextmanager
def as_on_an_untested_release():
    """Inductor without our lowerings, so that it calls each functional form as it is."""
    from torch._inductor.lowering import lowerings

    ours = {op: lowerings.pop(op) for op in list(lowerings) if "ascend_kernels" in str(op)}
    try:
        yield
    finally:
        lowerings.update(ours)


@pytest.fixture(autouse=True)
def fresh_compiler():
    """A module that imports this gets it for every test."""
    torch.compiler.reset()
    with quick_compiler():
        yield
