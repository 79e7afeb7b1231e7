"""For each release, a module that calls every overload that it had.

The files in released/ were written with their release and torch 2.13, by running this module from tests/:

    python -m torch_integration.released_programs

They stand for programs that users have saved, so never write them again. A later release adds its own.
"""

import itertools
from pathlib import Path

import torch

import ascend_kernels as ak
from torch_integration.calls import random

FOLDER = Path(__file__).parent / "released"


class FirstRelease(torch.nn.Module):
    def __init__(self, ops):
        super().__init__()
        self.ops = ops

    def forward(self, a, b, half, x, mask, value):
        ops = self.ops
        ops.foreach_assign([a], [a + b])
        ops.assign_sub(a, x, alpha=0.5)
        ops.assign_sub(b, 2)
        ops.foreach_assign_sub([a, b], [x, x[0]], alpha=0.25)
        ops.assign(half, a)
        ops.assign(a[1], 7)
        ops.foreach_assign([b[1]], [x[0]])
        ops.masked_fill_(a, mask, value, invert=True)
        ops.masked_fill_(b, mask, -1)
        y = ops.masked_fill(ops.roll(x, x.shape[0] // 2, 0), mask, value)
        z = ops.masked_fill(ops.roll(x, (1, -2), (0, 1), fill=3), mask, float("-inf"), invert=True)
        return ops.cast(y, torch.float16), ops.roll(z, 5)


class SecondRelease(FirstRelease):
    """It added assign_lerp, seeds, and 0-d tensors for numbers."""

    def forward(self, a, b, half, x, mask, value):
        ops, results = self.ops, list(super().forward(a, b, half, x, mask, value))
        for factor, seed in itertools.product([0.25, value / 8], [5, mask.sum()]):
            half = ops.cast(x, torch.bfloat16, rounding_seed=seed)
            ops.assign(half[0], 2, rounding_seed=seed)
            ops.assign(half[1], a[1] / 3, rounding_seed=seed)
            ops.foreach_assign([half[2]], [b[2]], rounding_seed=seed)
            ops.assign_sub(half, 3, alpha=factor, rounding_seed=seed)
            ops.assign_sub(half, a, alpha=factor, rounding_seed=seed)
            ops.foreach_assign_sub([half, half], [x, b], alpha=factor, rounding_seed=seed)
            ops.assign_lerp(half, b, factor, rounding_seed=seed)
            ops.foreach_assign_lerp([half], [x], factor, rounding_seed=seed)
            results.append(half)
        return tuple(results)


class ThirdRelease(SecondRelease):
    """It added assign_mul and AdamW. With these powers of two, AdamW's arithmetic is exact."""

    def forward(self, a, b, half, x, mask, value):
        ops, results = self.ops, list(super().forward(a, b, half, x, mask, value))
        for factor, seed in itertools.product([0.3, value / 8], [5, mask.sum()]):
            half = ops.cast(x, torch.bfloat16)
            ops.assign_mul(half, factor, rounding_seed=seed)
            ops.foreach_assign_mul([half[1]], factor, rounding_seed=seed)
            results.append(half)
        for lr in 0.25, value / 3:
            param, exp_avg, exp_avg_sq = (x * 8).round(), x.sign(), torch.full_like(x, 4)
            settings = {"beta1": 0.5, "beta2": 0.0, "eps": 0.0, "weight_decay": 0.5, "grad_scale": value / 3}
            ops.foreach_adamw(
                [param], [b.sign() + 2 * (b == 0)], [exp_avg], [exp_avg_sq], [value / 1.5], lr=lr, **settings
            )
            results += [param, exp_avg, exp_avg_sq]
        return tuple(results)


PROGRAMS = {"0.1.0": FirstRelease, "0.2.0": SecondRelease, "0.3.0": ThirdRelease}


def inputs(rows):
    a, b, x = (random(rows, 4, seed=seed) for seed in range(3))
    return a, b, torch.zeros(rows, 4, dtype=torch.bfloat16), x, random(4, seed=3) > 0, torch.tensor(1.5)


def schemas():
    """Those of the private ops too, which saved programs hold."""
    names = sorted(name for name in torch._C._dispatch_get_all_op_names() if "ascend_kernels::" in name)
    return [torch._C._get_schema(*name.partition(".")[::2]) for name in names]


def main():
    rows = {0: torch.export.Dim("rows", min=3)}
    module = PROGRAMS[ak.__version__](ak)
    program = torch.export.export(module, inputs(6), dynamic_shapes=(*[rows] * 4, None, None))
    for name, form in {"mutating": program, "functionalised": program.run_decompositions()}.items():
        for node in form.graph.nodes:
            # These hold the paths of the machine that exports.
            node.meta.pop("stack_trace", None)
            node.meta.pop("from_node", None)
        with open(FOLDER / f"{ak.__version__}-{name}.pt2", "xb") as file:
            torch.export.save(form, file)
    (FOLDER / f"{ak.__version__}-schemas.txt").write_text("".join(f"{schema}\n" for schema in schemas()))


if __name__ == "__main__":
    main()
