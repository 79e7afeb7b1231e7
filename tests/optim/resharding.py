"""8-bit state through torch.distributed.checkpoint, from each number of ranks to each other.

two_rank_checks.py runs this on two ranks, and test_8bit.py as a program on three.
"""

import itertools
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing import assert_close

import ascend_kernels as ak
from optim.models import held_by, moments_of, parameters, set_gradients

# Rows that divide unevenly, a rank with none, rows that end inside a block, a convolution, and two vectors.
SHAPES = [(67, 128), (1, 4096), (17, 300), (35, 16, 3, 3), (5003,), (7,)]


def placed(tensor, mesh, dim):
    return distribute_tensor(tensor, mesh, [Shard(dim)], src_data_rank=None) if mesh else tensor


def make(mesh, shapes=SHAPES, dim=0, kind=ak.optim.AdamW8bit):
    model = nn.ParameterList(placed(each.detach(), mesh, dim) for each in parameters(torch.bfloat16, shapes))
    return model, kind(model.parameters(), 0.01)


def train(optimizer, mesh, steps, dim=0):
    for step in steps:
        twins = [torch.empty(param.shape, dtype=param.dtype) for param in held_by(optimizer)]
        set_gradients(twins, step)
        for param, twin in zip(held_by(optimizer), twins, strict=True):
            param.grad = placed(twin.grad, mesh, dim)
        optimizer.step()
    return optimizer


def check_each_pair(directory):
    """0 ranks stand for one process with plain tensors."""
    sizes = range(dist.get_world_size() + 1)
    meshes = {size: DeviceMesh("cpu", list(range(size))) if size else None for size in sizes}
    groups = {size: dist.new_group(range(max(size, 1))) for size in sizes}
    mine = [size for size in sizes if dist.get_rank() < max(size, 1)]
    for size in mine:
        model, optimizer = make(meshes[size])
        train(optimizer, meshes[size], range(3))
        assert ["scales" in state for state in optimizer.state.values()] == [True] * 4 + [False] * 2
        state, expected = get_optimizer_state_dict(model, optimizer), moments_of(optimizer)
        dcp.save(state, checkpoint_id=directory / f"{size}", process_group=groups[size])
        if dist.get_rank() == 0:
            torch.save(expected, directory / f"{size}.pt")
    dist.barrier()
    for saved, size in itertools.product(sizes, mine):
        model, optimizer = make(meshes[size])
        state = get_optimizer_state_dict(model, optimizer)
        dcp.load(state, checkpoint_id=directory / f"{saved}", process_group=groups[size])
        set_optimizer_state_dict(model, optimizer, state)
        assert_close(moments_of(optimizer), torch.load(directory / f"{saved}.pt"), rtol=0, atol=0)
        train(optimizer, meshes[size], [3])
    dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    check_each_pair(Path(sys.argv[1]))
    dist.destroy_process_group()
