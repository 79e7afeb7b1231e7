"""foreach_adamw as an operator: dtypes, layouts, lists, overlap and bad input."""

import itertools
import math

import pytest
import torch

import ascend_kernels as ak
from adamw_reference import BF16, DTYPES, F16, F32, WRITTEN, as_lists, check, member
from targets import CPU, assert_same, copy_views
from tensors import LAYOUTS, name_of

SHAPES = [(1,), (), (0,), (64,), (3, 5, 7), (70001,), (255, 33)]


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize("dtypes", DTYPES, ids=name_of)
def test_one_member_a_few_and_many(target, dtypes, seed):
    for shapes in [(70001,)], SHAPES, [(1 + 13 * index,) for index in range(12)]:
        members = [member(shape, dtypes, ["offset"] * 4, 1 + 5 * i, i) for i, shape in enumerate(shapes)]
        check(target, members, lr=0.3, rounding_seed=seed)


def test_members_that_cross_tiles_and_cores(target):
    members = [member((1 + 97 * index,), DTYPES[2], step=1 + index, seed=index) for index in range(20)]
    check(target.resized(cores=5, buffer_bytes=16 << 10), members, lr=0.3, rounding_seed=1)


def test_a_list_may_mix_dtypes_and_be_longer_than_a_launch(target):
    mixed = zip(range(200), itertools.cycle([DTYPES[0], *DTYPES[::-1], *[DTYPES[0]] * 5]))
    check(
        target,
        [member((1 + i % 9, 5), dtypes, step=1 + i, seed=i) for i, dtypes in mixed],
        lr=0.1,
        rounding_seed=2,
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"maximize": True},
        {"beta1": 0.0, "beta2": 0.0, "weight_decay": 0},
        {"beta1": 0.3, "beta2": 0.95, "eps": 2.0, "weight_decay": 0.5},
        {"lr": 0},
        {"lr": torch.tensor(0.25)},
        {"lr": torch.tensor(0.3, dtype=torch.float64)},
        {"grad_scale": torch.tensor(3000.0), "maximize": True},
    ],
    ids=str,
)
def test_settings(target, settings):
    check(target, [member((500,), seed=1), member((33,), DTYPES[2], step=9)], **{"lr": 0.1} | settings)


@pytest.mark.parametrize("found_inf", [0.0, 1.0, 2.0, math.nan])
def test_nothing_is_written_after_an_overflow(target, found_inf):
    lists = as_lists([member((9000,)), member((9, 7), DTYPES[2], ["sliced"] * 4)])

    def step(found, *lists):
        ak.foreach_adamw(*lists, lr=0.5, found_inf=found)
        return lists

    after = target.run(step, torch.tensor(found_inf), *lists)
    for index in WRITTEN:
        assert [torch.equal(*pair) for pair in zip(after[index], lists[index], strict=True)] == [
            found_inf != 0
        ] * 2


def test_any_layout_of_any_tensor(target):
    for odd, layout in itertools.product(range(5), LAYOUTS):
        layouts = [layout if odd in (index, 4) else "contiguous" for index in range(4)]
        check(target, [member((9, 20), DTYPES[3], layouts), member((50,), seed=1)], lr=0.1, rounding_seed=1)
    param, grad, *rest = member((9, 20))
    check(target, [(param, grad[0].expand(9, 20), *rest)], lr=0.1)
    check(target, [(torch._neg_view(param), torch._neg_view(grad), *rest)], lr=0.1)


@pytest.mark.parametrize("chip", ["a2", "950"])
@pytest.mark.parametrize(("dtypes", "element_bytes"), [(DTYPES[0], 28), (DTYPES[2], 14), (DTYPES[3], 22)])
def test_dense_members_take_one_launch_and_one_pass(chip, dtypes, element_bytes):
    image = [each.contiguous(memory_format=torch.channels_last) for each in member((4, 3, 9, 5), dtypes)[:4]]
    members = [
        (*image, torch.tensor(1.0)),
        member((40, 50), dtypes, ["transposed"] * 4),
        member((9000,), dtypes),
    ]
    with ak.simulate(chip) as run:
        ak.foreach_adamw(*as_lists(members), lr=0.1, rounding_seed=0)
    (launch,) = run.launches
    steps_read = launch.bytes_read + launch.bytes_written - element_bytes * (540 + 2000 + 9000)
    assert 0 < steps_read <= 4 * (launch.cores + 2)


def test_members_that_share_memory_give_the_result_of_a_loop(target):
    a, b, c = (member((30000,), seed=seed) for seed in range(3))
    halves = [tuple(each[start::2] if each.dim() else each for each in b) for start in (0, 1)]
    reads_a_moment = (c[0], a[3], *c[2:])
    members = [a, *halves, reads_a_moment, a, b]

    def at_once(*lists):
        ak.foreach_adamw(*lists, lr=0.1)
        return lists

    def in_turn(*lists):
        for own in zip(*lists, strict=True):
            ak.foreach_adamw(*as_lists([own]), lr=0.1)
        return lists

    results = (itertools.chain(*target.run(run, *as_lists(members))) for run in (at_once, in_turn))
    for one, other in zip(*results, strict=True):
        assert_same(one, other)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_member_rounds_alike_in_any_list():
    def step(*tensors):
        return ak.foreach_adamw(*(tensors[first::5] for first in range(5)), lr=0.1, rounding_seed=4)[0]

    def traced(*tensors):
        torch.jit.trace(step, tensors, check_trace=False)  # which makes a call for each member

    def stepped(order, step):
        members = [member((300,), DTYPES[2], seed=seed) for seed in range(3)]
        step(*itertools.chain(*(members[index] for index in order)))
        return list(itertools.chain(*members))

    for results in stepped([2, 0, 1], step), stepped([0, 1, 2], traced):
        assert all(map(torch.equal, results, stepped([0, 1, 2], step)))


