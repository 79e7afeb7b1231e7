"""State dicts, to and from torch.optim.AdamW."""

import collections
import copy
import functools
from pathlib import Path

import numpy
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    get_state_dict,
    set_optimizer_state_dict,
    set_state_dict,
)
from torch.testing import assert_close

import ascend_kernels as ak
from optim.models import (
    assert_agree,
    assert_same_bits,
    held_by,
    parameters,
    set_gradients,
    snapshot,
    through_a_file,
    train,
    two_groups,
)

# Release 0.3.0 wrote these, and users have files like them. Never write them again.
RELEASED = Path(__file__).parent / "released"
RELEASED_SHAPES = [(5, 7), (33,), (), (2, 3)]
SINGLE_PROCESS = "ignore:torch.distributed is (disabled|unavailable)"


OPTIONS = [
    {},
    {"state_dtype": torch.float32, "rounding_seed": 2**63 + 5},
    {"max_grad_norm": 1, "rounding_seed": None},
]


def resumed(source, kind, **options):
    """Return a new optimiser of new parameters, loaded from `source`."""
    params = [param.detach().clone().requires_grad_() for param in held_by(source)]
    optimizer = kind(two_groups(params), **options)
    optimizer.load_state_dict(through_a_file(source.state_dict()))
    return optimizer


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_resumed_run_has_the_same_bits(dtype, options):
    whole = train(ak.optim.AdamW(two_groups(parameters(dtype)), 0.01, eps=1e-3, **options), range(3))
    second_half = resumed(whole, ak.optim.AdamW)
    assert_same_bits(train(second_half, range(3, 6)), train(whole, range(3, 6)))


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"foreach": True}])
def test_both_directions(options):
    whole = train(torch.optim.AdamW(two_groups(parameters()), 0.1, **options), range(2))
    ours = train(resumed(whole, ak.optim.AdamW), range(2, 4))
    back = train(resumed(ours, torch.optim.AdamW), range(4, 6))
    assert_agree(back, train(whole, range(2, 6)))


def test_pytorch_goes_on_from_a_run_that_began_here():
    ours = train(ak.optim.AdamW(two_groups(parameters()), 0.1), range(2))
    theirs = train(resumed(ours, torch.optim.AdamW), range(2, 4))
    assert_agree(train(ours, range(2, 4)), theirs)


def test_pytorchs_checkpoint_leaves_our_options_as_they_are():
    theirs = train(torch.optim.AdamW(two_groups(parameters(torch.bfloat16))), range(2))
    ours = resumed(theirs, ak.optim.AdamW, state_dtype=torch.float32, rounding_seed=7, max_grad_norm=2)
    assert {state["exp_avg_sq"].dtype for state in ours.state.values()} == {torch.float32}
    assert_close(snapshot(ours), snapshot(theirs), rtol=0, atol=0, check_dtype=False)
    twin = ak.optim.AdamW(
        two_groups(copy.deepcopy(held_by(ours))), state_dtype=torch.float32, rounding_seed=7, max_grad_norm=2
    )
    twin.state.update(zip(held_by(twin), copy.deepcopy(list(ours.state.values())), strict=True))
    assert_same_bits(train(ours, [2]), train(twin, [2]))


def test_pytorch_loads_a_checkpoint_that_has_our_options():
    ours = train(ak.optim.AdamW(two_groups(parameters()), 0.1, rounding_seed=3, max_grad_norm=1e9), range(2))
    theirs = resumed(ours, torch.optim.AdamW)
    assert theirs.param_groups[0]["decoupled_weight_decay"] is True
    assert_agree(train(ours, [2]), train(theirs, [2]))


def test_a_groups_own_options_are_restored_and_saved_again():
    groups = two_groups(parameters(torch.bfloat16))
    groups[1] |= {"rounding_seed": 9, "state_dtype": torch.float32}
    whole = ak.optim.AdamW(groups, rounding_seed=4)
    twice = resumed(resumed(whole, ak.optim.AdamW), ak.optim.AdamW)
    assert_same_bits(train(twice, range(2)), train(whole, range(2)))


