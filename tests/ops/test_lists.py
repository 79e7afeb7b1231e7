import cProfile
import itertools
import pstats

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import ascend_kernels as ak
from ascend_kernels._calls import cache, call
from ascend_kernels._calls.record import OPERATORS
from targets import CPU, copy_views
from tensors import FLOATS, INTEGERS, LAYOUTS, make, values

both_ops = pytest.mark.parametrize("op", ["foreach_assign", "foreach_assign_sub"])

SIZES = [(1,), (), (0,), (64,), (3, 5, 7), (70001,), (0, 4), (255, 33), (17,), (130, 1, 1, 9)]


def members(shapes, dtypes, layouts=("contiguous",), seed=0):
    described = zip(shapes, itertools.cycle(dtypes), itertools.cycle(layouts))
    return [values(*each, seed=seed + index) for index, each in enumerate(described)]


@both_ops
@pytest.mark.parametrize(
    "dtypes", [(torch.float32,) * 2, (torch.bfloat16, torch.float32), (torch.int64,) * 2]
)
def test_members_of_very_different_sizes(target, op, dtypes):
    target.check(op, members(SIZES, dtypes[:1], ["offset"]), members(SIZES, dtypes[1:], seed=100))


@both_ops
def test_mixed_dtypes_and_layouts(target, op):
    written = members(SIZES * 2, FLOATS, list(LAYOUTS))
    target.check(op, written, members(SIZES * 2, FLOATS + INTEGERS, ["sliced", "contiguous"], seed=100))


@both_ops
def test_strided_and_broadcast_members_that_share_a_launch(target, op):
    written = members([(40, 50)] * 7, [torch.float32], ["sliced"])
    target.check(op, written, members([(40, 50)] * 7, [torch.float16], ["transposed"], seed=100))
    target.check(op, written, members([(40, 1), (50,), ()] * 2 + [(40, 1)], [torch.float32], seed=100))
    target.check(op, members(SIZES, [torch.float32]), members([()] * len(SIZES), [torch.float32], seed=100))


def test_alpha(target):
    dtypes = FLOATS + INTEGERS
    target.check("foreach_assign_sub", members(SIZES, dtypes), members(SIZES, dtypes, seed=100), alpha=3)
    target.check("foreach_assign_sub", members(SIZES, FLOATS), members(SIZES, FLOATS, seed=100), alpha=0.01)


@both_ops
def test_aliased_members_give_the_result_of_a_loop(target, op):
    a, b, c, d = members([(30000,)] * 4, [torch.int32])
    target.check(op, [a, a, a], [b, c, d])
    target.check(op, [a, b, c], [b, c, a])
    target.check(op, [b, c, d], [a, b, c])
    target.check(op, [a, b, c], [d, d, d])
    target.check(op, [a[:20000], a[10000:], b[::2], b[1::2]], [c[:20000], d[:20000], a[::2], c[::2]])


@both_ops
def test_views_of_one_flat_buffer(target, op):
    flat, other = make((5000,), torch.int16), make((5000,), torch.int16, seed=1)
    target.check(op, flat.split([1, 7, 33, 4000, 959]), other.split([1, 7, 33, 4000, 959]))


@both_ops
def test_a_long_list_takes_fewer_launches_than_torch_npu(target, op):
    shapes = [(index % 50 + 1, 3) for index in range(300)]
    written, read = members(shapes, [torch.float32]), members(shapes, [torch.float32], seed=500)
    target.check(op, written, read)
    if target.chip:
        with target.active() as run:
            getattr(ak, op)(written, read)
        assert len(run.launches) <= 300 // 48


@both_ops
def test_any_iterable_will_do_for_a_list(op):
    sources = dict(enumerate(members([(3,), (2, 2)], [torch.float32], seed=9)))
    expected = getattr(ak, op)(members([(3,), (2, 2)], [torch.float32]), list(sources.values()))
    for function in (getattr(ak, op), getattr(torch.ops.ascend_kernels, op)):
        written = members([(3,), (2, 2)], [torch.float32])
        function(iter(written), sources.values())
        torch.testing.assert_close(written, expected, rtol=0, atol=0)
    assert getattr(ak, op)(iter(written), sources.values())[1] is written[1]


