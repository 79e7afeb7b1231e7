"""A module that calls every overload of release 0.1.0.

The files in released/ were written with that release and torch 2.13, by running this module from tests/:

    python -m torch_integration.released_programs

They stand for programs that users have saved, so never write them again. A later release adds its own.
"""

from pathlib import Path

import torch

import ascend_kernels as ak
from torch_integration.calls import random

FOLDER = Path(__file__).parent / "released"


class EveryOverload(torch.nn.Module):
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


def inputs(rows):
    a, b, x = (random(rows, 4, seed=seed) for seed in range(3))
    return a, b, torch.zeros(rows, 4, dtype=torch.bfloat16), x, random(4, seed=3) > 0, torch.tensor(1.5)


def schemas():
    names = sorted(
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("ascend_kernels::")
    )
    return [torch._C._get_schema(*name.partition(".")[::2]) for name in names]


def main():
    rows = {0: torch.export.Dim("rows", min=3)}
    program = torch.export.export(EveryOverload(ak), inputs(6), dynamic_shapes=(*[rows] * 4, None, None))
    for name, form in {"mutating": program, "functionalised": program.run_decompositions()}.items():
        for node in form.graph.nodes:
            # These hold the paths of the machine that exports.
            node.meta.pop("stack_trace", None)
            node.meta.pop("from_node", None)
        with open(FOLDER / f"0.1.0-{name}.pt2", "wb") as file:
            torch.export.save(form, file)
    (FOLDER / "0.1.0-schemas.txt").write_text("".join(f"{schema}\n" for schema in schemas()))


if __name__ == "__main__":
    main()