@pytest.mark.parametrize(
    "options",
    [
        {"betas": collections.UserList([0.9, 0.95])},
        {"betas": numpy.array([0.9, 0.95]), "lr": numpy.float64(0.1), "eps": numpy.float32(0.125)},
        {"rounding_seed": numpy.int64(3), "max_grad_norm": numpy.float32(2), "state_dtype": "Float32"},
    ],
    ids=["UserList", "NumPy", "ours"],
)
def test_a_configs_own_types_are_saved_as_plain_ones(options):
    whole = train(ak.optim.AdamW(two_groups(parameters(torch.bfloat16)), **options), range(2))
    whole.param_groups[1]["lr"] = numpy.float64(0.01)  # as a schedule that is written in NumPy does
    assert_same_bits(train(resumed(whole, ak.optim.AdamW), [2]), train(whole, [2]))


def through_dcp(source, kind, directory, form, **options):
    """Like `resumed`, but by torch.distributed.checkpoint's state dicts. `directory` may be None."""
    model = nn.ParameterList(held_by(source))
    later = copy.deepcopy(model)
    optimizer = kind(two_groups(list(later)), **options)
    state = get_optimizer_state_dict(model, source, options=form)
    if directory:
        dcp.save(state, checkpoint_id=directory)
        state = get_optimizer_state_dict(later, optimizer, options=form)
        dcp.load(state, checkpoint_id=directory)
    set_optimizer_state_dict(later, optimizer, through_a_file(state), options=form)
    return optimizer


FORMS = {
    "nested": StateDictOptions(),
    "full": StateDictOptions(full_state_dict=True, cpu_offload=True),
    "flattened": StateDictOptions(flatten_optimizer_state_dict=True),
}


@pytest.mark.filterwarnings(SINGLE_PROCESS)
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
class TestDistributedStateDicts:
    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
    def test_the_defaults_resume_with_the_saved_options(self, tmp_path, on_disk, form, dtype):
        options = {"rounding_seed": 5, "max_grad_norm": 1e-4}
        options |= {"state_dtype": torch.float32} if dtype == torch.float16 else {}
        whole = train(ak.optim.AdamW(two_groups(parameters(dtype)), 0.01, **options), range(2))
        second_half = through_dcp(whole, ak.optim.AdamW, on_disk and tmp_path, form)
        assert_same_bits(train(second_half, [2]), train(whole, [2]))

    @pytest.mark.parametrize("ours_first", [False, True])
    def test_both_directions(self, tmp_path, on_disk, form, ours_first):
        ours = functools.partial(ak.optim.AdamW, state_dtype=torch.float32, max_grad_norm=1e9)
        first, second = (ours, torch.optim.AdamW) if ours_first else (torch.optim.AdamW, ours)
        whole = train(first(two_groups(parameters()), 0.1), range(2))
        second_half = through_dcp(whole, second, on_disk and tmp_path, form)
        assert_agree(train(second_half, [2]), train(whole, [2]))


@pytest.mark.filterwarnings(SINGLE_PROCESS)
@pytest.mark.parametrize("kind", [ak.optim.AdamW, ak.optim.AdamW8bit])
def test_a_distributed_checkpoint_that_was_converted_to_one_file(tmp_path, kind):
    params = [*parameters(torch.bfloat16), torch.randn(64, 64).bfloat16().requires_grad_()]
    whole = train(kind(two_groups(params), 0.01, rounding_seed=5), range(2))
    dcp.save(whole.state_dict(), checkpoint_id=tmp_path / "shards")
    dcp_to_torch_save(tmp_path / "shards", tmp_path / "whole.pt")
    saved = torch.load(tmp_path / "whole.pt")
    assert "0" in saved["state"]

    second_half = kind(two_groups([param.detach().clone().requires_grad_() for param in held_by(whole)]))
    second_half.load_state_dict(saved)
    assert_same_bits(train(second_half, [2]), train(whole, [2]))


@pytest.mark.filterwarnings(SINGLE_PROCESS)
def test_moments_that_dcp_has_narrowed_are_refused(tmp_path):
    whole = train(ak.optim.AdamW(two_groups(parameters(torch.bfloat16)), state_dtype=torch.float32), [0])
    with pytest.raises(ValueError, match="float32 to keep them whole"):
        through_dcp(whole, ak.optim.AdamW, tmp_path, FORMS["nested"])
    kept = through_dcp(whole, ak.optim.AdamW, tmp_path / "again", FORMS["nested"], state_dtype=torch.float32)
    assert_same_bits(kept, whole)


