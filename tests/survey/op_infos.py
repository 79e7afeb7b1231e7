"""Runs PyTorch's OpInfo and ModuleInfo samples forward and backward, with a survey and without.

Importing them changes torch's global state, so this is a process of its own.

Usage: op_infos.py all | NAME...
"""

import contextlib
import copy
import itertools
import sys
import warnings

import torch
from torch.testing._internal import common_methods_invocations as infos
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map

import ascend_kernels as ak

SAMPLES = 3
SETTINGS = {
    "float32": (torch.float32, contextlib.nullcontext),
    "complex64": (torch.complex64, contextlib.nullcontext),
    "autocast": (torch.float32, lambda: torch.autocast("cpu", torch.bfloat16)),
    "inference": (torch.float32, torch.inference_mode),
}
# Their results vary from run to run with uninitialised memory.
UNREPEATABLE = ("empty", "new_empty", "resize", "jiterator", "linalg.lstsq")
# docs/survey.md lists both exceptions. Under any dispatch mode, PyTorch takes another formula for these:
ROUNDED_DIFFERENTLY = ("cumprod", "masked.prod", "linalg.vander", "norm", "linalg.cond", "linalg.matrix_norm")
# And no mode can tell this op's caller from `pinverse`, which has switched autocast off.
KEEPS_FLOAT32 = ("linalg.pinv", "autocast")


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def run(function, arguments, setting):
    """Return the results, the arguments afterwards, their gradients and their versions, or else the error."""

    def fresh(given):
        is_tensor = isinstance(given, torch.Tensor)
        return given.detach().clone().requires_grad_(given.requires_grad) if is_tensor else given

    function = copy.deepcopy(function) if isinstance(function, torch.nn.Module) else function
    state = [*function.parameters(), *function.buffers()] if isinstance(function, torch.nn.Module) else []
    args, kwargs = tree_map(fresh, arguments)
    given, gradients = tensors_in((args, kwargs, state)), ()
    torch.manual_seed(0)
    try:
        with setting():
            result = function(*args, **kwargs)
        outputs, leaves = (
            [each for each in some if each.requires_grad] for some in (tensors_in(result), given)
        )
        if outputs and leaves:
            weights = [torch.rand(each.shape).to(each.dtype) for each in outputs]
            gradients = torch.autograd.grad(outputs, leaves, weights, allow_unused=True)
    except Exception as error:
        return [type(error).__name__]
    return tree_leaves((result, given, gradients, [each._version for each in given]))


@torch.inference_mode()
def difference(actual, expected, exact):
    if len(actual) != len(expected):
        return f"{actual[0]!r:.60} in place of {expected[0]!r:.60}"
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor):
            tolerance = {"rtol": 0, "atol": 0} if exact else {"rtol": 1e-3, "atol": 1e-4}
            try:
                torch.testing.assert_close(ours.to_dense(), theirs.to_dense(), equal_nan=True, **tolerance)
            except AssertionError as error:
                return str(error)
        elif repr(ours) != repr(theirs):
            return f"{ours!r:.60} in place of {theirs!r:.60}"
    return None


def op_samples(info, dtype):
    if dtype not in info.supported_dtypes("cpu"):
        return
    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    for function, requires_grad in ((info.op, differentiable), (info.inplace_variant, False)):
        samples = list(info.sample_inputs("cpu", dtype, requires_grad=requires_grad)) if function else []
        for sample in samples[:: -max(len(samples) // SAMPLES, 1)][:SAMPLES]:
            yield function, ((sample.input, *sample.args), sample.kwargs)


def module_samples(info, dtype):
    for training in (True, False) if dtype == torch.float32 else ():
        options = {"device": "cpu", "dtype": dtype, "requires_grad": True, "training": training}
        for sample in itertools.islice(info.module_inputs_func(info, **options), SAMPLES):
            if sample.forward_input and not info.is_lazy:
                made, called = sample.constructor_input, sample.forward_input
                yield info.module_cls(*made.args, **made.kwargs).train(training), (called.args, called.kwargs)


def main(names):
    warnings.simplefilter("ignore")
    lists = infos.foreach_unary_op_db + infos.foreach_binary_op_db + infos.foreach_pointwise_op_db
    subjects = [(info, op_samples) for info in infos.op_db + lists] + [
        (info, module_samples) for info in module_db
    ]
    compared, different = 0, 0
    for (info, samples), (label, (dtype, setting)) in itertools.product(subjects, SETTINGS.items()):
        if info.name.startswith(UNREPEATABLE) or not {"all", info.name} & set(names):
            continue
        if (info.name, label) == KEEPS_FLOAT32:
            continue
        for function, arguments in samples(info, dtype):
            expected = run(function, arguments, setting)
            with ak.survey() as report:
                actual = run(function, arguments, setting)
            compared += 1
            exact = info.name not in ROUNDED_DIFFERENTLY
            if problem := difference(actual, expected, exact) or report.as_dict()["failures"]:
                different += 1
                print(f"{info.name}, {label}: {str(problem)!r:.200}", flush=True)
    print(f"{different} of {compared} outcomes differ")
    return bool(different) or not compared


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
