"""The distributed checks. test_distributed.py runs this file on two processes, and reads its report."""

import contextlib
import copy
import itertools
import json
import os
import runpy
import sys
import traceback
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.experimental import implicit_replication
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing import assert_close

import ascend_kernels as ak
from adamw_reference import as_lists, coded_member
from ascend_kernels import _moment_codes
from ascend_kernels._cases.rounding import rounded
from ascend_kernels._compat import releases
from ascend_kernels._torch import seeds
from optim import two_rank_checks
from torch_integration import twins
from torch_integration.calls import assert_equal, random
from torch_integration.compiler import quick_compiler

CHECKS = {}
PLACEMENTS = [Replicate(), Shard(0), Shard(1)]
# Odd sizes, so that the two shards differ.
X, Y, MASK = random(5, 7), random(5, 7, seed=1), random(5, 7, seed=2) > 0


def check(function):
    CHECKS[function.__name__] = function
    return function


def spread(mesh, tensor, *placements):
    """Every rank holds `tensor` already, so this needs no communication."""
    whole = DTensor.from_local(tensor.clone(), mesh, [Replicate()] * mesh.ndim)
    return whole.redistribute(mesh, placements).detach()


def partial_sum(mesh):
    return DTensor.from_local((X, Y)[mesh.get_rank()].clone(), mesh, [Partial()])


@contextlib.contextmanager
def collectives(count):
    with CommDebugMode() as mode:
        yield
    assert mode.get_total_counts() == count


ELEMENTWISE = [
    lambda ops, x, y, mask: ops.assign(x, y),
    lambda ops, x, y, mask: ops.assign(x, 2),
    lambda ops, x, y, mask: ops.assign_sub(x, y, alpha=0.5),
    lambda ops, x, y, mask: ops.assign_sub(x, 2),
    lambda ops, x, y, mask: ops.assign_lerp(x, y, 0.25),
    lambda ops, x, y, mask: ops.foreach_assign_lerp([x], [y], torch.tensor(0.25))[0],
    lambda ops, x, y, mask: ops.cast(x, torch.bfloat16),
    lambda ops, x, y, mask: ops.masked_fill(x, mask, 2, invert=True),
    lambda ops, x, y, mask: ops.masked_fill(x, mask, torch.tensor(2.0)),
    lambda ops, x, y, mask: ops.masked_fill_(x, mask, 2),
    lambda ops, x, y, mask: ops.masked_fill_(x, mask, torch.tensor(2.0), invert=True),
    lambda ops, x, y, mask: ops.foreach_assign([x], [y])[0],
    lambda ops, x, y, mask: ops.foreach_assign_sub([x, x], [y, y], alpha=2)[0],
]


@check
def elementwise_ops_keep_their_placement_without_communication(mesh):
    for call, placement in itertools.product(ELEMENTWISE, PLACEMENTS):
        operands = [spread(mesh, tensor, placement) for tensor in (X, Y, MASK)]
        with collectives(0):
            result = call(ak, *operands)
        assert result.placements == (placement,)
        assert_equal(result.full_tensor(), call(twins, X.clone(), Y, MASK))


@check
def operands_placed_differently_or_broadcast(mesh):
    views = [lambda t: t, lambda t: t[0], lambda t: t[:, :1]]
    for call, view, own, other in itertools.product(ELEMENTWISE, views, PLACEMENTS, [Replicate(), Shard(0)]):
        x = spread(mesh, X, own)
        result = call(ak, x, spread(mesh, view(Y), other), spread(mesh, view(MASK), other))
        expected_x = X.clone()
        assert_equal(result.full_tensor(), call(twins, expected_x, view(Y), view(MASK)))
        assert_equal(x.full_tensor(), expected_x)
        assert x.placements == (own,)


@check
def masked_fill_broadcasts_x(mesh):
    for x, own, other in itertools.product([X[0], X[:1]], [Replicate(), Shard(0)], PLACEMENTS):
        result = ak.masked_fill(spread(mesh, x, own), spread(mesh, MASK, other), 2)
        assert_equal(result.full_tensor(), x.masked_fill(MASK, 2))