def launches_and_new_plans(monkeypatch, op, written, read):
    """Of a second call, on tensors that lie to one another as those of the first."""
    planned = []
    with ak.simulate("Ascend910B2") as run:
        getattr(ak, op)(*copy_views((written, read), "cpu"))
        run.launches.clear()
        monkeypatch.setattr(call.backend, "prepare", planned.append)
        getattr(ak, op)(written, read)
    return len(run.launches), len(planned)


@both_ops
def test_disjoint_members_that_interleave_share_a_launch(target, op, monkeypatch):
    written, read = values((16, 512), torch.float32).split(64, 1), members([(16, 64)] * 8, [torch.float32])
    target.check(op, written, read)
    assert launches_and_new_plans(monkeypatch, op, written, read) == (1, 0)


@pytest.mark.parametrize(("op", "launches"), [("foreach_assign", 1), ("foreach_assign_sub", 2)])
def test_a_tied_member_splits_off_nothing_else(target, op, launches, monkeypatch):
    a, b, c, *read = members([(100,)] * 9, [torch.float32])
    written = [a, b, a, c, b, c]
    target.check(op, written, read)
    assert launches_and_new_plans(monkeypatch, op, written, read) == (launches, 0)


@both_ops
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=7))
def test_any_pattern_of_aliases_gives_the_result_of_a_loop(op, pairs):
    flat = values((24,), torch.int32).clone()
    views = [*flat.split(4), flat[2:6], flat[:8:2], flat[1:8:2], flat[8:16:2]]
    touches = [
        set(view.tolist())
        for view in (torch.arange(24).as_strided(v.shape, v.stride(), v.storage_offset()) for v in views)
    ]
    assume(all(i == j or not touches[i] & touches[j] for i, j in pairs))
    CPU.check(op, [views[i] for i, _ in pairs], [views[j] for _, j in pairs])


SHARING = {
    "columns": lambda n: torch.zeros(8, n).unbind(1),
    "columns and the whole": lambda n: [*(x := torch.zeros(8, n)).unbind(1), x.t()],
    "fibres of a cube": lambda n: [
        each for plane in torch.zeros(8, 4, n // 4).unbind(2) for each in plane.t()
    ],
    "one tensor": lambda n: [torch.zeros(8)] * n,
    "windows": lambda n: torch.zeros(9 * n).as_strided((n, 8), (1, 50)).unbind(),
    "long windows": lambda n: torch.zeros(2 * n, 8).unfold(0, n, 1).transpose(1, 2).unbind()[:n],
}


@pytest.mark.parametrize("make_members", SHARING.values(), ids=SHARING)
@both_ops
def test_planning_grows_in_proportion_to_a_list_that_shares_a_storage(op, make_members):
    def python_calls(count):
        written, read = list(make_members(count)), [torch.arange(8.0) + index for index in range(count + 1)]
        with cProfile.Profile() as profile:
            call.check(OPERATORS[op], written, read[: len(written)])
        CPU.check(op, written[:120] + written[-1:], read[:121])
        return pstats.Stats(profile).total_calls

    assert python_calls(1600) < 5 * python_calls(400)


def test_the_columns_of_a_wide_matrix_still_share_their_launches():
    with ak.simulate("a2") as run:
        ak.foreach_assign(torch.zeros(8, 400).unbind(1), [torch.ones(8)] * 400)
    assert len(run.launches) == 400 // 80


def test_the_cache_of_lists_is_bounded_by_their_tensors():
    lengths = cache.bounded(1000, len)(len)
    for start in range(50):
        assert lengths(tuple(range(start, start + 300))) == 300
        assert 1 <= lengths.cache_info().currsize <= 3
    lengths(tuple(range(49, 349)))
    assert lengths.cache_info().hits == 1
