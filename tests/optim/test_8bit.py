"""ak.optim.AdamW8bit, on parameters that are large enough to get codes. frameworks.py runs it too."""

import copy
import functools
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.testing import assert_close

import ascend_kernels as ak
import moments
from ascend_kernels.optim import AdamW, AdamW8bit, _codes
from optim.frameworks import flat
from optim.models import (
    LARGE_SHAPES,
    assert_same_bits,
    held_by,
    moments_of,
    parameters,
    set_gradients,
    snapshot,
    through_a_file,
    train,
    two_groups,
)
from optim.test_checkpoints import FORMS, SINGLE_PROCESS, resumed, through_dcp
from torch_integration.compiler import fresh_compiler  # noqa: F401
from torch_integration.test_distributed import torchrun

DTYPES = [torch.float32, torch.bfloat16, torch.float16]


def make(kind=AdamW8bit, dtype=torch.float32, **options):
    return kind(two_groups(parameters(dtype, LARGE_SHAPES)), 0.01, **options)


def coded(optimizer):
    return ["scales" in optimizer.state[param] for param in held_by(optimizer)]


def assert_moves_alike(ours, theirs, start=None):
    start, expected = flat(start or parameters(shapes=LARGE_SHAPES)), flat(held_by(theirs))
    assert (flat(held_by(ours)) - expected).norm() < 0.1 * (expected - start).norm()


def test_which_parameters_get_codes_and_what_they_take():
    shapes = {
        (64, 64): (64, 4),
        (63, 64): None,  # small
        (3, 5, 320): (3, 5, 20),
        (32, 16, 3, 3): (32, 9),
        (16, 300): (16, 19),
        (512, 9): None,  # short rows that would end inside a block
        (16384,): None,  # a norm or a bias
        (40001,): (2501,),
    }
    optimizer = train(AdamW8bit(parameters(torch.bfloat16, shapes)), [0])
    for param, scales in zip(held_by(optimizer), shapes.values(), strict=True):
        state = {
            key: (each.dtype, each.shape) for key, each in optimizer.state[param].items() if key != "step"
        }
        codes, moment = (torch.uint8, param.shape), (torch.bfloat16, param.shape)
        if scales:
            assert state == {
                "exp_avg_codes": codes,
                "exp_avg_sq_codes": codes,
                "scales": (torch.uint8, scales),
            }
        else:
            assert state == {"exp_avg": moment, "exp_avg_sq": moment}


@pytest.mark.parametrize(
    "options",
    [{}, {"maximize": True, "weight_decay": 0.5, "betas": (0.5, 0.9)}, {"rounding_seed": None}],
    ids=str,
)
def test_it_follows_pytorch(options):
    ours = train(make(**options), range(6))
    options = {name: value for name, value in options.items() if name != "rounding_seed"}
    assert coded(ours) == [True, False, True, True, True]
    assert_moves_alike(ours, train(make(torch.optim.AdamW, **options), range(6)))


def test_clipping():
    ours, theirs = make(eps=0.1, max_grad_norm=5), make(torch.optim.AdamW, eps=0.1)
    for step in range(3):
        set_gradients(held_by(theirs), step)
        norm = nn.utils.clip_grad_norm_(held_by(theirs), 5)
        theirs.step()
        assert_close(train(ours, [step]).grad_norm, norm)
    assert_moves_alike(ours, theirs)


def test_a_channels_last_weight_has_the_bits_of_a_contiguous_one():
    plain, other = make(dtype=torch.float32), make(dtype=torch.float32)
    weight = held_by(other)[3]
    weight.data = weight.data.to(memory_format=torch.channels_last)
    assert_same_bits(train(other, range(3)), train(plain, range(3)))


@pytest.mark.parametrize("chip", ["a2", "950"])
def test_the_simulated_chips(chip):
    with ak.simulate(chip):
        ours = train(make(), range(2))
    assert_moves_alike(ours, train(make(torch.optim.AdamW), range(2)))


@pytest.mark.slow
def test_elements_whose_gradients_differ_widely_move_as_in_float32():
    def through_the_class(params, grads, beta2, **settings):
        params[0].grad = grads[0]
        return AdamW8bit(params, betas=(0.9, beta2), **settings).step

    (((low, median, high), largest, of_float32),) = moments.follow(moments.Trial(), [through_the_class])
    assert low > 0.6
    assert median == pytest.approx(1, abs=0.1)
    assert high < 1.6
    assert largest < 2 * of_float32


@pytest.mark.parametrize("value", [torch.inf, torch.nan, 1e30])
def test_one_wild_gradient_spares_its_block_across_a_checkpoint(value):
    def run(kind):
        optimizer = train(make(kind), [0])
        set_gradients(held_by(optimizer), 1)
        held_by(optimizer)[0].grad[0, 3] = value
        optimizer.step()
        return held_by(train(resumed(optimizer, kind), [2, 3]))[0].detach()[0, :16]

    ours, theirs = run(AdamW8bit), run(torch.optim.AdamW)
    assert torch.equal(ours.isfinite(), theirs.isfinite())
    assert_close(ours[4:], theirs[4:], rtol=0, atol=0.005)


