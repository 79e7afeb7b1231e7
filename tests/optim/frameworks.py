"""What every framework is asked to do with our optimisers, and with PyTorch's beside them.

A framework's `run(kind, dtype, directory, resume)` trains `Model` for STEPS steps, with clipping, and
returns its whole weights. It saves into `directory` halfway, or with `resume` starts from what is there.
"""

import torch
from torch import nn
from torch.testing import assert_close

import ascend_kernels as ak

STEPS, HALFWAY = 6, 3
SKIPPED = 1  # Where there is a loss scaler, this step's loss is infinite.
CLIP = 0.05
SETTINGS = {"lr": 0.01, "eps": 1e-4}  # Adam would undo clipping, but for eps.

# Each class, and how far its float32 weights may end from PyTorch's, as a share of the way that they went.
KINDS = {ak.optim.AdamW: 1e-4, ak.optim.AdamW8bit: 0.1}


class Model(nn.Module):
    """67 rows shard unevenly, and one row leaves the second rank with nothing."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(128, 67), nn.Tanh(), nn.Linear(67, 1)).to(dtype)

    def forward(self, rows):
        return (self.layers(rows.to(self.layers[0].bias.dtype)).float() - 1).square().mean()


def batch(step, rank=0):
    return torch.randn(8, 128, generator=torch.Generator().manual_seed(2 * step + rank))


def steps(resume):
    return range(HALFWAY if resume else 0, STEPS)


def flat(weights):
    return torch.cat([each.detach().float().flatten() for each in weights])


def assert_has_its_format(optimizer):
    """Flat partitions get codes too, or AdamW8bit would save nothing there."""
    has_codes = any("scales" in state for state in optimizer.state.values())
    assert has_codes == isinstance(optimizer, ak.optim.AdamW8bit)


def assert_serves(run, directory, dtypes=(torch.float32, torch.bfloat16), start=None, slack=0):
    """Ours train as PyTorch's does, and a resumed run has the bits of a whole one."""
    start = flat(start or Model().parameters())
    expected = flat(run(torch.optim.AdamW, torch.float32, directory / "theirs", False))
    for kind, tolerance in KINDS.items():
        for dtype in dtypes:
            own = directory / f"{kind.__name__}-{dtype}"
            whole = flat(run(kind, dtype, own, False))
            error = (whole - expected).norm() / (expected - start).norm()
            assert error < tolerance + slack + 0.1 * (dtype == torch.bfloat16), (kind, dtype)
            assert_close(flat(run(kind, dtype, own, True)), whole, rtol=0, atol=0)
