"""What ak.optim.AdamW launches for Qwen2.5-0.5B. test_dry.py runs this file on the dry runtime."""

import pytest
import torch

import ascend_kernels as ak
import optimiser
from stand_in import dry


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("max_grad_norm", "most"), [(None, 8), (1.0, 30)])
def test_a_step_of_290_tensors_takes_few_launches(dtype, max_grad_norm, most):
    params = optimiser.dry_parameters(dtype, optimiser.LAYERS, sharded=False)
    optimizer = ak.optim.AdamW(optimiser.groups(params), max_grad_norm=max_grad_norm)
    optimizer.step()
    with dry.log() as log:
        optimizer.step()
    assert len(params) == 290
    assert len(log) <= most
    assert {launch.kernel for launch in log.ours} == {"adamw", "assign_sub"}
    assert bool(log.built_ins) == bool(max_grad_norm)