@check
def an_empty_shard(mesh):
    for call in ELEMENTWISE:
        result = call(ak, *(spread(mesh, tensor[:1], Shard(0)) for tensor in (X, Y, MASK)))
        assert_equal(result.full_tensor(), call(twins, X[:1].clone(), Y[:1], MASK[:1]))


@check
def roll_is_local_on_unsharded_dims_and_right_on_sharded_ones(mesh):
    rolls = [(2, 0), (-3, -1), ((1, 2), (0, 1)), (9, ())]
    for (shifts, dims), placement, fill in itertools.product(rolls, PLACEMENTS, [None, 7]):
        x = spread(mesh, X, placement)
        local = (placement, dims) in [(Shard(0), -1), (Shard(1), 0)] or placement == Replicate()
        with collectives(0 if local else 1):
            result = ak.roll(x, shifts, dims, fill=fill)
        assert result.placements == (placement,)
        assert_equal(result.full_tensor(), twins.roll(X, shifts, dims, fill=fill))


@check
def partial_sums(mesh):
    mask = spread(mesh, MASK, Replicate())
    assert ak.roll(partial_sum(mesh), 1, 0).placements == (Partial(),)
    for call in [
        lambda ops, x, mask: ops.roll(x, 1, 0),
        lambda ops, x, mask: ops.roll(x, 1, 0, fill=7),
        lambda ops, x, mask: ops.cast(x, torch.int32),
        lambda ops, x, mask: ops.cast(x, torch.float64),
        lambda ops, x, mask: ops.masked_fill(x, mask, 7),
        lambda ops, x, mask: ops.assign_sub(ops.cast(mask, torch.float32), x),
        lambda ops, x, mask: ops.assign_sub(x, ops.roll(x, 1, 0), alpha=0.5),
    ]:
        assert_close(call(ak, partial_sum(mesh), mask).full_tensor(), call(twins, X + Y, MASK))
    with pytest.raises(NotImplementedError, match="assign_sub: a destination placed"):
        ak.assign_sub(partial_sum(mesh), 1)


@check
def a_mesh_of_two_dims_and_strided_shards(mesh):
    layouts = [
        (init_device_mesh("cpu", (2, 1)), [Shard(1), Shard(0)]),
        (init_device_mesh("cpu", (1, 2)), [_StridedShard(0, split_factor=2), Shard(0)]),
    ]
    roll = [lambda ops, x, y, mask: ops.roll(x, 1, 0), lambda ops, x, y, mask: ops.roll(x, 1, 1)]
    for call, (grid, placements) in itertools.product(ELEMENTWISE + roll, layouts):
        result = call(ak, *(distribute_tensor(t[:4].clone(), grid, placements) for t in (X, Y, MASK)))
        assert result.placements == tuple(placements)
        assert_equal(result.full_tensor(), call(twins, X[:4].clone(), Y[:4], MASK[:4]))


def chain(ops, x, mask, value):
    y = ops.masked_fill(ops.roll(x, (1, 2), (0, 1), fill=3), mask, value)
    return ops.cast(ops.masked_fill_(y * y, ~mask, value), torch.float64) * y


@check
def gradients_eager_and_compiled(mesh):
    inputs = X.clone().requires_grad_(), torch.tensor(1.5, requires_grad=True)
    expected = torch.autograd.grad(chain(twins, inputs[0], MASK, inputs[1]).sum(), inputs)
    compiled = torch.compile(chain, backend="aot_eager", fullgraph=True)
    for function, placement in [*((chain, placement) for placement in PLACEMENTS), (compiled, Shard(0))]:
        x = spread(mesh, X, placement).requires_grad_()
        value = spread(mesh, torch.tensor(1.5), Replicate()).requires_grad_()
        function(ak, x, spread(mesh, MASK, placement), value).full_tensor().sum().backward()
        assert_close((x.grad.full_tensor(), value.grad.full_tensor()), expected)


@check
def every_write_compiled(mesh):
    def write_all(ops, copies, y, mask):
        for call, x in zip(ELEMENTWISE, copies, strict=True):
            call(ops, x, y, mask)

    actual, expected = [spread(mesh, X, Shard(0)) for _ in ELEMENTWISE], [X.clone() for _ in ELEMENTWISE]
    compiled = torch.compile(write_all, backend="aot_eager", fullgraph=True)
    compiled(ak, actual, spread(mesh, Y, Shard(1)), spread(mesh, MASK, Shard(0)))
    write_all(twins, expected, Y, MASK)
    assert_equal([x.full_tensor() for x in actual], expected)


