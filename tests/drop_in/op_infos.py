"""Runs PyTorch's OpInfo samples with the drop-in off and on. Importing them changes torch's global state.

Usage: op_infos.py quick | all
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from drop_in.outcomes import EVERY_OP, enabled, outcome, served

DIRECT = {
    "roll",
    "masked_fill",
    "sub",
    "fill",
    "zero_",
    "cat",
    "clone",
    "contiguous",
    "to",
    "bfloat16",
    "bool",
}
DIRECT |= {"float", "long", "zeros_like", "full_like", "__getitem__", "index_put", "select", "diagonal"}
# Their results vary from run to run with uninitialised memory.
UNREPEATABLE = ("empty", "new_empty", "resize", "as_strided_scatter", "jiterator", "linalg.lstsq")


def transposed(tensor):
    """The same values, with the dims in the opposite order in memory."""
    order = list(reversed(range(tensor.dim())))
    return tensor.detach().permute(order).contiguous().permute(order).requires_grad_(tensor.requires_grad)


def on_copies(function, sample, relayout):
    """Return a call that gives the result, the arguments afterwards, and any gradients."""

    def fresh(given):
        if not isinstance(given, torch.Tensor) or given.layout != torch.strided:
            return given
        copy = given.detach().clone().requires_grad_(given.requires_grad)
        return transposed(copy) if relayout else copy

    args, kwargs = tree_map(fresh, ((sample.input, *sample.args), sample.kwargs))

    def call():
        torch.manual_seed(0)
        result = function(*args, **kwargs)
        outputs, leaves = (
            [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor) and each.requires_grad]
            for tree in (result, args)
        )
        if not outputs or not leaves:
            return result, args
        weights = [torch.rand(each.shape).to(each.dtype) for each in outputs]
        return result, args, torch.autograd.grad(outputs, leaves, weights, allow_unused=True)

    return call


def cases(info, dtypes, limit):
    for dtype in dtypes:
        if dtype in info.supported_dtypes("cpu"):
            differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
            for sample in list(info.sample_inputs("cpu", dtype, requires_grad=differentiable))[:limit]:
                yield info.op, sample
            if info.inplace_variant:
                for sample in list(info.sample_inputs("cpu", dtype))[:limit]:
                    if not (
                        info.name == "sub" and dtype.is_floating_point and sample.kwargs.get("alpha", 1) != 1
                    ):
                        yield info.inplace_variant, sample
    if info.error_inputs_func and limit is None:
        for error in info.error_inputs("cpu"):
            yield info.op, error.sample_input


def main(quick):
    warnings.simplefilter("ignore")
    compared, different = 0, 0
    for info in op_db:
        direct = info.name in DIRECT
        if info.name.startswith(UNREPEATABLE) or (quick and not direct):
            continue
        dtypes = [torch.float32]
        if direct and not quick:
            dtypes += [torch.bfloat16, torch.float64, torch.int64, torch.uint8, torch.bool, torch.complex64]
        for function, sample in cases(info, dtypes, 4 if quick or not direct else None):
            for relayout in (False, True):
                expected = outcome(on_copies(function, sample, relayout))
                for chip, ops in (("a2", None), (None, EVERY_OP)):
                    compared += 1
                    if outcome(on_copies(function, sample, relayout), enabled(chip, ops)) != expected:
                        different += 1
                        print(f"{info.full_name} on {chip}: {sample.summary()}", flush=True)
    print(f"{different} of {compared} outcomes differ; served {served()}")
    return bool(different) or served().keys() != set(EVERY_OP)


if __name__ == "__main__":
    sys.exit(main(quick=sys.argv[1] == "quick"))
