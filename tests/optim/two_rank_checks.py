"""The optimisers under DDP, FSDP, ZeRO and distributed checkpoints. two_ranks.py runs these on each rank."""

import contextlib
import functools
import tempfile
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
    set_state_dict,
)
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import ascend_kernels as ak
from optim import frameworks, resharding
from optim.frameworks import CLIP, HALFWAY, SETTINGS, SKIPPED
from optim.models import moments_of, snapshot
from optim.test_random_bits import HALF_A_PLACE, SIZE, assert_unrelated, make
from torch_integration.test_docs import run_section

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def make_model(dtype=torch.float32):
    """Seven rows shard unevenly, one row leaves rank 1 with nothing, and a frozen bias leaves a hole."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1)).to(dtype)
    model[0].bias.requires_grad_(False)
    return model


def train(model, optimizer, steps, alone=False, clip=None):
    for step in steps:
        batch = torch.randn(8, 5, generator=torch.Generator().manual_seed(step))
        rows = batch if alone else batch.chunk(2)[dist.get_rank()]
        optimizer.zero_grad()
        model(rows.to(next(model.parameters()).dtype)).square().mean().backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
    return optimizer


def whole(optimizer):
    return [
        {key: each.full_tensor() if isinstance(each, DTensor) else each for key, each in state.items()}
        for state in snapshot(optimizer)
    ]


def of_both_ranks(tensor):
    gathered = [torch.empty_like(tensor) for _ in range(2)]
    dist.all_gather(gathered, tensor)
    return gathered


@contextlib.contextmanager
def shared_directory():
    with tempfile.TemporaryDirectory() as own:
        names = [own]
        dist.broadcast_object_list(names)
        yield Path(names[0])
        dist.barrier()


def assert_trains_like_one_process(model):
    ours = train(model, ak.optim.AdamW(model.parameters(), 0.1, max_grad_norm=0.05), range(4))
    alone = make_model()
    theirs = train(alone, torch.optim.AdamW(alone.parameters(), 0.1), range(4), alone=True, clip=0.05)
    assert_close(whole(ours), snapshot(theirs))
    assert type(ours.grad_norm) is torch.Tensor
    assert ours.grad_norm > 0.05


@check
def ddp_adamw_trains_like_one_process(mesh):
    assert_trains_like_one_process(nn.parallel.DistributedDataParallel(make_model()))


@check
def fsdp2_adamw_trains_like_one_process(mesh):
    model = fully_shard(make_model(), mesh=mesh)
    assert model[2].weight.to_local().numel() == (7, 0)[dist.get_rank()]
    assert_trains_like_one_process(model)


@check
def ddp_replicas_round_alike(mesh):
    model = nn.parallel.DistributedDataParallel(make_model(torch.bfloat16))
    torch.manual_seed(dist.get_rank())
    if dist.get_rank() == 0:
        spare = make_model(torch.bfloat16)
        train(spare, ak.optim.AdamW(spare.parameters()), range(2))
    for state in snapshot(train(model, ak.optim.AdamW(model.parameters()), range(4))):
        for each in state.values():
            assert torch.equal(*of_both_ranks(each.float()))


@check
def shards_round_apart_and_replicas_alike(mesh):
    def level(placement, size):
        return distribute_tensor(torch.full((size,), 1.5, dtype=torch.bfloat16), mesh, [placement])

    params = [nn.Parameter(level(*each)) for each in [(Shard(0), 2 * SIZE)] * 2 + [(Replicate(), SIZE)]]
    optimizer = make([{"params": params[:1]}, {"params": params[1:]}])
    for number, param in enumerate(params):
        param.grad = torch.full_like(param, 1 + number / 32)
    with CommDebugMode() as mode:
        optimizer.step()
    assert mode.get_total_counts() == 0
    average = level(Shard(0), 2 * SIZE)
    ak.optim.get_ema_multi_avg_fn(0.5)([average], [average + 2 * HALF_A_PLACE], torch.tensor(1))

    def results(param):
        tensors = param, optimizer.state[param]["exp_avg"], optimizer.state[param]["exp_avg_sq"]
        return [of_both_ranks(each.detach().to_local().float()) for each in tensors]

    assert all(torch.equal(*pair) for pair in results(params[2]))
    shards = [each for param in params[:2] for pair in results(param) for each in pair]
    assert_unrelated(shards + of_both_ranks(average.to_local().float()))


@check
def clipping_spans_shards_plain_tensors_and_fp16(mesh):
    values = torch.arange(1.0, 8.0)
    tensors = [distribute_tensor(each, mesh, [Shard(0)]) for each in (values, 2 * values.half())]
    params = [nn.Parameter(each) for each in (*tensors, 3 * values)]
    for param in params:
        param.grad = param.detach().clone()
    optimizer = ak.optim.AdamW(params, max_grad_norm=1)
    optimizer.step()
    assert_close(optimizer.grad_norm, values.norm() * 14**0.5)


@check
def a_plain_moment_of_a_sharded_parameter_is_refused(mesh):
    params = [nn.Parameter(distribute_tensor(torch.ones(4), mesh, [Shard(0)])) for _ in range(2)]
    optimizer = ak.optim.AdamW([{"params": [param]} for param in params])
    for param in params:
        param.grad = torch.ones_like(param)
    optimizer.step()
    optimizer.state[params[1]]["exp_avg"] = torch.ones(4)
    before = whole(optimizer)
    with pytest.raises(RuntimeError, match=r"group 1, the exp_avg of params\[0\] is not on its mesh"):
        optimizer.step()
    assert_close(whole(optimizer), before, rtol=0, atol=0)


@check
def fsdp2_with_a_grad_scaler_skips_on_every_rank(mesh):
    model, scaler = fully_shard(make_model(), mesh=mesh), torch.amp.GradScaler("cpu")
    ours = ak.optim.AdamW(model.parameters(), 0.1)
    for step in 0, 9, 1:
        ours.zero_grad()
        batch = torch.randn(8, 5, generator=torch.Generator().manual_seed(step))
        scaler.scale(model(batch.chunk(2)[dist.get_rank()]).square().mean()).backward()
        if step == 9 and dist.get_rank() == 0:
            model[0].weight.grad.to_local()[0, 0] = torch.inf
        scaler.step(ours)
        scaler.update()
    alone = make_model()
    assert_close(
        whole(ours), snapshot(train(alone, torch.optim.AdamW(alone.parameters(), 0.1), [0, 1], True))
    )


def resume_through_dcp(mesh, dtype, first, second):
    """Return two runs of four steps: one with `first`, and one that changes to `second` halfway."""
    model, later = (fully_shard(make_model(dtype), mesh=mesh) for _ in range(2))
    optimizer, resumed = train(model, first(model.parameters()), range(2)), second(later.parameters())
    with shared_directory() as directory:
        dcp.save(dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=directory)
        loaded = dict(zip("mo", get_state_dict(later, resumed), strict=True))
        dcp.load(loaded, checkpoint_id=directory)
    set_state_dict(later, resumed, model_state_dict=loaded["m"], optim_state_dict=loaded["o"])
    return whole(train(later, resumed, range(2, 4))), whole(train(model, optimizer, range(2, 4)))


@check
def fsdp2_resumes_from_a_distributed_checkpoint_with_the_same_bits(mesh):
    for state_dtype in None, torch.float32:
        kind = functools.partial(ak.optim.AdamW, state_dtype=state_dtype)
        runs = resume_through_dcp(mesh, torch.bfloat16, functools.partial(kind, rounding_seed=5), kind)
        assert_close(*runs, rtol=0, atol=0)
        assert runs[0][0]["exp_avg"].dtype == (state_dtype or torch.bfloat16)


@check
def fsdp2_distributed_checkpoints_load_in_both_directions(mesh):
    assert_close(*resume_through_dcp(mesh, torch.float32, ak.optim.AdamW, torch.optim.AdamW))
    assert_close(*resume_through_dcp(mesh, torch.float32, torch.optim.AdamW, ak.optim.AdamW))


FORMS = {
    "sharded": StateDictOptions(),
    "flattened": StateDictOptions(flatten_optimizer_state_dict=True),
    "full": StateDictOptions(full_state_dict=True),
    "broadcast": StateDictOptions(full_state_dict=True, cpu_offload=True, broadcast_from_rank0=True),
}


def save(model, optimizer, directory, form):
    state = dict(zip("mo", get_state_dict(model, optimizer, options=form), strict=True))
    if not form.full_state_dict:
        dcp.save(state, checkpoint_id=directory)
    elif dist.get_rank() == 0:
        torch.save(state, f"{directory}.pt")
    dist.barrier()


def load(model, optimizer, directory, form):
    if not form.full_state_dict:
        state = dict(zip("mo", get_state_dict(model, optimizer, options=form), strict=True))
        # By default DCP misreads FSDP1's keys on a rank that has no part of some tensor.
        dcp.load(
            state, checkpoint_id=directory, planner=dcp.DefaultLoadPlanner(flatten_sharded_tensors=False)
        )
    elif form.broadcast_from_rank0 and dist.get_rank() != 0:
        state = {"m": {}, "o": {}}
    else:
        state = torch.load(f"{directory}.pt", weights_only=True)
    form = StateDictOptions(**vars(form) | {"cpu_offload": False})
    set_model_state_dict(model, state["m"], options=form)
    set_optimizer_state_dict(model, optimizer, state["o"], options=form)


def run_wrapped(wrap, form, kind, dtype, directory, resume):
    """Train as frameworks.py asks. The loss of float32 is scaled, and overflows once."""
    model = wrap(frameworks.Model(dtype))
    # The checkpoint alone gives a resumed run its seed.
    seed = {} if resume or kind is torch.optim.AdamW else {"rounding_seed": 5}
    optimizer = kind(model.parameters(), **SETTINGS, **seed)
    scaler = ShardedGradScaler("cpu", enabled=dtype == torch.float32)
    is_fsdp1 = isinstance(model, FullyShardedDataParallel)
    clip = (
        model.clip_grad_norm_ if is_fsdp1 else lambda most: nn.utils.clip_grad_norm_(model.parameters(), most)
    )
    if resume:
        load(model, optimizer, directory, form)
    for step in frameworks.steps(resume):
        if step == SKIPPED and not scaler.is_enabled():
            continue
        optimizer.zero_grad()
        loss = model(frameworks.batch(step, dist.get_rank())) * (torch.inf if step == SKIPPED else 1)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        clip(CLIP)
        scaler.step(optimizer)
        scaler.update()
        if step + 1 == HALFWAY:
            save(model, optimizer, directory, form)
    frameworks.assert_has_its_format(optimizer)
    return get_model_state_dict(model, options=FORMS["full"]).values()


def assert_serves_in_each_form(wrap, *forms):
    for name in forms:
        with shared_directory() as directory:
            dtypes = [torch.float32] * (name == forms[0]) + [torch.bfloat16]
            frameworks.assert_serves(functools.partial(run_wrapped, wrap, FORMS[name]), directory, dtypes)


@check
def ddp_clips_skips_and_resumes(mesh):
    assert_serves_in_each_form(nn.parallel.DistributedDataParallel, "broadcast")


@check
def fsdp2_clips_skips_and_resumes_in_each_form(mesh):
    assert_serves_in_each_form(functools.partial(fully_shard, mesh=mesh), *FORMS)


def fsdp1(model, **options):
    return FullyShardedDataParallel(model, device_id=torch.device("cpu"), **options)


@check
def fsdp1_clips_skips_and_resumes(mesh):
    # torch 2.7 cannot load a sharded tensor on a rank that has no part of it.
    forms = ["full", "sharded"] if torch.__version__ >= "2.8" else ["full"]
    for use_orig_params in False, True:
        assert_serves_in_each_form(functools.partial(fsdp1, use_orig_params=use_orig_params), *forms)


@check
def zero_clips_and_resumes_from_a_gathered_checkpoint(mesh):
    def run(kind, dtype, directory, resume):
        model = nn.parallel.DistributedDataParallel(frameworks.Model(dtype))
        optimizer = ZeroRedundancyOptimizer(model.parameters(), kind, **SETTINGS)
        if resume:
            for each, saved in zip((model, optimizer), torch.load(directory, weights_only=True), strict=True):
                each.load_state_dict(saved)
        for step in frameworks.steps(resume):
            optimizer.zero_grad()
            model(frameworks.batch(step, dist.get_rank())).backward()
            nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step()
            if step + 1 == HALFWAY:
                optimizer.consolidate_state_dict()
                if dist.get_rank() == 0:
                    torch.save([model.state_dict(), optimizer.state_dict()], directory)
        return list(model.parameters())

    with shared_directory() as directory:
        frameworks.assert_serves(run, directory)


@check
def a_norm_of_one_ranks_shards_is_refused(mesh):
    for use_orig_params in False, True:
        params = list(fsdp1(make_model().requires_grad_(), use_orig_params=use_orig_params).parameters())
        with pytest.raises(ValueError, match="the model's own clip_grad_norm_"):
            ak.optim.AdamW(params, max_grad_norm=1)
    with pytest.raises(ValueError, match=r"ZeroRedundancyOptimizer.*clip_grad_norm_"):
        ZeroRedundancyOptimizer(make_model().parameters(), ak.optim.AdamW, max_grad_norm=1)


@check
def codes_move_between_one_rank_and_two(mesh):
    with shared_directory() as directory:
        resharding.check_each_pair(directory)


@check
def shards_get_codes_where_they_hold_whole_blocks_and_convert_both_ways(mesh):
    for dim, shapes, expected in [
        (0, [(67, 128), (1, 4096), (65536,)], [True, True, False]),
        (1, [(67, 128), (128, 48), (32, 16, 3, 3), (32, 32, 3, 3)], [True, False, False, True]),
    ]:
        narrow, wide, again = (
            resharding.make(mesh, shapes, dim, kind)[1]
            for kind in (ak.optim.AdamW8bit, ak.optim.AdamW, ak.optim.AdamW8bit)
        )
        wide.load_state_dict(resharding.train(narrow, mesh, range(2), dim).state_dict())
        again.load_state_dict(wide.state_dict())
        assert ["scales" in state for state in again.state.values()] == expected
        assert_close([moments_of(wide), moments_of(again)], [moments_of(narrow)] * 2, rtol=0, atol=0)


@check
def fsdp2_recipe_runs(mesh):
    with shared_directory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_section("training.md", "FSDP2")