@check
def fsdp2_learns_with_a_compiled_step(mesh):
    def step(ops, parameters):
        ops.foreach_assign_sub(parameters, [p.grad for p in parameters], alpha=0.5)

    torch.manual_seed(0)
    model = torch.nn.Linear(7, 5)
    stock = copy.deepcopy(model)
    fully_shard(model, mesh=mesh)
    compiled = torch.compile(step, fullgraph=True)
    for _ in range(3):
        for module, update, ops in [(model, compiled, ak), (stock, step, twins)]:
            module.zero_grad()
            module(X).square().mean().backward()
            with torch.no_grad(), quick_compiler():
                update(ops, list(module.parameters()))
    assert_close([p.full_tensor() for p in model.parameters()], list(stock.parameters()))


@check
def replicas_round_alike_and_shards_do_not(mesh):
    def on_each_rank(tensor):
        gathered = [torch.empty(tensor.to_local().shape) for _ in range(2)]
        dist.all_gather(gathered, tensor.to_local().float())
        return gathered

    halfway = torch.full((2, 1 << 14), 1 + 2**-8)
    for seed in (5, torch.tensor(5)):
        sources = [spread(mesh, halfway, placement) for placement in (Shard(0), Replicate(), Shard(1))]
        members = [ak.cast(source, torch.bfloat16) for source in sources]
        ak.foreach_assign(members, sources, rounding_seed=seed)
        cast = [ak.cast(source, torch.bfloat16, rounding_seed=seed) for source in sources]
        single = [
            ak.assign(each.clone(), source, rounding_seed=seed)
            for each, source in zip(cast, sources, strict=True)
        ]
        for result in (*members, *cast, *single):
            first, second = on_each_rank(result)
            agreement = (first == second).float().mean()
            assert agreement == 1 if result.placements == (Replicate(),) else abs(agreement - 0.5) < 0.02
        plain = ak.foreach_assign([halfway.bfloat16() for _ in range(2)], [halfway] * 2, rounding_seed=5)
        assert_equal(members[1].to_local(), plain[1])


def optimiser_lists(mesh, placements):
    """Destinations and sources."""
    halfway = torch.full((2, 1 << 10), 2**-8)
    sources = [spread(mesh, halfway, each) for each in placements]
    return [torch.full_like(source, 1.5, dtype=torch.bfloat16) for source in sources], sources


@check
def a_list_is_one_call_for_each_run_of_one_shard_number(mesh):
    for placements, runs in [
        ([Shard(0), Shard(1), Shard(0)], 1),
        ([Shard(0), Replicate(), Replicate(), Shard(0)], 3),
    ]:
        destinations, sources = optimiser_lists(mesh, placements)
        with collectives(0), ak.simulate("Ascend910B2") as run:
            ak.foreach_assign_sub(destinations, sources, rounding_seed=5)
        assert len(run.launches) == (runs if mesh.get_rank() else 1)
        for member, (destination, source) in enumerate(zip(destinations, sources, strict=True)):
            shard = mesh.get_rank() * source.placements[0].is_shard()
            seed = (5 + member * seeds.MEMBER_STEP + shard * seeds.SHARD_STEP) % 2**64
            assert_equal(destination.to_local(), rounded(1.5 - source.to_local(), seed))


@check
def a_bad_member_of_a_later_call_is_refused_before_any_write(mesh):
    destinations, sources = optimiser_lists(mesh, [Shard(0), Replicate(), Replicate(), Shard(0)])
    destinations[3] = destinations[3].float()
    with pytest.raises(RuntimeError, match=r"vars\[3\]"):
        ak.foreach_assign_sub(destinations, sources, rounding_seed=5)
    assert (destinations[0].to_local() == 1.5).all()