@pytest.mark.parametrize(
    "kind", [torch.optim.AdamW, functools.partial(ak.optim.AdamW, state_dtype=torch.float32)]
)
def test_state_dtype_narrows_a_checkpoint(kind):
    wide = train(kind(parameters()), range(2))
    ours = ak.optim.AdamW(parameters(torch.bfloat16), state_dtype=torch.bfloat16)
    ours.load_state_dict(through_a_file(wide.state_dict()))
    for got, saved in zip(ours.state.values(), wide.state.values(), strict=True):
        assert_close(got["exp_avg_sq"], saved["exp_avg_sq"].bfloat16(), rtol=0, atol=0)
    assert {state["exp_avg"].dtype for state in train(ours, [2]).state.values()} == {torch.bfloat16}


@pytest.mark.parametrize("is_loaded", [False, True], ids=["written into the state", "loaded"])
@pytest.mark.parametrize(
    "count",
    [int, float, torch.Tensor.long, torch.Tensor.double, torch.Tensor.bfloat16, torch.atleast_1d],
    ids=lambda each: each.__name__,
)
def test_other_forms_of_the_step_count(count, is_loaded):
    ours, expected = (train(ak.optim.AdamW(two_groups(parameters())), range(2)) for _ in range(2))
    for state in ours.state.values():
        state["step"] = count(state["step"])
    ours = resumed(ours, ak.optim.AdamW) if is_loaded else ours
    assert_same_bits(train(ours, [2]), train(expected, [2]))


def test_a_count_that_the_checkpoint_shares_is_counted_once():
    ours, expected = (train(ak.optim.AdamW(two_groups(parameters())), range(2)) for _ in range(2))
    saved, count = ours.state_dict(), torch.tensor(2.0)
    saved["state"] = {key: state | {"step": count} for key, state in saved["state"].items()}
    ours.load_state_dict(saved)
    assert_same_bits(train(ours, [2]), train(expected, [2]))


def test_inference_mode_leaves_state_that_can_be_written():
    ours, expected = (ak.optim.AdamW(two_groups(parameters()), torch.tensor(0.25)) for _ in range(2))
    set_gradients(held_by(ours), 0)
    with torch.inference_mode():
        ours.step()
    train(ours, [1])
    with torch.inference_mode():
        ours.load_state_dict(through_a_file(ours.state_dict()))
    ours.param_groups[0]["lr"].fill_(0.25)
    assert_same_bits(train(ours, [2]), train(expected, range(3)))


def test_float32_moments_are_not_narrowed_unasked():
    theirs = train(torch.optim.AdamW(parameters()), range(2))
    ours = ak.optim.AdamW(parameters(torch.bfloat16))
    ours.load_state_dict(through_a_file(theirs.state_dict()))
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], rtol=0, atol=0)


def test_loaded_state_takes_the_form_that_the_kernel_reads():
    saved = train(torch.optim.AdamW(parameters(), 0.25), range(2)).state_dict()
    for state in saved["state"].values():
        state["step"] = 2  # as before torch 1.12
    params = parameters()
    params[3].data = params[3].data.to(memory_format=torch.channels_last)
    ours = ak.optim.AdamW(params, torch.tensor(0.1))
    ours.load_state_dict(saved)
    state = ours.state[params[3]]
    assert_close(state["step"], torch.tensor(2.0))
    assert_close(state["exp_avg"], saved["state"][3]["exp_avg"], rtol=0, atol=0)
    assert state["exp_avg"].stride() == params[3].stride()
    assert_close(ours.param_groups[0]["lr"], torch.tensor(0.25))


def test_the_users_hooks_see_the_whole_state():
    saved = train(ak.optim.AdamW(parameters(torch.bfloat16), state_dtype=torch.float32), [0]).state_dict()
    ours, seen = ak.optim.AdamW(parameters(torch.bfloat16)), []
    ours.register_load_state_dict_pre_hook(lambda _, each: each | {"state": {1: each["state"][1]}})
    ours.register_load_state_dict_post_hook(lambda each: seen.extend(each.state.values()))
    ours.load_state_dict(saved)
    assert_close(seen, [saved["state"][1]], rtol=0, atol=0)


def saved_by(kind, params, **options):
    return train(kind(two_groups(params), **options), [0]).state_dict()