def test_a_new_optimiser_each_round_is_unbiased():
    param, generator = (
        nn.Parameter(torch.ones(64, 64, dtype=torch.bfloat16)),
        torch.Generator().manual_seed(0),
    )
    for _ in range(200):
        optimizer = AdamW8bit([param], 1e-4, weight_decay=0)
        for _ in range(5):
            param.grad = (1 + torch.randn(64, 64, generator=generator) / 4).bfloat16()
            optimizer.step()
    assert param.float().mean().item() == pytest.approx(0.9014, abs=0.002)
    assert param.float().std() < 0.025


@pytest.mark.parametrize("kind", [AdamW, AdamW8bit])
def test_stepping_during_backward_has_the_bits_of_a_whole_step(kind):
    whole, early = make(kind, torch.bfloat16), make(kind, torch.bfloat16)

    def step_and_free(param):
        early.step()
        param.grad = None

    for param in held_by(early):
        param.register_post_accumulate_grad_hook(step_and_free)
    for _ in range(3):
        for optimizer in whole, early:
            sum(param.sin().sum() for param in held_by(optimizer)).backward()
        whole.step()
        whole.zero_grad()
    assert_same_bits(early, whole)


def test_a_compiled_step_and_a_copy_have_the_eager_bits():
    eager = train(make(dtype=torch.bfloat16), [0])
    twin = copy.deepcopy(eager)
    twin.step = torch.compile(twin.step, backend="aot_eager")
    assert_same_bits(train(twin, [1, 2]), train(eager, [1, 2]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("options", [{}, {"rounding_seed": 5, "max_grad_norm": 1}], ids=str)
def test_a_resumed_run_has_the_same_bits(dtype, options):
    whole = train(make(dtype=dtype, **options), range(2))
    with torch.inference_mode():
        saved = through_a_file(whole.state_dict())
    second_half = resumed(whole, AdamW8bit)
    second_half.load_state_dict(saved)
    assert_same_bits(train(second_half, range(2, 4)), train(whole, range(2, 4)))


@pytest.mark.filterwarnings(SINGLE_PROCESS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_of_distributed_state_dict(tmp_path, form):
    whole = train(make(dtype=torch.bfloat16, rounding_seed=5), range(2))
    assert_same_bits(train(through_dcp(whole, AdamW8bit, tmp_path, form), [2]), train(whole, [2]))


def test_a_group_that_sets_state_dtype_keeps_ordinary_moments():
    groups = two_groups(parameters(torch.bfloat16, LARGE_SHAPES))
    groups[1]["state_dtype"] = torch.bfloat16
    whole = train(AdamW8bit(groups), [0])
    assert coded(whole) == coded(resumed(whole, AdamW8bit)) == [True, False, False, False, False]


@pytest.mark.parametrize(
    "kind", [torch.optim.AdamW, AdamW, functools.partial(AdamW, state_dtype=torch.float32)]
)
def test_it_loads_ordinary_moments_as_the_nearest_codes(kind, monkeypatch):
    monkeypatch.setattr(_codes, "_PIECE", 1000)
    theirs = train(make(kind), range(3))
    ours = resumed(theirs, AdamW8bit)
    assert coded(ours) == [True, False, True, True, True]
    assert_close(moments_of(ours), moments_of(theirs), rtol=0.126, atol=1e-7)
    assert_moves_alike(train(ours, range(3, 6)), train(theirs, range(3, 6)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_adamw_loads_it_and_gives_it_back_without_loss(dtype, monkeypatch):
    monkeypatch.setattr(_codes, "_PIECE", 1000)
    ours = train(make(dtype=dtype), range(3))
    wide = resumed(ours, AdamW)
    assert not any(coded(wide))
    assert_close(moments_of(wide), moments_of(ours), rtol=0, atol=0)
    assert_same_bits(train(resumed(wide, AdamW8bit), [3]), train(ours, [3]))


def test_a_second_moment_just_under_a_power_of_two_stays_finite():
    theirs = train(torch.optim.AdamW(parameters(shapes=[(64, 64)])), [0])
    (state,) = theirs.state.values()
    state["exp_avg_sq"].copy_(1.9374 * 2.0 ** torch.arange(-32, 32)[:, None])
    ours = AdamW8bit(held_by(theirs))
    ours.load_state_dict(theirs.state_dict())
    assert_close(moments_of(ours)[0][1], state["exp_avg_sq"], rtol=1 / 16, atol=0)


def test_it_loads_a_released_checkpoint():
    stored = torch.load(Path(__file__).parent / "released" / "0.3.0-dtypes.pt", weights_only=True)["float16"]
    optimizer = AdamW8bit(two_groups([param.requires_grad_() for param in stored["params"]]))
    optimizer.load_state_dict(stored["optimizer"])
    assert_close(optimizer.state_dict()["state"], stored["optimizer"]["state"], check_dtype=False)


def test_the_stored_format():
    """Users have checkpoints with these keys and bytes, so they must keep their meaning."""
    state = {
        "step": torch.tensor(9.0),
        "exp_avg_codes": torch.tensor([0x3C, 0xC1] * 2048, dtype=torch.uint8).view(128, 32),
        "exp_avg_sq_codes": torch.tensor([0x78, 0x81] * 2048, dtype=torch.uint8).view(128, 32),
        "scales": torch.tensor([127, 124] * 128, dtype=torch.uint8).view(128, 2),
    }
    optimizer = AdamW(parameters(shapes=[(128, 32)]))
    carried = '{"rounding_seed": 5, "max_grad_norm": 2.0, "has_codes": true}'
    group = optimizer.state_dict()["param_groups"][0] | {"decoupled_weight_decay": carried}
    optimizer.load_state_dict({"state": {0: state}, "param_groups": [group]})
    ((exp_avg, exp_avg_sq),) = moments_of(optimizer)
    assert exp_avg[5, 14:18].tolist() == [1, -2.5, 1 / 8, -2.5 / 8]
    assert exp_avg_sq[5, 14:18].tolist() == [1, 2.25, 1 / 64, 2.25 / 64]
    assert optimizer.max_grad_norm == 2


FAULTS = {
    "has no scales": lambda state: state.pop("scales"),
    "has no exp_avg_sq_codes": lambda state: state.pop("exp_avg_sq_codes"),
    "has no exp_avg$": lambda state: state.pop("exp_avg_codes"),
    "its scales has": lambda state: state.update(scales=state["scales"][:, :-1]),
    "its exp_avg_codes has": lambda state: state.update(exp_avg_codes=state["exp_avg_codes"].flatten()),
    # As they are after PyTorch's AdamW has loaded them.
    "has dtype torch.float32, not uint8": lambda state: state.update(scales=state["scales"].float()),
}


@pytest.mark.parametrize("message", FAULTS)
@pytest.mark.parametrize("kind", [AdamW, AdamW8bit])
def test_damaged_state_is_refused_and_changes_nothing(kind, message):
    saved = train(make(), [0]).state_dict()
    FAULTS[message](saved["state"][2])
    optimizer = train(make(kind), [0])
    before = snapshot(optimizer)
    with pytest.raises(ValueError, match=f"AdamW: in group 1, .*{message}"):
        optimizer.load_state_dict(saved)
    assert_close(snapshot(optimizer), before, rtol=0, atol=0)


def test_bitsandbytes_state_is_refused():
    import bitsandbytes

    with pytest.raises(ValueError, match="has no exp_avg"):
        make().load_state_dict(train(make(bitsandbytes.optim.AdamW8bit), [0]).state_dict())


@pytest.mark.filterwarnings(SINGLE_PROCESS)
@pytest.mark.parametrize(("first", "second"), [(torch.optim.AdamW, AdamW8bit), (AdamW8bit, AdamW)])
class TestAnotherFormatThroughDcp:
    def test_moments_that_were_left_unread_are_noticed(self, tmp_path, first, second):
        source, optimizer = train(make(first), range(2)), make(second)
        dcp.save(get_optimizer_state_dict(nn.ParameterList(held_by(source)), source), checkpoint_id=tmp_path)
        model = nn.ParameterList(held_by(optimizer))
        state = get_optimizer_state_dict(model, optimizer)
        with pytest.raises(dcp.CheckpointException, match="Missing key"):
            dcp.load(state, checkpoint_id=tmp_path)
        dcp.load(state, checkpoint_id=tmp_path, planner=dcp.DefaultLoadPlanner(allow_partial_load=True))
        with pytest.raises(ValueError, match="have not been read"):
            set_optimizer_state_dict(model, optimizer, state)

    def test_a_flattened_state_dict_is_refused(self, first, second):
        with pytest.raises((ValueError, KeyError), match=r"exp_avg|have not been read"):
            through_dcp(train(make(first), range(2)), second, None, FORMS["flattened"])

    @pytest.mark.parametrize("form", ["nested", "full"])
    def test_a_state_dict_in_memory_loads(self, first, second, form):
        source = train(make(first), range(2))
        assert_same_bits(through_dcp(source, second, None, FORMS[form]), resumed(source, second))


@pytest.mark.slow
def test_state_moves_between_one_two_and_three_ranks(tmp_path):
    torchrun("--nproc-per-node=3", Path(__file__).with_name("resharding.py"), tmp_path)