@check
def scales_are_sharded_with_their_blocks(mesh):
    def step(*members):
        ak.foreach_adamw_8bit(*as_lists(members), lr=0.25)

    def sharded(shape, placement):
        *tensors, count = coded_member(shape)
        return *(spread(mesh, each, placement) for each in tensors), count

    # The second rank's part of the last one is empty.
    layouts = [((5, 300), Shard(0)), ((3, 64), Shard(1)), ((3, 300), Replicate()), ((1, 32), Shard(0))]
    members = [sharded(*layout) for layout in layouts]
    with collectives(0):
        step(*members)
    for member, (shape, _) in zip(members, layouts, strict=True):
        step(whole := coded_member(shape))
        assert_equal(member[0].full_tensor(), whole[0])
        results = _moment_codes.decode(*(each.full_tensor() for each in member[2:5]))
        torch.testing.assert_close(results[1], _moment_codes.decode(*whole[2:5])[1], rtol=0.13, atol=0)
    # Each rank has 156 elements and 10 scales in a row, which would fit if blocks started again there.
    with pytest.raises(NotImplementedError, match="splits its blocks"):
        step(sharded((2, 312), Shard(1)))
    with pytest.raises(RuntimeError, match="same mesh and placements"):
        step((*members[0][:4], members[0][4].full_tensor(), members[0][5]))


@check
def an_untested_release_takes_the_public_way(mesh):
    with mock.patch.object(releases, "NEWEST_TESTED", (2, 0)):
        elementwise_ops_keep_their_placement_without_communication(mesh)
        a_list_is_one_call_for_each_run_of_one_shard_number(mesh)


@check
def a_write_bumps_the_version(mesh):
    x = spread(mesh, X, Shard(0))
    before = x._version
    ak.assign(x, 1)
    assert x._version == before + 1


@check
def bad_input_raises_on_every_rank(mesh):
    x = spread(mesh, X, Shard(0))
    with pytest.raises(RuntimeError, match="assign"):
        ak.assign(x, spread(mesh, Y[:4], Shard(0)))  # the second rank's shards would agree
    with pytest.raises(RuntimeError, match=r"masked_fill: got mixed torch\.Tensor and DTensor"):
        ak.masked_fill(x, MASK, 1)
    with pytest.raises(RuntimeError, match="foreach_assign: cannot write a DTensor"):
        ak.foreach_assign([x, X.clone()], [x + 1, x])
    assert_equal(x.full_tensor(), X)
    with implicit_replication():
        assert_equal(ak.masked_fill(x, MASK, 1).full_tensor(), X.masked_fill(MASK, 1))


def trains_like_one_process(mesh, wrap):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_distributed.py"))
    model, stock = (example["build"](example[name], "cpu") for name in ("Model", "StockModel"))
    forward = wrap(model)
    for batch in example["make_batches"](steps=4, rows=6):
        with ak.simulate("Ascend910B2") as run:
            example["step"](model, forward, batch.chunk(2)[mesh.get_rank()])
        example["step"](stock, stock, batch)
        assert {launch.kernel for launch in run.launches} == {"roll", "masked_fill", "assign_sub"}
    trained = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    assert_close(trained, list(stock.parameters()))


@check
def ddp_trains_like_one_process(mesh):
    trains_like_one_process(mesh, torch.nn.parallel.DistributedDataParallel)


@check
def fsdp2_trains_like_one_process(mesh):
    trains_like_one_process(mesh, lambda model: fully_shard(model, mesh=mesh))


@check
def the_training_page_runs(mesh):
    from torch_integration.test_docs import run_section

    run_section("training.md", "Distributed")


def main(directory):
    releases.NEWEST_TESTED = (999, 0)  # as in conftest.py
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    # With one cache, ranks whose shards differ in size load each other's graphs.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(directory, f"inductor-{dist.get_rank()}"))
    mesh = init_device_mesh("cpu", (2,))
    failures = {}
    for name, function in (CHECKS | two_rank_checks.CHECKS).items():
        # In torch 2.7, FSDP2 over gloo does not match one process even on PyTorch's own ops.
        if name.startswith("fsdp2") and torch.__version__ < "2.8":
            continue
        try:
            function(mesh)
            failures[name] = None
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    Path(directory, f"{dist.get_rank()}.json").write_text(json.dumps(failures))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