def with_named_states(saved):
    return saved | {"state": {f"weight{key}": state for key, state in saved["state"].items()}}


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: saved_by(torch.optim.AdamW, parameters(), amsgrad=True), "amsgrad"),
        (lambda: saved_by(torch.optim.SGD, parameters(), momentum=0.9), "not AdamW's"),
        (lambda: saved_by(torch.optim.Adamax, parameters()), "has no exp_avg_sq"),
        (lambda: saved_by(ak.optim.AdamW, parameters()[:4]), r"hold \[2, 3\] parameters.* \[2, 2\]"),
        (lambda: saved_by(ak.optim.AdamW, parameters()[::-1]), r"group 0, params\[0\] has shape \(5, 7\)"),
        (lambda: {"optimizer": saved_by(ak.optim.AdamW, parameters())}, r"no 'state'.*\['optimizer'\]"),
        (lambda: with_named_states(saved_by(ak.optim.AdamW, parameters())), "would all be lost.*'weight0'"),
    ],
    ids=["amsgrad", "SGD", "Adamax", "fewer parameters", "other shapes", "a whole checkpoint", "other keys"],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(save, message):
    ours, untouched = (train(ak.optim.AdamW(two_groups(parameters()), 0.1), range(2)) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        ours.load_state_dict(save())
    assert_same_bits(train(ours, [2]), train(untouched, [2]))


def loaded_whole(stored):
    params = [param.clone().requires_grad_() for param in stored["params"]]
    optimizer = ak.optim.AdamW(two_groups(params))
    optimizer.load_state_dict(stored["optimizer"])
    assert_close(
        optimizer.state_dict()["state"], stored["optimizer"]["state"], rtol=0, atol=0, check_dtype=False
    )
    return optimizer


def test_a_released_checkpoint_with_a_groups_own_options():
    """The file has a bf16 run before and after one step. Its second group has float32 moments."""
    stored = torch.load(RELEASED / "0.3.0-adamw.pt", weights_only=True)
    optimizer = loaded_whole(stored)
    for param, grad in zip(held_by(optimizer), stored["grads"], strict=True):
        param.grad = grad
    optimizer.step()
    assert_close(snapshot(optimizer), stored["after"], rtol=2**-7, atol=0)  # The random bits are others now.


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("float16", 2**-9),
        ("float16, float32 moments", 1e-6),
        ("bfloat16", 2**-7),
        ("bfloat16, nearest", 1e-6),
        ("float32", 1e-6),
    ],
)
def test_a_released_checkpoint_of_each_dtype(name, error):
    stored = torch.load(RELEASED / "0.3.0-dtypes.pt", weights_only=True)[name]
    optimizer = loaded_whole(stored)
    optimizer.max_grad_norm = 1.0 if name == "float32" else None  # That release did not save it.
    assert_close(snapshot(train(optimizer, [3])), stored["after"], rtol=error, atol=1e-7, check_dtype=False)
    assert torch.float16 not in {state["exp_avg_sq"].dtype for state in optimizer.state.values()}


def test_a_released_optimiser_that_was_pickled_whole():
    stored = torch.load(RELEASED / "0.3.0-pickled.pt", weights_only=False)
    fresh = ak.optim.AdamW(two_groups(parameters(shapes=RELEASED_SHAPES)), 0.01, max_grad_norm=1.0)
    assert_agree(train(resumed(train(stored, [3]), ak.optim.AdamW), [4]), train(fresh, range(5)))


@pytest.mark.filterwarnings(SINGLE_PROCESS)
@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch 2.13 wrote the folder")
def test_a_released_distributed_checkpoint():
    folder, model = (
        RELEASED / "0.3.0-distributed",
        nn.ParameterList(parameters(torch.float16, RELEASED_SHAPES[:2])),
    )
    optimizer = ak.optim.AdamW(model.parameters(), max_grad_norm=1.0)
    state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
    dcp.load(state, checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    expected = torch.load(folder / "expected.pt", weights_only=True)
    assert_close(snapshot(optimizer), expected, rtol=0, atol=0, check_dtype=False)
    assert (optimizer.param_groups[0]["lr"], optimizer.max_grad_norm) == (0.01, 1.0)


def test_a_resumed_group_keeps_its_options_when_it_is_stepped_alone():
    """DeepSpeed hands the optimiser one group at a time."""

    def make():
        groups = two_groups(parameters(torch.bfloat16))
        return ak.optim.AdamW([groups[0] | {"rounding_seed": 9, "state_dtype": torch.float32}, groups[1]])

    whole, alone = make(), make()
    alone.load_state_dict(whole.state_dict())
    groups = alone.param_groups
    set_gradients(held_by(alone), 0)
    for group in groups:
        alone.param_groups = [group]
        alone.step()
    alone.param_groups = groups
    assert_same_bits(alone, train(whole, [0]))