def test_a_number_inside_a_written_tensor_is_read_first(target):
    param, grad, exp_avg, exp_avg_sq, _ = member((40000,))
    exp_avg_sq[5], exp_avg_sq[39000] = 4, 0.25

    def step(param, grad, exp_avg, exp_avg_sq, copy):
        ak.foreach_adamw(
            [param], [grad], [exp_avg], [exp_avg_sq], [copy(exp_avg_sq[5])], lr=copy(exp_avg_sq[39000])
        )
        return param

    inside, outside = (
        target.run(step, param, grad, exp_avg, exp_avg_sq, copy) for copy in (torch.detach, torch.clone)
    )
    assert_same(inside, outside)


def test_all_three_results_are_versioned_and_copied_on_write():
    shared = [each.clone() for each in member((300,))]
    lazy = [each._lazy_clone() for each in shared]
    expected, kept = ([each.clone() for each in shared] for _ in range(2))
    for tensors in expected, lazy:
        ak.foreach_adamw(*as_lists([tensors]), lr=0.1)
    assert all(map(torch.equal, shared + lazy, kept + expected))
    assert [each._version for each in lazy] == [1, 0, 1, 1, 0]
    assert [torch._C._is_cow_tensor(each) for each in lazy] == [False, True, False, False, True]


def test_any_iterables_will_do():
    lists = as_lists([member((30,)), member((7,), seed=1)])
    expected = ak.foreach_adamw(*copy_views(lists, "cpu"), lr=0.1)
    assert all(map(torch.equal, ak.foreach_adamw(*map(iter, lists), lr=0.1), expected))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda a: {"params": a["params"].double()}, NotImplementedError, r"params\[1\].*float64"),
        (
            lambda a: {"grads": a["grads"].to(F16)},
            RuntimeError,
            r"grads\[1\] is float16.*float32 or bfloat16",
        ),
        (lambda a: {"exp_avgs": a["exp_avgs"].to(BF16)}, RuntimeError, r"exp_avgs\[1\] is bfloat16"),
        (
            lambda a: {name: a[name].to(BF16) for name in ("params", "grads", "exp_avgs")},
            RuntimeError,
            r"exp_avgs\[1\] is bfloat16, but exp_avg_sqs\[1\] is float32",
        ),
        (lambda a: {"grads": a["grads"][:1]}, RuntimeError, r"grads\[1\] has shape \[1, 4\]"),
        (lambda a: {"grads": None}, TypeError, r"grads\[1\] is None"),
        (lambda a: {"grads": a["grads"].to_sparse()}, NotImplementedError, r"grads\[1\].*sparse"),
        (lambda a: {"steps": torch.tensor(3)}, RuntimeError, r"steps\[1\] must be a float32 tensor"),
        (lambda a: {"steps": torch.ones(2)}, RuntimeError, r"steps\[1\] must be a 0-dimensional"),
        (lambda a: {"exp_avgs": a["exp_avg_sqs"]}, RuntimeError, r"exp_avg_sqs\[1\] and of exp_avgs\[1\]"),
        (lambda a: {"exp_avg_sqs": a["params"]}, RuntimeError, r"exp_avg_sqs\[1\] and of params\[1\]"),
        (lambda a: {"grads": a["exp_avg_sqs"].t()}, RuntimeError, r"grads\[1\] and of exp_avg_sqs\[1\]"),
        (
            lambda a: {"exp_avgs": torch.ones(4).expand(4, 4)},
            RuntimeError,
            r"more than one element of exp_avgs",
        ),
        (lambda a: {"exp_avgs": a["exp_avgs"].clone().requires_grad_()}, RuntimeError, "requires grad"),
        (lambda a: {"lr": -1}, ValueError, "lr must be finite and not negative"),
        (lambda a: {"lr": math.nan}, ValueError, "lr must be finite"),
        (lambda a: {"lr": 1j}, TypeError, "lr must be a real number"),
        (lambda a: {"beta2": 1}, ValueError, "beta2 must be at least 0 and less than 1"),
        (lambda a: {"eps": -1e-8}, ValueError, "eps must be"),
        (lambda a: {"found_inf": torch.tensor(True)}, RuntimeError, "found_inf must be a float32 tensor"),
        (lambda a: {"grad_scale": torch.ones(3)}, RuntimeError, "grad_scale must be a 0-dimensional"),
        (lambda a: {"rounding_seed": 1.5}, TypeError, "rounding_seed must be an integer"),
    ],
)
def test_bad_input_is_refused_before_any_member_is_written(change, error, message):
    names = "params", "grads", "exp_avgs", "exp_avg_sqs", "steps"
    first, second = member((9,)), dict(zip(names, member((4, 4), seed=1), strict=True))
    second |= change(second)
    lists = [[own, second.pop(name)] for name, own in zip(names, first, strict=True)]
    with pytest.raises(error, match=message):
        ak.foreach_adamw(*lists, **{"lr": 0.1} | second)
    assert all(map(torch.equal, first, member((9,))))


def test_lists_must_have_one_length():
    *lists, steps = as_lists([member((3,), (F32,) * 3)])
    with pytest.raises(RuntimeError, match="params and steps must have the same number of tensors"):
        CPU.run(lambda: ak.foreach_adamw(*lists, steps * 2, lr=0.1))
    with pytest.raises(RuntimeError, match="at least one tensor"):
        ak.foreach_adamw([], [], [], [], [], lr=0.1)
